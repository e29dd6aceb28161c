"""A pool ends its workers by SIGTERM. One that is between tasks has time to conclude first."""

import signal
from collections.abc import Callable

# A signal that comes just before a wait does not interrupt it, and the pool would wait for ever.
NUDGE_S = 1.0


class Idling:
    """Handles no signal during a task, where a native call could hold the handler up."""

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
