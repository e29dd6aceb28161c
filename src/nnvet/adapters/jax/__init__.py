"""JAX, with Flax, Equinox and Optax."""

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


class Jax:
    def watch(self, record: Record) -> Adapter:
        from nnvet.adapters.jax.watch import JaxAdapter

        return JaxAdapter(record)

    def state(self) -> FrameworkState:
        from nnvet.adapters.jax.tools.state import FRAMEWORK

        return FRAMEWORK

    def time(self, stopwatch: Stopwatch, patches: Patches) -> None:
        from nnvet.adapters.jax.tools.timing import attach

        attach(stopwatch, patches)

    def cut_short(self, rehearsal: Rehearsal, patches: Patches) -> None:
        from nnvet.adapters.jax.tools.rehearsal import attach

        attach(rehearsal, patches)

    def load_back(self, file: Path) -> bool:
        from nnvet.adapters.jax.tools.rehearsal import load_back

        return load_back(file)

    def note_construction(self, patches: Patches) -> None:
        """Its subject needs no such lines."""

    def listen(self, calls: Calls, patches: Patches) -> None:
        from nnvet.adapters.jax.tools.calls import listen

        calls.attach(listen, patches)

    def tap(self, listener: Listener, patches: Patches) -> None:
        from nnvet.adapters.jax.tools.tap import JaxTap

        JaxTap(listener, patches)

    def subject(self, model: Callable[..., Any], args: tuple[Any, ...]) -> Subject | None:
        from nnvet.adapters.jax.tools.subject import JaxSubject

        return JaxSubject.of(model, args)
