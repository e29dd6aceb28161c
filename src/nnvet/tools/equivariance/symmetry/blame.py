"""Picks the op at which a symmetry is lost, and tests that choice by intervention."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Protocol

import numpy as np

from nnvet.analysis.lineage import parents
from nnvet.analysis.trees import Path
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.symmetry import latent, walks
from nnvet.tools.equivariance.symmetry.comparison import Comparison
from nnvet.tools.equivariance.symmetry.groups import Family, Transform, rotation
from nnvet.tools.equivariance.symmetry.repairs import Repair, negation, rearrangements, removals
from nnvet.tools.equivariance.symmetry.words import Word

_MOST_TRIALS = 16  # of each search; a trial runs the model twice
_MOST_STEPS = 40
# These break a symmetry by themselves, whatever the layout of their input.
_SELF_EVIDENT = (Kind.CAST, Kind.DROPOUT, Kind.NORM, Kind.POOL)


class Experiment(Protocol):
    """Runs of the failing model."""

    def compare(self, transform: Transform) -> Comparison: ...

    def errors(self, transform: Transform, repair: Repair | None = None) -> dict[Path, float]:
        """The error of each output. Infinite if the model does not run."""

    def word(self, output: Path) -> Word | None:
        """How this output should move, unless the user's own function says so."""


@dataclass(frozen=True)
class Blame:
    value: Value  # the output of the op to blame
    comparison: Comparison
    mistyped: bool = False  # the value transforms soundly, but not as described
    wanted: Word | None = None  # that description
    misplaced: bool = False  # the op put elements in the wrong places
    repair: Repair | None = None
    repaired_error: float | None = None  # set if the repair brought the error down
    is_faint: bool = False  # the op was picked by the size of its error alone


class Search:
    def __init__(self, experiment: Experiment, transform: Transform, thorough: bool) -> None:
        """If not `thorough`, the error may be rounding, and is not worth a long search."""
        self._experiment = experiment
        self._transform = transform
        self._thorough = thorough
        self._comparison = experiment.compare(transform)
        errors, outputs = experiment.errors(transform), self._comparison.trace.outputs
        failing = (path for path in errors if errors[path] >= 0.01 * max(errors.values()))
        self._path = min(failing, key=lambda path: walks.age(outputs[path]))
        self._output, self._error = outputs[self._path], errors[self._path]

    def blame(self) -> Blame:
        if not (self._thorough and self._error < latent.FAINT):
            return self._by_soundness()
        # Inner products can hide so small an error, as where opposite vectors cancel it.
        blame = self._guard() or self._by_soundness()
        leak = latent.leak(self._output, self._error, self._comparison)
        if leak is None or blame.repaired_error is not None:
            return blame
        return Blame(leak, self._comparison, is_faint=True)

    def _by_soundness(self) -> Blame:
        comparison = self._comparison
        if self._thorough and (misread := latent.misdeclared(self._output, comparison)):
            return Blame(misread, comparison)
        if comparison.error(self._output) <= comparison.limit(self._error):
            return self._latent(self._output) or self._mistyped()
        lineage = walks.unsound_lineage(self._output, comparison)
        first, *others = walks.origins(lineage, comparison)
        op = first.op
        if op and op.kind is Kind.PAD and op.args.get("mode") in ("circular", "wrap"):
            first = next(walks.steps_after(first, lineage), first)
        elif op and not walks.library_calls(op) and walks.is_component(first, comparison):
            steps = list(islice(walks.steps_after(first, lineage), _MOST_STEPS))
            return self._misplaced(first) or self._among_components(steps or [first])
        elif walks.is_square(first) and self._transform.family is Family.ROTATION:
            # Squares are right on the way to a length, so the mistake is in their sum.
            total = next(walks.steps_after(first, lineage), first)
            if walks.kind_of(total) is Kind.REDUCE:
                return self._latent(first) or Blame(total, comparison)
        return self._latent(first) or self._removed(first, *others[:2])

    def _guard(self) -> Blame | None:
        """An epsilon on each component, without which the error goes."""
        nudged = latent.nudged(self._output, self._comparison)
        return self._confirmed(one for value in nudged for one in removals(value, self._comparison))

    def _removed(self, *suspects: Value) -> Blame:
        """The suspect whose removal mends the model, or else the first."""
        repairs = [repair for one in suspects for repair in removals(one, self._comparison)]
        untested = next((repair for repair in repairs if repair.value is suspects[0]), None)
        return self._confirmed(repairs) or Blame(suspects[0], self._comparison, repair=untested)

    def _latent(self, value: Value) -> Blame | None:
        is_slight = not self._thorough and self._comparison.error(value) < walks.SLIGHT
        if is_slight or self._transform.family is Family.TRANSLATION:
            return None
        distorted = latent.distortion(value, self._comparison)
        return self._removed(distorted) if distorted else self._misplaced(value)

    def _confirmed(self, repairs: Iterable[Repair], misplaced: bool = False) -> Blame | None:
        for repair in islice(repairs, _MOST_TRIALS if self._thorough else 2):
            error = self._experiment.errors(self._transform, repair)[self._path]
            if error < 0.01 * self._error and error < 100 * self._comparison.tolerance:
                return Blame(repair.value, self._comparison, False, None, misplaced, repair, error)
        return None

    def _misplaced(self, value: Value) -> Blame | None:
        """A wrong reshape is sound itself: the op after it only shows the damage."""
        comparison, op = self._comparison, value.op
        if op is None or op.kind in _SELF_EVIDENT or self._transform.family is Family.TRANSLATION:
            return None
        behind = walks.upstream(value, comparison)
        if value is not self._output or comparison.error(value) > comparison.tolerance:
            behind = [one for one in behind if one is not value]
        scrambled = [one for one in behind if latent.is_scrambled(one, comparison)]
        scrambled.sort(key=walks.age)
        repairs = (rearrangements(one, comparison) for one in dict.fromkeys(scrambled + behind))
        found = self._confirmed(chain.from_iterable(repairs), misplaced=True)
        return found or (Blame(scrambled[0], comparison, misplaced=True) if scrambled else None)

    def _mistyped(self) -> Blame:
        comparison, value = self._comparison, self._output
        word = self._experiment.word(self._path)
        size = value.shape[word.axes[0]] if word and word.axes else None
        if comparison.nature(value) in walks.PSEUDO:
            value = walks.birth(value, comparison)
        elif size and self._transform.family is not Family.TRANSLATION:
            value = walks.birth(value, comparison, size)
        return Blame(value, comparison, mistyped=True, wanted=word)

    def _among_components(self, steps: list[Value]) -> Blame:
        """Code that works on x, y and z apart is unsound throughout, so soundness tells nothing."""
        comparison = self._comparison
        # A half turn only changes signs, so under it each correct step is sound again.
        if self._transform.family is Family.ROTATION and self._transform.degrees != 180:
            for axis in np.eye(3)[::-1] if self._transform.matrix[2, 2] != 1 else np.eye(3)[2:]:
                half_turn = rotation(axis, 180)
                if self._experiment.errors(half_turn)[self._path] > 0.01 * self._error:
                    search = Search(self._experiment, half_turn, self._thorough)
                    if not (clearer := search.blame()).mistyped:
                        # With no confirmation, a search behind it would only meet its siblings.
                        is_confirmed = clearer.repaired_error is not None
                        return clearer if is_confirmed else replace(clearer, repair=None)
        scalings = [one for one in steps if sum(map(comparison.moves, parents(one))) == 1]
        found = self._confirmed(repair for one in scalings for repair in removals(one, comparison))
        found = found or self._confirmed(map(negation, steps))
        joined = next((one for one in steps if walks.kind_of(one) in walks.JOINING), None)
        part = walks.misscaled_part(joined, comparison) if joined else None
        return found or Blame(part or steps[0], comparison)
