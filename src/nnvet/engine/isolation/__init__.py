"""Lets the script's code run a second time, within the live script, and leave no trace.

A throw-away process would do that by itself, but one that holds a GPU, JAX or TensorFlow cannot
be forked. So a profile function sees each call before it runs: what the call could change is saved
and put back (`objects`), and what would leave the process is dropped or refused (`effects`). Where
neither is possible the code is not run. A framework's arrays are its adapter's to protect.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from threading import get_ident
from types import FrameType
from typing import Any

from nnvet.engine.isolation.effects import Effects, Refused
from nnvet.engine.isolation.objects import Guard, SavedObjects
from nnvet.model.record import Record
from nnvet.source.frames import Author, author_of

__all__ = ["Isolation", "Refused"]

# Within these nothing is saved or held back: rules and their reports are no part of the replay.
_OWN_WORK = (Record.emit.__code__, Record.failed_inside.__code__, SavedObjects.reach.__code__)


class Isolation:
    """A context manager, for one thread. It raises `Refused` at what it could not undo."""

    def __init__(self, guard: Guard = lambda thing, undo: None) -> None:
        self._undo = ExitStack()
        self.effects = Effects(self._undo)
        self._objects = SavedObjects(self._undo, self.effects, guard)
        self._refusal = ""  # not the exception, whose frames would keep the step's arrays alive
        self._own_work: FrameType | None = None

    def __enter__(self) -> "Isolation":
        if sys.getprofile() is not None:
            raise Refused("a profiler is running")
        self.effects.hold_back()
        sys.setprofile(self._see)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        sys.setprofile(None)
        self._undo.close()
        if self._refusal and not isinstance(error, Refused):
            raise Refused(self._refusal)  # the script's own handler has swallowed it

    def protect(self, *things: object) -> None:
        """Name what is about to be given to a library's code, whose arguments are not followed."""
        self._objects.reach(things)

    def on_exit(self, action: Callable[..., object], *args: Any) -> None:
        self._undo.callback(action, *args)

    def _see(self, frame: FrameType, event: str, callee: Any) -> None:
        if self._own_work is not None:
            if event == "return" and frame is self._own_work:
                self._own_work, self.effects.thread = None, get_ident()
            return
        if event != "call" and event != "c_call":
            return
        author = author_of(frame.f_code.co_filename)
        if author is Author.NNVET:
            if event == "call" and frame.f_code in _OWN_WORK:
                self._own_work, self.effects.thread = frame, None
            return
        try:
            if event == "c_call":
                self.effects.check_builtin(callee, frame)
            else:
                self.effects.check_function(frame)
                self._objects.enter(frame, is_users=author is Author.USER)
        except Exception as error:
            self._refusal = f"its objects could not be saved ({error!r})"
            raise Refused(self._refusal) from error
        except Refused as refusal:
            self._refusal = str(refusal)
            raise
