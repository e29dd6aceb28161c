"""Notices a training step whose new weights, or new optimizer state, never come back to it."""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from nnvet.adapters.jax.trace.programs import Program
from nnvet.adapters.jax.trace.recorder import CHECK
from nnvet.adapters.jax.trace.tape import Run, Tape
from nnvet.analysis.lineage import ancestors
from nnvet.model.events import Review
from nnvet.model.graph import Role, Value
from nnvet.model.jax_events import Restarted
from nnvet.model.kinds import Kind
from nnvet.model.record import Record

FEWEST_CALLS = 10  # fewer may be a warm-up
MOST_CALLS_FOLLOWED = 40  # whose results are looked for among the inputs of all that ran


@dataclass(eq=False)
class _Suspect:
    """A program that has been given the same arrays at every call, for a part of its state."""

    event: Restarted
    same: dict[int, weakref.ref[Any]]  # by position; of all inputs, those that have never changed
    updates: dict[int, int]  # the position of the output that stands for each of the part's inputs
    result: weakref.ref[Any]  # one of those outputs, of an early call
    is_busy: bool = False  # whether another input has changed, other than a single number


class Feedback:
    def __init__(self, record: Record, tape: Tape) -> None:
        self._record = record
        self._tape = tape
        self._suspects: weakref.WeakKeyDictionary[Program, _Suspect] = weakref.WeakKeyDictionary()
        self._found: dict[_Suspect, None] = {}  # these outlive their programs
        self._has_trained = False  # whether any step's weights have come back to it
        record.listen(Review, lambda _: self._review(), first=True)

    def called(self, run: Run, program: Program) -> None:
        if program.calls == 2 and program.trains and program.weights:
            self._begin(run, program)
        elif self._found and (suspect := self._suspects.get(program)):
            self._follow(suspect, run, program)

    def _begin(self, run: Run, program: Program) -> None:
        first = self._call_before(run, self._tape.runs())
        if first is None or first.inputs is None or run.inputs is None:
            return
        same = {
            position: weakref.ref(array)
            for position, array in enumerate(run.inputs)
            if array is first.inputs[position] and isinstance(array, jax.Array | np.ndarray)
        }
        for are_weights in (True, False):
            updates = _updates(program, are_weights) if same else {}
            if updates and updates.keys() <= same.keys():
                event = Restarted(program.name, are_weights, _names(program, updates), run.site)
                result = weakref.ref(run.outputs[next(iter(updates.values()))])
                suspect = self._suspects[program] = _Suspect(event, same, updates, result)
                self._found[suspect] = None
                self._follow(suspect, run, program)
                return
            self._has_trained = True

    def _follow(self, suspect: _Suspect, run: Run, program: Program) -> None:
        inputs = run.inputs or ()
        suspect.same = {n: first for n, first in suspect.same.items() if first() is inputs[n]}
        changed = (kind for n, kind in enumerate(program.given) if n not in suspect.same)
        suspect.is_busy |= any(getattr(kind, "shape", ()) for kind in changed)
        suspect.event.calls = program.calls
        is_read = program.calls <= MOST_CALLS_FOLLOWED and self._were_read(run, suspect)
        is_kept = program.calls == FEWEST_CALLS and suspect.result() is not None
        if is_read or is_kept or not suspect.updates.keys() <= suspect.same.keys():
            del self._suspects[program], self._found[suspect]
            self._has_trained = True

    def _were_read(self, run: Run, suspect: _Suspect) -> bool:
        """Results that something else reads are of use, as in adapting to each of many tasks."""
        runs = self._tape.runs()
        before = self._call_before(run, runs)
        if before is None:
            return True
        results = {id(before.outputs[position]) for position in suspect.updates.values()}
        later: list[Sequence[Any]] = [
            one.inputs or () for one in runs if one.number > before.number
        ]
        return any(id(array) in results for inputs in later for array in inputs)

    @staticmethod
    def _call_before(run: Run, runs: Sequence[Run]) -> Run | None:
        alike = [one for one in runs if one.program is run.program and one.number < run.number]
        return alike[-1] if alike else None

    def finish(self) -> None:
        self._report(is_final=True)

    def _review(self) -> None:
        with self._record.shield(CHECK):
            self._report(is_final=False)

    def _report(self, is_final: bool) -> None:
        for suspect in self._found:
            # Beside real training, a step that always starts afresh is being timed or probed.
            is_trial = suspect.event.are_weights and self._has_trained
            if suspect.is_busy and suspect.event.calls >= FEWEST_CALLS and not is_trial:
                suspect.event.is_final = is_final
                self._record.emit(suspect.event)


def _updates(program: Program, are_weights: bool) -> dict[int, int]:
    """For each input among the weights, or else in the optimizer's state, its new version."""
    places = {value: n + program.constants for n, value in program.scope.inputs.items()}
    found = {}
    for position in program.learned:
        result = program.results[position]
        if result is None or (position in program.weights) != are_weights:
            continue
        for source in ancestors(result, through=_is_arithmetic):
            is_alike = (
                source.shape == result.shape and (source.role is Role.PARAMETER) == are_weights
            )
            if source in places and is_alike and (are_weights or source.shape):
                found[places[source]] = position
    return found


def _is_arithmetic(value: Value) -> bool:
    return value.op is not None and value.op.kind in (Kind.ELEMENTWISE, Kind.CAST, Kind.COPY)


def _names(program: Program, positions: Iterable[int]) -> list[str]:
    """`params`, for `params['dense'].kernel`. A library's own `jit` hides the script's names."""
    leaves = [program.names[position] for position in positions] if program.scope.names else []
    return sorted({leaf.replace("[", ".").partition(".")[0] for leaf in leaves} - {""})
