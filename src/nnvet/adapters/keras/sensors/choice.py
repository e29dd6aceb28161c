"""Which back end is in use, and whether the script asked for another too late."""

import os
import subprocess
import sys
import traceback
from multiprocessing.process import BaseProcess
from typing import Any

from nnvet.adapters.keras.hooks.methods import KerasHooks
from nnvet.adapters.keras.trace.backends import BACKEND
from nnvet.model.events import Crash
from nnvet.model.keras_events import BackendChosenLate
from nnvet.source.frames import current_site

VARIABLE = "KERAS_BACKEND"


class Choice:
    def __init__(self, hooks: KerasHooks) -> None:
        self._record = hooks.record
        self._imported = current_site()
        self._late: BackendChosenLate | None = None
        self._keras = sys.modules["keras"]
        hooks.after(type(os.environ), "__setitem__", self._set)
        hooks.after(subprocess.Popen, "__init__", self._spawned)
        hooks.after(BaseProcess, "start", self._spawned)

    def _set(self, environment: Any, key: Any, wanted: Any) -> None:
        if key == VARIABLE:
            late = BackendChosenLate(wanted, BACKEND, current_site(), self._imported)
            self._late = late if wanted and wanted != BACKEND else None

    def _spawned(self, *args: Any, **kwargs: Any) -> None:
        """The setting may be meant for a child process, which does read it."""
        if self._late and not _is_inside_import():
            self._late = None

    def explain(self, crash: Crash) -> None:
        if self._late and isinstance(crash.error, TypeError | AttributeError | ValueError):
            crash.traps += (self._late,)

    def conclude(self, is_used: bool) -> None:
        """`is_used` is false where Keras came in only with TensorFlow."""
        if sys.modules.get("keras") is not self._keras:
            self._record.not_checked("keras-backend", "Keras was loaded again for another back end")
            return
        if is_used or self._late:
            self._record.extras["keras_backend"] = BACKEND
            self._record.passed("keras-backend", f"Keras ran on {BACKEND}", is_context=True)
        if self._late:
            self._record.emit(self._late)


def _is_inside_import() -> bool:
    """Libraries start helper programs as they load."""
    return any(frame.f_code.co_name == "_find_and_load" for frame, _ in traceback.walk_stack(None))
