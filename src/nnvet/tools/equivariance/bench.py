"""A model, a symmetry, one input and one setting: the runs that all the checks are made of."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.trees import Arrays, Path
from nnvet.engine.capture import Outcome, run
from nnvet.engine.subject import Subject
from nnvet.engine.trace import Trace
from nnvet.model.changes import Change, ReplaceOp, SetInput, SetSetting
from nnvet.tools.equivariance.symmetry.comparison import Comparison
from nnvet.tools.equivariance.symmetry.description import Symmetry
from nnvet.tools.equivariance.symmetry.groups import Family, Transform
from nnvet.tools.equivariance.symmetry.measures import reordering_error, unsoundness
from nnvet.tools.equivariance.symmetry.repairs import Repair
from nnvet.tools.equivariance.symmetry.words import ANY, Word

# The relative error that rounding alone can give.
ROUNDING = {"float64": 1e-10, "float32": 1e-5, "float16": 1e-2, "bfloat16": 6e-2}


class Measurement(NamedTuple):
    error: float
    transform: Transform


@dataclass(frozen=True)
class Bench:
    subject: Subject
    symmetry: Symmetry
    inputs: Arrays
    settings: Mapping[str, bool]
    replacements: tuple[ReplaceOp, ...] = ()
    _errors: dict[Transform, dict[Path, float]] = field(default_factory=dict, init=False)
    _comparisons: dict[Transform, Comparison] = field(default_factory=dict, init=False)
    _transforms: dict[Family, list[Transform]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, subject: Subject, symmetry: Symmetry) -> "Bench":
        """The model as it was given."""
        # Dropout treats exchangeable elements alike in distribution, but not in any one draw.
        group = symmetry.group
        dropout = not (group.moves_elements or Family.CUSTOM in group.samplers)
        return cls(subject, symmetry, subject.inputs, {"dropout": dropout})

    def on(self, inputs: Arrays) -> "Bench":
        return replace(self, inputs=inputs)

    def under(self, symmetry: Symmetry) -> "Bench":
        other = replace(self, symmetry=symmetry)
        vars(other)["outputs"] = self.outputs  # which no symmetry changes
        return other

    def having(self, **settings: bool) -> "Bench":
        return replace(self, settings={**self.settings, **settings})

    @property
    def dtype(self) -> str:
        return "float64" if self.settings.get("float64") else self.subject.dtype

    @property
    def rounding(self) -> float:
        return ROUNDING[self.dtype]

    @property
    def families(self) -> list[Family]:
        return list(self.symmetry.group.samplers)

    @cached_property
    def outputs(self) -> Arrays:
        return self.run(self.inputs)

    @cached_property
    def floor(self) -> float:
        """An output below this size is rounding around zero, and has no relative error."""
        sizes = (size_of(array) for array in self.inputs.values() if array.dtype.kind == "f")
        return (1e-7 if self.dtype == "float64" else 0) * min(filter(None, [*sizes, 1]))

    def run(self, inputs: Arrays) -> Arrays:
        return self.outcome(inputs).values

    def outcome(self, inputs: Arrays, **more: object) -> Outcome:
        changes: list[Change] = [*starmap(SetInput, inputs.items()), *self.replacements]
        settings = starmap(SetSetting, {**self.settings, **more}.items())
        return run(self.subject, *changes, *settings).completed()

    def transforms(self, family: Family, count: int) -> list[Transform]:
        known = self._transforms.setdefault(family, [])
        known += self.symmetry.transforms(family, count, self.inputs)[len(known) :]
        return known[:count]

    def measure(self, family: Family, count: int) -> list[Measurement]:
        transforms = self.transforms(family, count)
        return [Measurement(max(self.errors(one).values()), one) for one in transforms]

    def worst(self, count: int) -> dict[Family, Measurement]:
        return {family: worst_of(self.measure(family, count)) for family in self.families}

    def errors(self, transform: Transform, repair: Repair | None = None) -> dict[Path, float]:
        """The distance of f(g.x) from g.f(x), for each output."""
        if repair is not None:
            return self._errors_with(repair, transform)
        if transform not in self._errors:
            wanted = self.symmetry.move_outputs(transform, self.outputs)
            got = self.run(self.symmetry.move_inputs(transform, self.inputs))
            errors = {p: difference(got[p], wanted[p], self.floor) for p in wanted}
            if any(self.word(path) == ANY and errors[path] for path in errors):
                free = self.unsoundness(transform, got)
                errors |= {p: min(errors[p], free[p]) for p in errors if self.word(p) == ANY}
            self._errors[transform] = errors
        return self._errors[transform]

    def unsoundness(self, transform: Transform, got: Arrays) -> dict[Path, float]:
        """How far each output is from following `transform` in any way. `got` is f(g.x)."""
        runs = [self.outputs, got, got, got]
        if transform.family is not Family.TRANSLATION:
            runs[1] = self._probed_outputs
            runs[3] = self.run(self.symmetry.move_inputs(transform, self._probed[1]))
        each = {path: [run[path] for run in runs] for path in got}
        errors = {path: unsoundness(arrays, transform) for path, arrays in each.items()}
        if transform.orders:  # such as one number for each of the edges that the model finds
            errors = {p: min(errors[p], reordering_error(each[p], transform)) for p in errors}
        return errors

    @cached_property
    def _probed_outputs(self) -> Arrays:
        return self.run(self._probed[1])

    def _errors_with(self, repair: Repair, transform: Transform) -> dict[Path, float]:
        repaired = self.repaired(repair, transform)
        try:
            errors = repaired.errors(transform)
        except Exception:  # the model need not survive an intervention
            return dict.fromkeys(self.outputs, math.inf)
        return {p: errors[p] if size_of(repaired.outputs[p]) else math.inf for p in errors}

    def repaired(self, repair: Repair, transform: Transform) -> "Bench":
        change = repair.change(self.compare(transform))
        return replace(self, replacements=(*self.replacements, change))

    def word(self, output: Path) -> Word | None:
        return self.symmetry.outputs.get(output)

    def compare(self, transform: Transform) -> Comparison:
        if transform not in self._comparisons:
            # A translation is judged without inner products, so g.x stands in for g.a.x.
            starts = self._probed[:1] if transform.family is Family.TRANSLATION else self._probed
            moved = [self._trace(self.symmetry.move_inputs(transform, one)) for one in starts]
            traces = [*self._traces, moved[0], moved[-1]]
            comparison = Comparison(traces, transform, self._probe, self.dtype == "float64")
            self._comparisons[transform] = comparison
        return self._comparisons[transform]

    def contrast(self, *others: "Bench") -> Comparison:
        """This bench's plain run beside those of one or two others, in place of a.x and g.x."""
        traces = [self.trace, *(other.trace for other in others)]
        return Comparison((traces * 2)[:4], self._probe, self._probe, self.dtype == "float64")

    @cached_property
    def trace(self) -> Trace:
        return self._trace(self.inputs)

    @cached_property
    def _probe(self) -> Transform:
        """The a of x, a.x, g.x and g.a.x: a transform keeps an input valid, which noise may not."""
        transforms = self.symmetry.transforms(self.families[0], 13, self.inputs)
        return transforms[-1]

    @cached_property
    def _probed(self) -> list[Arrays]:
        return [self.inputs, self.symmetry.move_inputs(self._probe, self.inputs)]

    @cached_property
    def _traces(self) -> list[Trace]:
        return [self.trace, self._trace(self._probed[1])]

    def _trace(self, inputs: Arrays) -> Trace:
        trace = self.outcome(inputs, trace=True).trace
        assert trace is not None
        return trace


def worst_of(measurements: list[Measurement]) -> Measurement:
    """The first of those that are about the worst: families begin with their plainest members."""
    largest = max(one.error for one in measurements)
    return Measurement(largest, next(m.transform for m in measurements if m.error >= largest / 10))
