"""Cuts loops short, and keeps the time and the steps that they would have taken in full."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from statistics import median_low
from time import perf_counter
from typing import TypeVar

from nnvet.model.location import Span
from nnvet.model.record import Record

T = TypeVar("T")

LEAST_BATCHES = 3  # the first compiles, and two more show a step's time
GLANCE_S = 2  # for the search for a last batch, and before a pass counts as not training
# The first steps are traced, and slow. A long pass is not timed by those alone.
LONG_PASS = 1000
TIMED_STEPS = 10


@dataclass(frozen=True)
class Extent:
    """How much of the script is rehearsed."""

    samples: int
    epochs: int
    seconds: float

    @property
    def pass_s(self) -> float:
        """The time for one pass that trains."""
        return self.seconds / 10

    def batches(self, batch_size: int | None) -> int:
        """How many a pass takes before its last one."""
        return max(self.samples // batch_size if batch_size else 0, LEAST_BATCHES)


class UncheckableError(Exception):
    """A saved file may be sound, but loading it would run code that it holds."""


@dataclass(frozen=True)
class Saved:
    """A checkpoint that the script wrote, and what came of loading it."""

    file: Path
    span: Span | None
    error: str = ""
    unchecked: str = ""  # why it was not loaded


@dataclass(frozen=True)
class Cut:
    span: Span | None
    unit: str  # "batches", "epochs", "rounds"
    ran: int
    total: int | None
    reached_last: bool = True
    # Counts of samples, in the rehearsal and in the full run, if they are known.
    samples: tuple[int, int] | None = None


@dataclass(slots=True)
class Pass:
    """One run of one loop."""

    first_step: int  # the record's, as the pass began
    skipped_before: tuple[float, float]  # seconds and steps
    began: float = field(default_factory=perf_counter)
    warm_since: float = field(default_factory=perf_counter)
    ran: int = 0
    durations: deque[float] = field(default_factory=lambda: deque(maxlen=200))
    is_training: bool = False  # known beforehand, as in a library's `fit`
    is_outer: bool = False  # whether a round holds a whole training pass
    holds_epochs: bool = False  # whether that was a pass over batches, or was itself cut
    is_cut: bool = False

    @property
    def age(self) -> float:
        return perf_counter() - self.began

    @property
    def warm_age(self) -> float:
        """Without the first round, which compiles, starts workers and fills caches."""
        return perf_counter() - self.warm_since

    @property
    def round_s(self) -> float:
        """A round's usual time, to which the first is no guide."""
        return median_low(list(self.durations)[1:] or self.durations or [0.0])


class Rehearsal:
    def __init__(
        self, record: Record, extent: Extent, least_s: float, is_drawn: Callable[[], bool]
    ) -> None:
        self.record, self.extent = record, extent
        self.is_drawn = is_drawn  # whether the batch at hand is taken with `next`
        self.cuts: dict[tuple[Span | None, str, int | None], Cut] = {}
        self.is_compiling: Callable[[], bool] = bool  # an adapter may replace this
        self.skipped_s = 0.0
        self.skipped_steps = 0.0
        self.is_endless = False  # whether a training loop of unknown length was cut
        # The `if`s in training loops that wait for a certain round, and those that were entered.
        self.branches: set[Span] = set()
        self.reached: set[Span] = set()
        self._least_s = least_s  # that training lasts
        self._began = perf_counter()
        self._searching = False
        self._last_training_began = self._last_epoch_began = 0.0

    def clock(self) -> float:
        """The seconds for which the full run would have run by now."""
        return perf_counter() - self._began + self.skipped_s

    def begin(self) -> Pass:
        return Pass(self.record.step, (self.skipped_s, self.skipped_steps))

    def rounds(
        self, items: Iterable[T], current: Pass, is_enough: Callable[[], bool] = bool
    ) -> Iterator[T]:
        """`items`, timed, until there have been enough."""
        began, clock = perf_counter(), self.clock()
        for item in items:
            yield item
            self.end_round(current, began, clock)
            if is_enough():
                current.is_cut = True
                return
            began, clock = perf_counter(), self.clock()

    def end_round(self, current: Pass, began: float, clock: float) -> None:
        current.ran += 1
        if not current.durations:
            current.warm_since = perf_counter()
        current.is_outer |= self._last_training_began > began
        current.holds_epochs |= self._last_epoch_began > began
        if not self._searching:
            current.durations.append(self.clock() - clock)

    def end(self, current: Pass, is_epoch: bool) -> None:
        if self.has_trained(current):
            self._last_training_began = current.began
            if is_epoch:
                self._last_epoch_began = current.began

    def has_trained(self, current: Pass) -> bool:
        return current.is_training or self.record.step > current.first_step

    def has_enough(self, current: Pass, wanted: int, total: int | None) -> bool:
        """Whether a pass that needs `wanted` rounds to stand for the whole may end."""
        if current.ran < 2 or current.ran == total:
            return False
        if not self.has_trained(current):
            # A quick evaluation stays whole: scripts hold its predictions against all their labels.
            whole_s = max(current.warm_age, (total or 0) * current.round_s)
            return current.warm_age > GLANCE_S and whole_s > self.extent.pass_s / 2
        if current.warm_age > self.extent.pass_s:
            return True
        is_untimed = (total or 0) > LONG_PASS and self.record.step < TIMED_STEPS
        if current.age < max(self._least_s, GLANCE_S if is_untimed else 0):
            return False
        return current.ran >= wanted

    def search(self, items: Iterator[T]) -> tuple[list[T], int | None]:
        """The last of `items`, if there is one, and their number; nothing if they take too long."""
        began, number = perf_counter(), 0
        last: list[T] = []
        was_searching, self._searching = self._searching, True
        try:
            for item in items:
                if perf_counter() - began > GLANCE_S:
                    return [], None
                last, number = [item], number + 1
            return last, number
        finally:
            self._searching = was_searching
            if not was_searching:
                self.skipped_s -= perf_counter() - began

    def steps_per_round(self, current: Pass) -> float:
        skipped = self.skipped_steps - current.skipped_before[1]
        return (self.record.step - current.first_step + skipped) / max(current.ran, 1)

    def note(self, current: Pass, cut: Cut, with_steps: bool = True) -> None:
        """Add the time, and the steps, of the rounds that `cut` leaves out."""
        if cut.ran == cut.total:
            return
        self.cuts[cut.span, cut.unit, cut.total] = cut
        if cut.total is None:
            self.is_endless |= self.has_trained(current)
            return
        self.skipped_s += (cut.total - cut.ran) * current.round_s
        if with_steps:
            self.skipped_steps += (cut.total - cut.ran) * self.steps_per_round(current)

    def batches(
        self, batches: Iterable[T], span: Span | None, total: int | None, size: Callable[[], int]
    ) -> Iterator[T]:
        """The first `batches`, and the last if it can be reached in a moment."""
        items, current = iter(batches), self.begin()
        yield from self.rounds(
            items, current, lambda: self.has_enough(current, self.extent.batches(size()), total)
        )
        if current.is_cut and self.is_drawn():
            yield from items
        elif current.is_cut:
            yield from self.finish(items, current, span, "batches", total)
        self.end(current, is_epoch=True)

    def finish(
        self, items: Iterator[T], current: Pass, span: Span | None, unit: str, total: int | None
    ) -> list[T]:
        """Skip to the last of the `items` that a pass has left."""
        last, left = self.search(items)
        total = total if left is None else current.ran + left
        self.note(current, Cut(span, unit, current.ran + len(last), total, left is not None))
        return last

    def epochs(self, span: Span | None, total: int | None) -> Callable[[], bool]:
        """For a loop in a library. Call the result after each epoch; it says whether to stop."""
        current = self.begin()
        rounds = self.rounds(count(), current, lambda: current.ran >= self.extent.epochs)
        next(rounds)

        def is_over() -> bool:
            if not current.is_cut and next(rounds, None) is None:
                self.note(current, Cut(span, "epochs", current.ran, total))
            return current.is_cut

        return is_over
