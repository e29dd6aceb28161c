"""The ways in which a process ends without unwinding.

While the script runs, nnvet handles no signal: a handler in Python would wait for a native call to
return, and the script could see it. The report files are current instead.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nnvet.hooks.patches import Function, Patches

# A script calls `os._exit` to get away from something that is stuck, and nnvet may stick on it too.
LONGEST_EXIT_S = 30.0
# A signal that comes just before a wait does not interrupt it, and the pool would wait for ever.
NUDGE_S = 1.0


def before_exit(patches: Patches, conclude: Callable[[int], int]) -> None:
    """`conclude` gets the status that `os._exit` was given, and returns the one to exit with."""
    process = os.getpid()

    def around(original: Function) -> Function:
        def _exit(status: int) -> None:
            try:
                if os.getpid() == process and isinstance(status, int):
                    deadline = threading.Timer(LONGEST_EXIT_S, original, [status])
                    deadline.start()
                    status = conclude(status)
            finally:
                original(status)

        return _exit

    patches.wrap(os, "_exit", around)


def before_exec(patches: Patches, conclude: Callable[[str], object]) -> None:
    """`conclude` gets the program that is about to replace this one, unless the call fails."""
    process = os.getpid()

    def around(original: Function) -> Function:
        def execute(*args: Any, **kwargs: Any) -> None:
            # `execvp` tries each folder of the PATH in turn.
            with suppress(IndexError, TypeError, ValueError):
                if os.getpid() == process and os.access(args[0], os.X_OK):
                    conclude(os.fsdecode(args[0]))
            original(*args, **kwargs)

        return execute

    for name in ("execv", "execve"):  # the other six call these
        patches.wrap(os, name, around)


@contextmanager
def sigterm_put_off() -> Iterator[None]:
    """For the moment in which the last report goes out. A launcher may end its rank just then."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    due: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: due.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if due:
            signal.raise_signal(signal.SIGTERM)


class Idling:
    """A pool ends its workers by SIGTERM. One that is between tasks has time to conclude first.

    No signal is handled during a task, where a native call could hold the handler up.
    """

    def __init__(self, conclude: Callable[[], None]) -> None:
        self._conclude = conclude
        self._is_idle = self._is_due = False

    def begin(self) -> None:
        if self._is_idle or not hasattr(signal, "setitimer"):
            return
        handlers = {signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGALRM)}
        if handlers == {signal.SIG_DFL} and not any(signal.getitimer(signal.ITIMER_REAL)):
            self._is_idle = True
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, NUDGE_S, NUDGE_S)
            signal.signal(signal.SIGTERM, self._terminate)

    def end(self) -> None:
        if self._is_idle:
            self._is_idle = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._is_due:
            signal.raise_signal(signal.SIGTERM)

    def _terminate(self, *_: object) -> None:
        """`conclude` calls `end`, unless it is under way already and has yet to."""
        self._is_due = True
        self._conclude()
