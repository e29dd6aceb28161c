"""What nnvet asks of a framework."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from pathlib import Path

    from nnvet.adapters.calls import Calls
    from nnvet.adapters.state import FrameworkState
    from nnvet.adapters.stopwatch import Stopwatch
    from nnvet.adapters.taps import Listener
    from nnvet.engine.subject import Subject
    from nnvet.hooks.patches import Patches
    from nnvet.model.events import Crash
    from nnvet.model.graph import Value
    from nnvet.model.record import Record
    from nnvet.model.rehearsal import Rehearsal


class Framework(Protocol):
    """Each adapter's package has one. Only a call of its methods imports the framework."""

    def watch(self, record: Record) -> Adapter:
        """Start to write what the script does into `record`."""

    def state(self) -> FrameworkState:
        """For checkpoints and set-up."""

    def time(self, stopwatch: Stopwatch, patches: Patches) -> None:
        """Tell `stopwatch` which part of a step is running."""

    def cut_short(self, rehearsal: Rehearsal, patches: Patches) -> None:
        """Shorten the framework's own loops, for preflight."""

    def load_back(self, file: Path) -> bool:
        """Load a checkpoint, to see whether it loads. False if it is not this framework's."""

    def note_construction(self, patches: Patches) -> None:
        """Note the line that builds each layer, for a `subject` that is made later."""

    def listen(self, calls: Calls, patches: Patches) -> None:
        """Tell `calls` of each outermost model, and each compiled or differentiated function."""

    def tap(self, listener: Listener, patches: Patches) -> None:
        """Tell `listener` of each op and each step, for a comparison of two runs."""

    def subject(self, model: Callable[..., Any], args: tuple[Any, ...]) -> Subject | None:
        """What runs `model` again. None if `args` hold no array of this framework."""


class Adapter(Protocol):
    def value_of(self, thing: object) -> Value | None:
        """The Value of `thing`, if it is one of this framework's arrays."""

    def explain(self, crash: Crash) -> None:
        """Fill in `crash.op` and `crash.call`, if this framework knows them.

        Adapters are asked in the order of `FRAMEWORKS`, so Keras can refine its back end's answer.
        """

    def detach(self) -> None:
        """Send any last events, and undo every hook."""
