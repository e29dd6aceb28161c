"""PyTorch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

    from nnvet.adapters.calls import Calls
    from nnvet.adapters.framework import Adapter
    from nnvet.adapters.state import FrameworkState
    from nnvet.adapters.stopwatch import Stopwatch
    from nnvet.adapters.taps import Listener
    from nnvet.engine.subject import Subject
    from nnvet.hooks.patches import Patches
    from nnvet.model.record import Record
    from nnvet.model.rehearsal import Rehearsal


class Torch:
    def watch(self, record: Record) -> Adapter:
        from nnvet.adapters.torch.watch import TorchAdapter

        return TorchAdapter(record)

    def state(self) -> FrameworkState:
        from nnvet.adapters.torch.tools.state import FRAMEWORK

        return FRAMEWORK

    def time(self, stopwatch: Stopwatch, patches: Patches) -> None:
        from nnvet.adapters.torch.tools.timing import attach

        attach(stopwatch, patches)

    def cut_short(self, rehearsal: Rehearsal, patches: Patches) -> None:
        from nnvet.adapters.torch.tools.rehearsal import attach

        attach(rehearsal, patches)

    def load_back(self, file: Path) -> bool:
        from nnvet.adapters.torch.tools.rehearsal import load_back

        return load_back(file)

    def note_construction(self, patches: Patches) -> None:
        from nnvet.adapters.torch.tools.subject.run import note_construction

        note_construction(patches)

    def listen(self, calls: Calls, patches: Patches) -> None:
        from nnvet.adapters.torch.tools.calls import listen

        self.note_construction(patches)
        calls.attach(listen, patches)

    def tap(self, listener: Listener, patches: Patches) -> None:
        from nnvet.adapters.torch.tools.tap import TorchTap

        TorchTap(listener, patches)

    def subject(self, model: Callable[..., Any], args: tuple[Any, ...]) -> Subject | None:
        from nnvet.adapters.torch.tools.subject import TorchSubject

        return TorchSubject.of(model, args)
