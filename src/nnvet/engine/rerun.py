"""Runs code of the live process again, for a limited time."""

import ctypes
import threading
from _thread import start_new_thread
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

from nnvet.engine.capture import Capture, Outcome, UnavailableError, UnfaithfulError
from nnvet.engine.isolation import Refused
from nnvet.model.changes import Change


class _TimeUp(BaseException):
    """Not an Exception, so that the script does not catch it."""


def must_end(outcome: Outcome) -> None:
    if outcome.raised is not None:
        raise UnfaithfulError(f"the replay raised {outcome.raised!r}")


def may_raise(outcome: Outcome) -> None:
    """For a step that crashed, whose error is what the replay is after."""


@dataclass(eq=False)
class Rerun(Capture):
    """A step that went wrong, to be seen in full. It takes no change."""

    play: Callable[[], Any]  # gives the outcome's result
    isolated: Callable[[], AbstractContextManager[object]]
    check: Callable[[Outcome], None] = must_end  # raises `UnfaithfulError`

    def execute(self, changes: Sequence[Change], seconds: float) -> Outcome:
        if changes:
            raise UnavailableError("the replay of a fault takes no change")
        return attempt(lambda: Outcome(result=self.play()), self.isolated(), seconds)

    def verify(self, unchanged: Outcome) -> None:
        if unchanged.is_timed_out:
            raise UnfaithfulError(unchanged.error)
        self.check(unchanged)


def attempt(
    action: Callable[[], Outcome], isolated: AbstractContextManager[object], seconds: float
) -> Outcome:
    """The time limit lies inside the isolation, so that it cannot cut the undoing short."""
    try:
        with isolated:
            return _within(seconds, action)
    except _TimeUp:
        return Outcome(f"it ran for more than {seconds:g} s", is_timed_out=True)
    except Refused as refusal:
        raise UnfaithfulError(str(refusal)) from None
    except (UnavailableError, UnfaithfulError):
        raise
    except Exception as error:
        return Outcome(f"{type(error).__name__}: {error}", raised=error)


def _within(seconds: float, action: Callable[[], Outcome]) -> Outcome:
    """Interrupts `action` as Ctrl-C would, and so only once a running kernel has returned.

    An alarm signal is the script's to use, and reaches the main thread alone.
    """
    thread, is_running = ctypes.c_ulong(threading.get_ident()), True
    ended, deciding = threading.Lock(), threading.Lock()

    def wait() -> None:
        if not ended.acquire(timeout=min(seconds, threading.TIMEOUT_MAX)):
            with deciding:
                if is_running:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_TimeUp))

    ended.acquire()
    with suppress(RuntimeError):  # no thread starts while Python shuts down
        start_new_thread(wait, ())  # the script's `threading` never hears of it
    try:
        return action()
    finally:
        with deciding:
            is_running = False
        ended.release()
