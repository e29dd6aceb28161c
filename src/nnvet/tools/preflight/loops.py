"""Cuts the script's own loops short, whatever framework they use.

A loop that trains runs a few rounds. It then skips to each round that one of its `if`s waits for,
and to its last: that is where evaluation, saving and the short batch usually are.
"""

import ast
import math
import sys
import threading
from collections.abc import Generator, Iterable, Iterator, Sized
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.machinery import SourceFileLoader
from itertools import count, islice, repeat
from statistics import median_low
from time import perf_counter
from types import CodeType, FrameType
from typing import Any

from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import Span
from nnvet.model.rehearsal import GLANCE_S, Cut, Pass, Rehearsal
from nnvet.source.frames import is_users
from nnvet.source.loops import Conditions, gate_loops
from nnvet.tools.preflight.milestones import next_milestone

# An outer loop over anything but a range may go through "train", "val" and "test".
NAMED_ROUNDS = 4
# What a loop of unknown length gets after its cut, for a counter to jump to its end.
CLOSING_ROUNDS = 6
# A loop with no training in it may be making the data, so it is cut only if it is this long.
IDLE_S = 20


@dataclass
class _Counter:
    first_step: int
    clock: float  # at the latest tick
    intervals: list[float] = field(default_factory=list)
    jumped: int = 0


class _Loops:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self.rehearsal = rehearsal
        self.counters: dict[Span, _Counter] = {}
        self.tried: set[Span] = set()
        self.is_closing = False

    def bounded(
        self, items: Any, rest: Iterator[Any], conditions: Conditions, branches: tuple[int, ...]
    ) -> Iterator[Any]:
        frame, rehearsal = _users_frame(), self.rehearsal
        span = Span(frame.f_code.co_filename, frame.f_lineno)
        current, total = rehearsal.begin(), _length(items)
        # Most loops never train, and they pay for nothing but this.
        for item in rest:
            began, clock = perf_counter(), rehearsal.clock()
            yield item
            if rehearsal.has_trained(current) or _is_too_long(current, total):
                break
            current.ran += 1
        else:
            return
        rehearsal.end_round(current, began, clock)
        rehearsal.branches |= {Span(span.file, line) for line in branches}
        numbers, ran = _numbers(items, item, current.ran), current.ran

        def is_enough() -> bool:
            return self._has_enough(current, total, is_named=numbers is None and items is not ...)

        try:
            current.is_cut = is_enough()
            if not current.is_cut:
                yield from rehearsal.rounds(rest, current, is_enough)
            if current.is_cut and not current.is_outer:
                # A loop of steps that draws from a cycled loader counts the steps itself.
                rehearsal.skipped_s, rehearsal.skipped_steps = current.skipped_before
            if current.is_cut and numbers is not None:
                yield from self._milestones(current, numbers, span, conditions, frame)
            elif current.is_cut and items is ...:
                yield from self._closing(current, span)
            elif current.is_cut and isinstance(items, enumerate):
                yield from self._enumerated(
                    current, rest, item[0] + 1 - ran, span, conditions, frame
                )
            elif current.is_cut:
                yield from rehearsal.finish(rest, current, span, "rounds", total)
        finally:
            rehearsal.end(current, is_epoch=current.is_cut)

    def _has_enough(self, current: Pass, total: int | None, is_named: bool) -> bool:
        rehearsal, extent = self.rehearsal, self.rehearsal.extent
        if not rehearsal.has_trained(current):
            return True
        if current.holds_epochs and is_named:
            is_late = current.age > 2 * extent.pass_s
            return current.ran >= max(NAMED_ROUNDS, extent.epochs - 1) or is_late
        if current.holds_epochs:
            return current.ran >= extent.epochs - 1  # its last is still to come
        # The size of a batch is unknown here, so each step counts as one sample.
        steps = rehearsal.record.step - current.first_step if current.is_outer else current.ran
        wanted = math.ceil(extent.samples * current.ran / max(steps, 1))
        if not rehearsal.has_enough(current, wanted, total):
            return False
        # What is nearly done is best left whole.
        return total is None or (total - current.ran) * current.round_s > GLANCE_S

    def _milestones(
        self, current: Pass, numbers: range, span: Span, conditions: Conditions, frame: FrameType
    ) -> Generator[int, None, None]:
        rehearsal, position = self.rehearsal, current.ran
        is_endless = numbers.stop == sys.maxsize
        steps = rehearsal.steps_per_round(current)
        total: int | None = position
        try:
            while ahead := numbers[position:]:
                number = self._next(conditions, frame, ahead) if ahead.step > 0 else None
                if number is None and is_endless:
                    total = None
                    return
                skipped = ahead.index(ahead[-1] if number is None else number)
                rehearsal.skipped_steps += skipped * steps
                total = position = position + skipped + 1
                yield from self._round(current, ahead[skipped])
        finally:
            # Only now: the script may leave the loop, and a first epoch is no guide to the rest.
            unit = "epochs" if current.is_outer else "rounds"
            cut = Cut(span, unit, current.ran, total, reached_last=total is not None)
            rehearsal.note(current, cut, with_steps=False)

    def _round(self, current: Pass, item: Any) -> Iterator[Any]:
        """One round, which counts even if the script breaks out of it."""
        began, clock = perf_counter(), self.rehearsal.clock()
        try:
            yield item
        finally:
            self.rehearsal.end_round(current, began, clock)

    def _enumerated(
        self,
        current: Pass,
        rest: Iterator[Any],
        start: int,
        span: Span,
        conditions: Conditions,
        frame: FrameType,
    ) -> Iterator[Any]:
        """Where the items have no end in sight, the loop's own tests of its number may end it."""
        last, left = self.rehearsal.search(rest)
        if left is None:
            numbers = self._milestones(current, range(start, sys.maxsize), span, conditions, frame)
            with closing(numbers):
                yield from zip(numbers, (item for _, item in rest), strict=False)
        else:
            cut = Cut(span, "rounds", current.ran + len(last), current.ran + left)
            self.rehearsal.note(current, cut)
            yield from last

    def _closing(self, current: Pass, span: Span) -> Iterator[Any]:
        """A `while` notes no cut if a counter's jump lets it end by itself."""
        rehearsal = self.rehearsal
        self.is_closing, jumped = True, self._jumped()
        try:
            for item in islice(repeat(0), 2 if current.is_outer else CLOSING_ROUNDS):
                yield from self._round(current, item)
            rehearsal.note(current, Cut(span, "rounds", current.ran, None, reached_last=False))
        finally:
            self.is_closing = False
            if skipped := self._jumped() - jumped:
                cut = Cut(span, "steps", rehearsal.record.step - current.first_step, None)
                rehearsal.cuts.setdefault((span, "rounds", None), cut)
                rehearsal.skipped_steps += skipped

    def _jumped(self) -> int:
        return max((counter.jumped for counter in self.counters.values()), default=0)

    def _next(self, conditions: Conditions, frame: FrameType, ahead: range) -> int | None:
        found = next_milestone(conditions, frame, ahead, self.tried | self.rehearsal.reached)
        if found is None:
            return None
        self.tried.update(found[1])
        return found[0]

    def tick(self, number: int, conditions: Conditions, frame: FrameType) -> int:
        """A counter of training steps may jump, but not past the steps that were skipped."""
        rehearsal = self.rehearsal
        span = Span(frame.f_code.co_filename, frame.f_lineno)
        counter = self.counters.setdefault(span, _Counter(rehearsal.record.step, rehearsal.clock()))
        if rehearsal.record.step == counter.first_step:
            counter.clock = rehearsal.clock()
            return number
        counter.first_step = rehearsal.record.step
        counter.intervals.append(rehearsal.clock() - counter.clock)
        room = (
            sys.maxsize // 2 if self.is_closing else int(rehearsal.skipped_steps) - counter.jumped
        )
        ahead = range(number, number + room + 1)
        target = self._next(conditions, frame, ahead) if room > 0 else None
        jump = 0 if target is None else target - number
        counter.jumped += jump
        if self.is_closing:
            rehearsal.skipped_s += jump * median_low(counter.intervals)
        counter.clock = rehearsal.clock()
        return number + jump


_loops: _Loops | None = None


def cut_short(rehearsal: Rehearsal, patches: Patches) -> None:
    """From now on, each loop of the user's gets a gate, and each framework cuts its own."""
    global _loops
    _loops = _Loops(rehearsal)

    def attach(framework: str) -> None:
        with rehearsal.record.shield(f"{framework}-rehearsal"):
            FRAMEWORKS[framework].cut_short(rehearsal, patches)

    for framework in FRAMEWORKS:
        when_imported(framework, partial(attach, framework))

    def gated(source: bytes, file: str) -> bytes | ast.Module:
        # A mistake in the syntax is left for Python to report.
        with rehearsal.record.shield("loops"), suppress(SyntaxError):
            return gate_loops(ast.parse(source, file), __name__)
        return source

    def loading(original: Function) -> Function:
        def get_code(loader: SourceFileLoader, name: str) -> CodeType:
            # Past the bytecode cache, which must neither supply this code nor keep it.
            if is_users(loader.path):
                source = gated(loader.get_data(loader.path), loader.path)
                return loader.source_to_code(source, loader.path)
            code: CodeType = original(loader, name)
            return code

        return get_code

    patches.wrap(SourceFileLoader, "get_code", loading)


def gate(items: Any, conditions: Conditions, branches: tuple[int, ...]) -> Iterable[Any]:
    loops = _at_work()
    if loops is None:
        return repeat(0) if items is ... else items
    return loops.bounded(items, repeat(0) if items is ... else iter(items), conditions, branches)


def tick(number: Any, conditions: Conditions) -> Any:
    loops = _at_work()
    return (
        loops.tick(number, conditions, _users_frame()) if loops and type(number) is int else number
    )


def reach(line: int) -> None:
    if loops := _at_work():
        loops.rehearsal.reached.add(Span(_users_frame().f_code.co_filename, line))


def _at_work() -> _Loops | None:
    if _loops is None or _loops.rehearsal.is_compiling():
        return None
    return _loops if threading.current_thread() is threading.main_thread() else None


def _users_frame() -> FrameType:
    return sys._getframe(2)


def _is_too_long(current: Pass, total: int | None) -> bool:
    age = current.age
    if total is None or current.ran < 2:
        return age > IDLE_S
    return age > IDLE_S / 4 and age * (total / (current.ran + 1) - 1) > IDLE_S


def _numbers(items: Any, item: Any, ran: int) -> range | None:
    """The whole range that a loop goes through, of which `item` was the latest."""
    items = getattr(items, "iterable", items)  # under a progress bar
    if isinstance(items, count) and type(item) is int and "," not in repr(items):
        return range(item - ran + 1, sys.maxsize)
    return items if isinstance(items, range) else None


def _length(items: Any) -> int | None:
    with suppress(TypeError, OverflowError):
        return len(items) if isinstance(items, Sized) else None
    return None
