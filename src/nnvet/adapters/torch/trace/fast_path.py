"""Makes a step that repeats the ones before it nearly free.

In a routine step, the calls outside modules are only noted. They are written into the record and
onto the tape afterwards, and only if the step turns out to matter: it does something new, raises,
or gives a number that is not finite.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

from nnvet.adapters.torch.trace.devices import RandomState, random_state
from nnvet.adapters.torch.trace.sensor import Sensors
from nnvet.adapters.torch.trace.tape import Conditions, Entry
from nnvet.hooks.patches import Function
from nnvet.model.graph import Op
from nnvet.model.location import Site
from nnvet.model.record import Record

FIRST_STEPS = 30
CALM_STEPS = 4  # watched in the usual way after each break of the routine
# A fault of the loop can begin without any new call. A sensor that suspects one calls `put_off`.
SPOT_CHECK_STEPS = 2
SPOT_CHECK_GAPS = (97, 97, 97, 97, 97, 193, 193, 193, 389)  # primes; the last goes on for good
VISITS = 3  # in a row, that make a call a habit
MOST_KNOWN = 10_000
# A note keeps its tensors alive until the pass ends.
MOST_NOTES = 128
MOST_ELEMENTS = 1 << 18


@dataclass(slots=True)
class KnownCall:
    """A call from one place that the script makes step after step."""

    write: Callable[["DeferredCall"], None]  # into the record and onto the tape
    site: Site
    conditions: Conditions
    is_random: bool  # whether it has ever drawn from a generator
    is_score: bool = False  # whether it gives a number that no backward pass will test
    is_once: bool = False  # whether a second call in one pass is news
    visits: int = 0
    noted_in: int = -1


class DeferredCall(NamedTuple):
    known: KnownCall
    random: RandomState | None
    callee: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    error: Exception | None

    @property
    def conditions(self) -> Conditions:
        return replace(self.known.conditions, random=self.random)


class FastPath:
    def __init__(self, record: Record, sensors: Sensors, quietly: Callable[..., Any]) -> None:
        self.on = False
        self._record = record
        self._sensors = sensors
        self._quietly = quietly
        self._known: dict[Hashable, KnownCall] = {}
        # By the script's line alone, to save a walk up the stack. None where that is ambiguous.
        self._by_line: dict[Hashable, KnownCall | None] = {}
        self._notes: list[tuple[Any, ...]] = []  # as Notes, which are slower to make
        self._passes = self._wanted = 0
        self._steps_to_go = FIRST_STEPS
        self._spot_checks = accumulate(chain(SPOT_CHECK_GAPS, repeat(SPOT_CHECK_GAPS[-1])))
        self._next_spot_check = next(self._spot_checks)

    def learn(
        self, key: Hashable, seen: KnownCall, call: Op | Entry, line: Hashable | None = None
    ) -> None:
        """Count a call that was recorded in the usual way."""
        if key not in self._known and len(self._known) >= MOST_KNOWN:
            return
        known, inputs, outputs = self._known.setdefault(key, seen), call.inputs, call.outputs
        known.is_random |= seen.is_random
        if line is not None and self._by_line.setdefault(line, known) is not known:
            self._by_line[line] = None
        # The lineage of a state that is carried from step to step must have no gaps.
        before = self._record.step - 1
        is_carried = any(v.shape and v.op and v.op.step == before and v.op.number for v in inputs)
        is_large = any(math.prod(value.shape) > MOST_ELEMENTS for value in outputs)
        known.visits = 0 if is_carried or is_large else known.visits + 1

    def known_at(self, line: Hashable) -> KnownCall | None:
        """That of a call that the script's own line is about to make, if the line tells it."""
        known = self._by_line.get(line)
        if known is None or known.visits < VISITS or known.noted_in == self._passes:
            return None
        return known

    def known_for(self, key: Hashable) -> KnownCall | None:
        """That of a call that is about to run; or none, and the routine is broken."""
        known = self._known.get(key)
        if known is None or known.visits < VISITS or known.noted_in == self._passes:
            self.leave()
            return None
        return known

    def run(
        self, known: KnownCall, callee: Any, run: Function, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        """Make a call of `callee`, by way of `run`, and note it."""
        random = random_state() if known.is_random else None
        if known.is_once:
            known.noted_in = self._passes
        # The script may go on appending to a list.
        given = (args[0].copy(), *args[1:]) if args and type(args[0]) is list else args
        try:
            result = run(*args, **kwargs)
        except Exception as error:
            self._notes.append((known, random, callee, given, kwargs, None, error))
            self.leave()
            raise
        self._notes.append((known, random, callee, given, kwargs, result, None))
        if not self.on or len(self._notes) >= MOST_NOTES or (known.is_score and _is_news(result)):
            self.leave()
        return result

    def forget(self) -> None:
        """A pass has ended well."""
        self._passes += 1
        self._notes.clear()

    def leave(self) -> None:
        """Catch up with what was noted, and watch in the usual way for a while."""
        if self.on:
            self.on, self._steps_to_go = False, CALM_STEPS
        notes, self._notes = self._notes, []
        for note in map(DeferredCall._make, notes):
            with self._record.shield("torch-tracing"):
                self._quietly(note.known.write, note)

    def put_off(self) -> None:
        """A sensor wants to see the next step."""
        self._steps_to_go = max(self._steps_to_go, 2)

    def come_back_at(self, step: int) -> None:
        """A sensor wants to see that step."""
        self._wanted = step

    def step_ended(self, is_plain: bool) -> None:
        """`is_plain`: whether the next step may be routine at all."""
        self._steps_to_go -= 1
        self._notes.clear()
        step, was_on = self._record.step, self.on
        if step >= self._next_spot_check:
            self._next_spot_check = next(self._spot_checks)
            self._steps_to_go = max(self._steps_to_go, SPOT_CHECK_STEPS)
        self.on = is_plain and self._steps_to_go <= 0 and step != self._wanted
        if not (was_on and self.on):
            self._sensors.pause(self.on)


def _is_news(score: Any) -> bool:
    try:
        return not math.isfinite(score)
    except Exception:  # the usual way of watching knows what to make of it
        return True
