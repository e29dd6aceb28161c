"""Makes a call that repeats earlier ones nearly free.

Such a call is only noted. It is written into the record and onto the tape afterwards, and only if
it turns out to matter: the script does something new, raises, or gets a number that is not finite.

Steps turn fast, and are seen again, by rounds: an update by each optimizer that is in use. So the
sensors go on at the place in the loop where they left off.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import accumulate, chain, repeat
from typing import Any, Literal, NamedTuple

from torch import Tensor

from nnvet.adapters.torch.trace.devices import RandomState
from nnvet.adapters.torch.trace.tape import Conditions, Entry
from nnvet.model.graph import Op, Value
from nnvet.model.location import Site

FIRST_ROUNDS = 30  # in which the sensors learn the loop
CALM_ROUNDS = 4  # traced in outline after each that did something new
LONGEST_ROUND = 32  # in steps; a critic gets up to 20 updates to one of its actor
# A fault of the loop can begin without any new call. A sensor that suspects one calls `put_off`.
SPOT_CHECK_ROUNDS = 2
SPOT_CHECK_GAPS = (97, 97, 97, 97, 97, 193, 193, 193, 389)  # primes; the last goes on for good
VISITS = 3  # in a row, that make a call known
MOST_KNOWN = 10_000  # shapes that never repeat would make it grow for ever
# A note keeps its tensors alive until the pass ends.
MOST_NOTES = 128
MOST_ELEMENTS = 1 << 18
LATEST_CALLS = 8  # of models, noted while the budget is spent: a turn or two of an inner loop


@dataclass(slots=True)
class KnownCall:
    """A call from one place that the script makes step after step."""

    write: Callable[["DeferredCall"], None]  # into the record and onto the tape
    site: Site
    conditions: Conditions
    is_random: bool  # whether it has ever drawn from a generator
    score: Literal["input", "result"] | None = None  # its number that no backward pass will test
    is_training: bool = False  # of a module
    work: float = 0  # that it adds to the budget
    visits: int = 0
    noted_in: int = -1  # the segment: a module's second call in a fast pass is news

    def is_news(self, call: tuple[Any, ...], result: Any) -> bool:
        try:
            score = call[1] if self.score == "input" else result if self.score else 0.0
            return not math.isfinite(score.item() if isinstance(score, Tensor) else score)
        except Exception:  # the sensors know what to make of it
            return True


class DeferredCall(NamedTuple):
    known: KnownCall
    random: RandomState | None
    call: tuple[Any, ...]  # the callee, and then its arguments
    kwargs: dict[str, Any]
    result: Any
    error: BaseException | None

    @property
    def conditions(self) -> Conditions:
        return replace(self.known.conditions, random=self.random)


class FastPath:
    """Knows the calls, keeps the notes, and says which steps may be fast.

    The hooks read `by_line` and add to `notes` themselves: a method would double their cost.
    """

    def __init__(self) -> None:
        self._known: dict[Hashable, KnownCall] = {}
        # By the script's line alone, to save a walk up the stack. None where that is ambiguous.
        self.by_line: dict[Hashable, KnownCall | None] = {}
        # The fields of DeferredCalls, which are slower to make. The first two come as a pair.
        self.notes: list[tuple[Any, ...]] = []
        self.latest: deque[tuple[Any, ...]] = deque(maxlen=LATEST_CALLS)
        self._earlier: list[tuple[Any, ...]] = []  # of the pass before
        # Of passes that are over, for a metric's sake. They go before a model needs the memory.
        self.spent: list[tuple[Any, ...]] = []
        self.is_round_long = False  # whether it has several steps
        self.is_update_due = False  # between a backward pass and its optimizer's step
        self.began = self._began_before = 0  # the first steps of this round and of the last
        self._carried: dict[Value, KnownCall] = {}  # from the last round, by way of that call
        # The latest that was trained on: all that a sensor needs to know of a fast model call.
        self.batch: Callable[[], object] = lambda: None
        self._wanted = 0
        self._rounds_to_go = FIRST_ROUNDS
        self._spot_checks = accumulate(chain(SPOT_CHECK_GAPS, repeat(SPOT_CHECK_GAPS[-1])))
        self._next_spot_check = next(self._spot_checks)

    def learn(
        self, key: Hashable, seen: KnownCall, call: Op | Entry, line: Hashable | None
    ) -> None:
        """Count a call that was recorded in outline."""
        if key not in self._known and len(self._known) >= MOST_KNOWN:
            return
        known, inputs, outputs = self._known.setdefault(key, seen), call.inputs, call.outputs
        known.is_random |= seen.is_random
        if line is not None and self.by_line.setdefault(line, known) is not known:
            self.by_line[line] = None
        is_large = any(math.prod(value.shape) > MOST_ELEMENTS for value in outputs)
        known.visits = 0 if is_large else known.visits + 1
        for value in inputs:
            op = value.op if value.shape else None
            if op and op.number and self._began_before <= op.step < self.began:
                self._carried[value] = known
            if (carrier := self._carried.get(value)) and len(self._carried) < MOST_KNOWN:
                self._carried.update(dict.fromkeys(outputs, carrier))
                if type(call) is Entry:
                    self.depends_on(value)

    def depends_on(self, value: Value | None) -> None:
        """A model is given it, or it is a loss. Then its lineage must have no gaps."""
        if carrier := value and self._carried.get(value):
            carrier.visits = 0

    def known(self, key: Hashable) -> KnownCall | None:
        return self._known.get(key)

    def end_pass(self, is_kept: bool) -> None:
        """Its notes can no longer be replayed: from now on, or else after the next pass."""
        over = self._earlier if is_kept else self._earlier + self.notes
        self.spent = self.spent[-MOST_NOTES:] + over if self.is_round_long else over
        self._earlier, self.notes = self.notes if is_kept else [], []

    def take_notes(self) -> list[list[DeferredCall]]:
        """Those that serve as lineage only, since weights may have changed; and then the rest."""
        groups = self.spent, [*self._earlier, *self.latest, *self.notes]
        self.spent, self._earlier, self.notes = [], [], []
        self.latest.clear()
        return [[DeferredCall(*before, *after) for before, *after in notes] for notes in groups]

    def interrupt(self) -> None:
        """A fast step has done something new."""
        self._rounds_to_go = CALM_ROUNDS

    def put_off(self) -> None:
        """A sensor wants to see the next step."""
        self._rounds_to_go = max(self._rounds_to_go, 2)

    def come_back_at(self, step: int) -> None:
        """A sensor wants to see that step."""
        self._wanted = step

    def allows(self, step: int) -> bool:
        """Whether the round that begins with `step` may be fast. Ask once for each."""
        self._rounds_to_go -= 1
        self._began_before, self.began = self.began, step
        if self.notes or self._earlier:
            self.spent = self.spent[-MOST_NOTES:] + self._earlier + self.notes
            self._earlier, self.notes = [], []
        self._carried.clear()
        if step >= self._next_spot_check:
            self._next_spot_check = next(self._spot_checks)
            self._rounds_to_go = max(self._rounds_to_go, SPOT_CHECK_ROUNDS)
        return self._rounds_to_go <= 0 and not self._began_before < self._wanted <= step
