"""Keras 3. Its back end's adapter watches the numbers; this one knows the layers."""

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


class Keras:
    def watch(self, record: Record) -> Adapter:
        from nnvet.adapters.keras.watch import KerasAdapter

        return KerasAdapter(record)

    def state(self) -> FrameworkState:
        from nnvet.adapters.keras.tools.state import FRAMEWORK

        return FRAMEWORK

    def time(self, stopwatch: Stopwatch, patches: Patches) -> None:
        from nnvet.adapters.keras.tools.timing import attach

        attach(stopwatch, patches)

    def cut_short(self, rehearsal: Rehearsal, patches: Patches) -> None:
        from nnvet.adapters.keras.tools.rehearsal import attach

        attach(rehearsal, patches)

    def load_back(self, file: Path) -> bool:
        from nnvet.adapters.keras.tools.rehearsal import load_back

        return load_back(file)

    def note_construction(self, patches: Patches) -> None:
        from nnvet.adapters.keras.tools.subject import note_construction

        note_construction(patches)

    def listen(self, calls: Calls, patches: Patches) -> None:
        from nnvet.adapters.keras.tools.calls import listen

        self.note_construction(patches)
        calls.attach(listen, patches)

    def tap(self, listener: Listener, patches: Patches) -> None:
        from nnvet.adapters.keras.tools.tap import attach

        attach(listener, patches)

    def subject(self, model: Callable[..., Any], args: tuple[Any, ...]) -> Subject | None:
        from nnvet.adapters.keras.tools.subject import subject_of

        return subject_of(model, args)
