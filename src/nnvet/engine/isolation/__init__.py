"""Lets the script's code run a second time, within the live script, and leave no trace.

A throw-away process would do that by itself, but one that holds a GPU, JAX or TensorFlow cannot
be forked. So a profile function sees each call before it runs: what the call could change is saved
and put back (`objects`), and what would leave the process is dropped or refused (`effects`). Where
neither is possible the code is not run. A framework's arrays are its adapter's to protect.

The profile function makes a small model several times slower. So code that runs many times is
followed once, and each later run saves what the functions of that first run could reach.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from threading import get_ident
from types import FrameType
from typing import Any, ClassVar

from nnvet.engine.isolation.effects import Effects, Refused
from nnvet.engine.isolation.objects import Guard, Reached, SavedObjects
from nnvet.model.record import Record
from nnvet.source.frames import Author, author_of

__all__ = ["Guard", "Isolation", "Reached", "Refused"]

# Within these nothing is saved or held back: rules and their reports are no part of the replay.
_OWN_WORK = (Record.emit.__code__, Record.failed_inside.__code__, SavedObjects.reach.__code__)


class Isolation:
    """A context manager, for one thread. It raises `Refused` at what it could not undo."""

    depth: ClassVar[int] = 0  # how many are in progress

    def __init__(
        self,
        guard: Guard = lambda thing, undo: None,
        reached: Reached | None = None,
        is_strict: bool = True,
    ) -> None:
        """Runs of the same code share a `reached`. If not `is_strict`, only objects are saved."""
        self._undo = ExitStack()
        self.effects = Effects(self._undo)
        self._reached, self.is_strict = reached, is_strict
        self._objects = SavedObjects(self._undo, self.effects, guard, reached, is_strict)
        self._refusal = ""  # not the exception, whose frames would keep the step's arrays alive
        self._own_work: FrameType | None = None
        self.follows = not (reached and reached.is_complete)

    def __enter__(self) -> "Isolation":
        if self.follows and sys.getprofile() is not None:
            if self.is_strict:
                raise Refused("a profiler is running")
            self.follows = False
        with ExitStack() as on_failure:
            on_failure.callback(self._undo.close)
            if self.is_strict:
                self.effects.hold_back()
            self._objects.recall()
            on_failure.pop_all()
        Isolation.depth += 1
        if self.follows:
            sys.setprofile(self._see)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.follows:
            sys.setprofile(None)
        Isolation.depth -= 1
        self._undo.close()
        if self._refusal and not isinstance(error, Refused):
            raise Refused(self._refusal)  # the script's own handler has swallowed it
        if self._reached and error is None:
            self._reached.is_complete = True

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
        if event != "call" and not (event == "c_call" and self.is_strict):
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
                if self.is_strict:
                    self.effects.check_function(frame)
                self._objects.enter(frame, is_users=author is Author.USER)
        except Exception as error:
            self._refusal = f"its objects could not be saved ({error!r})"
            raise Refused(self._refusal) from error
        except Refused as refusal:
            self._refusal = str(refusal)
            raise
