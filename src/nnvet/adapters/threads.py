"""Which thread is watched. The record is not thread-safe, so one holds the watch at a time.

The watch passes to the thread that has come closest to training, and from a holder that has ended
or waits to one that works. It never passes while the holder is inside a hook.
"""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from traceback import walk_stack
from types import FrameType

from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.hooks.around import is_in_hook, on_leaving
from nnvet.model.record import Record

CHECK = "threads"
# What a thread has been seen to do, in rising order. Not an enum, whose members are slow to read.
NOTHING, COMPUTES, BUILDS, RUNS_MODEL, TRAINS = range(5)
PATIENCE_S = 0.5  # for a holder that must give way to leave its hook
# The standard library's packages, and the functions in them, in which a thread waits for another.
_WAITING_ROOMS = ("threading", "queue", "concurrent", "asyncio", "selectors")
_WAITS = ("wait", "join", "_wait_for_tstate_lock", "_shutdown", "_worker", "select")

_lock = threading.RLock()


@dataclass(eq=False, slots=True)
class Seat:
    """One thread. Its ident alone will not do, since a later thread may get the same."""

    ident: int
    is_alive: Callable[[], object]
    rank: int
    has_waited: bool = False  # at this rank, since it last held the watch


class _Local(threading.local):
    def __init__(self) -> None:
        self._token = {None}  # goes with the thread
        ident = threading.get_ident()
        rank = COMPUTES if ident == threading.main_thread().ident else NOTHING
        self.seat = Seat(ident, weakref.ref(self._token), rank)


class Threads:
    """A hot path may test `holder is local.seat` itself, and call `claims` only if that fails."""

    record: Record

    def __init__(self) -> None:
        self.local = _Local()
        self.holder: Seat | None = self.local.seat
        self._heir = self.local.seat  # who is to have the watch, while nobody holds it
        self.after_passing: list[Callable[[], None]] = []  # run on the new holder's thread

    @classmethod
    def of(cls, record: Record) -> "Threads":
        """All adapters share one, so that Keras and its back end watch the same thread."""
        threads = record.state(cls)
        threads.record = record
        return threads

    def claims(self, doing: int = NOTHING) -> bool:
        """Whether this thread is watched, now that it is seen `doing` that."""
        seat = self.local.seat
        if doing > seat.rank:
            seat.rank, seat.has_waited = doing, False
        if self.holder is seat or (seat.rank > NOTHING and self._contend(seat, doing)):
            return True
        if doing == TRAINS and CHECK not in self.record.checks:
            name = threading.current_thread().name
            why = f"the training in thread {name} ran while another thread was being watched"
            self.record.not_checked(CHECK, why)
        return False

    @property
    def has_model(self) -> bool:
        """Whether the holder is ready to train, so that a thread which starts now only helps."""
        return self.holder is None or self.holder.rank >= RUNS_MODEL

    def take(self) -> None:
        """Watch this thread in any case, to explain a crash or to finish."""
        with _lock:
            if self.holder is not self.local.seat:
                self._pass_to(self.local.seat)

    def _contend(self, seat: Seat, doing: int) -> bool:
        holder = self.holder
        if seat.rank < BUILDS and holder and holder.rank == TRAINS and holder.is_alive():
            return False  # at once, since a prefetching thread asks at each of its ops
        deadline = time.monotonic() + PATIENCE_S * (seat.rank >= BUILDS and not seat.has_waited)
        while (answer := self._try(seat, doing)) is None and time.monotonic() < deadline:
            seat.has_waited = True
            time.sleep(0.001)
        return bool(answer)

    def _try(self, seat: Seat, doing: int) -> bool | None:
        """None if the holder must give way, but is inside a hook."""
        with _lock:
            if self.holder is seat:
                return True
            holder = self.holder or self._heir
            if holder is not seat and (frame := _frame_of(holder)) is not None:
                is_promised = self.holder is None and seat.rank <= holder.rank and is_in_hook(frame)
                if is_promised or not _gives_way(holder, frame, seat, doing):
                    return False
                if self.holder and (is_in_hook(frame) or not self._revoke(holder)):
                    self._ask_for(seat)
                    return None
            self._pass_to(seat)
            return True

    def _revoke(self, holder: Seat) -> bool:
        """Fails if the holder has entered a hook just now. From here on, it waits for the lock."""
        self.holder = None
        if is_in_hook(_frame_of(holder)):
            self.holder = holder
        return self.holder is None

    def _ask_for(self, seat: Seat) -> None:
        """A busy thread lets others run only from within its ops, so it has to let go by itself."""
        if seat.rank >= BUILDS:
            self._heir = seat
            if self._let_go not in on_leaving:
                on_leaving.append(self._let_go)

    def _let_go(self) -> None:
        with _lock:
            if self.holder is self.local.seat and self._let_go in on_leaving:
                on_leaving.remove(self._let_go)
                self.holder = None

    def _pass_to(self, seat: Seat) -> None:
        self.holder, seat.has_waited = seat, False
        if self._let_go in on_leaving:
            on_leaving.remove(self._let_go)
        for listener in self.after_passing:
            listener()


def _frame_of(seat: Seat) -> FrameType | None:
    return sys._current_frames().get(seat.ident) if seat.is_alive() else None


def _gives_way(holder: Seat, frame: FrameType, seat: Seat, doing: int) -> bool:
    stack = [str(one.f_globals.get("__name__")).partition(".")[0] for one, _ in walk_stack(frame)]
    is_blocked = frame.f_code.co_name in _WAITS
    rooms = list(takewhile(_WAITING_ROOMS.__contains__, stack)) if is_blocked else []
    waiter = stack[len(rooms)] if len(rooms) < len(stack) else ""
    if rooms and (waiter in FRAMEWORKS or is_in_hook(frame)):
        return False  # a framework's own helpers, such as replicas, do a part of the holder's step
    if holder.rank < TRAINS and max(doing, seat.rank - 1) >= max(holder.rank, BUILDS):
        return True
    if "queue" in rooms:  # perhaps for a batch, and then it will be back at once
        return seat.rank >= max(holder.rank, RUNS_MODEL)
    return bool(rooms)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
