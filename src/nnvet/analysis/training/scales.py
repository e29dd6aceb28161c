"""How large the numbers are that go into a model and come out of it."""

import math
from dataclasses import dataclass

from nnvet.analysis.lineage import depends_on_parameters
from nnvet.analysis.training.comparisons import MOVING, Pass, unmoved
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span

FEWEST_ELEMENTS = 8  # fewer say little of a scale
CORRELATED = 0.85  # one quantity in two units stays above this despite noise
_ARITHMETIC = ("add", "sub", "mul", "div")
_LAYERS = (Kind.LINEAR, Kind.CONV, Kind.MATMUL, Kind.EINSUM, Kind.RECURRENT, Kind.OPAQUE)


@dataclass(frozen=True)
class Scale:
    size: float  # the root mean square
    spread: float
    low: float
    high: float
    # The factor of each step that rescaled the value, the latest first.
    steps: tuple[tuple[Span | None, float], ...]

    @property
    def gain(self) -> float:
        return math.prod(factor for _, factor in self.steps)

    def __str__(self) -> str:
        return f"{self.low:.3g} to {self.high:.3g}"


def scale_of(value: Value) -> Scale | None:
    stats = value.stats
    if stats is None or not stats.finite or math.prod(value.shape) < FEWEST_ELEMENTS:
        return None
    if not value.is_float or not stats.std > 0:
        return None
    return Scale(math.hypot(stats.mean, stats.std), stats.std, stats.low, stats.high, _steps(value))


def _steps(value: Value) -> tuple[tuple[Span | None, float], ...]:
    steps = []
    while (op := value.op) and op.inputs:
        source = max(op.inputs, key=lambda one: math.prod(one.shape))
        if op.kind in (*MOVING, Kind.STACK):
            source = op.inputs[0]
        elif op.name not in _ARITHMETIC or sum(v.shape == value.shape for v in op.inputs) > 1:
            break
        elif op.name in ("mul", "div") and (factor := _factor(op, source, value)):
            steps.append((op.site.span, factor))
        value = source
    return tuple(steps)


def _factor(op: Op, source: Value, result: Value) -> float | None:
    number = next((abs(one) for one in op.operands if isinstance(one, int | float)), None)
    if number and (op.name == "mul" or op.operands[0] is source):
        return number if op.name == "mul" else 1 / number
    before, after = source.stats, result.stats
    return after.std / before.std if before and after and before.std > 0 else None


def first_layers(walk: Pass) -> list[tuple[Op, Value]]:
    """Each op at which data first meets weights, and that data."""
    found = []
    for op in walk.ops:
        if op.kind in _LAYERS and op.outputs and op.outputs[0] in walk.learned:
            given = [value for value in op.inputs if value.role is not Role.PARAMETER]
            if given and given[0] not in walk.learned and given[0].role is not Role.BUFFER:
                found.append((op, given[0]))
    return found


def baseline_of(prediction: Value) -> Value | None:
    """The data to which a model adds its correction, if that is how `prediction` was made."""
    op = unmoved(prediction).op
    parts = op.inputs if op and op.name in ("add", "sub") else ()
    fixed = (one for one in parts if not depends_on_parameters(one))
    return next((one for one in fixed if one.shape == prediction.shape), None)


def moves_with(one: Value, other: Value) -> bool:
    """Whether the two measure the same thing, in whatever units."""
    first, second = one.array, other.array
    if first is None or second is None or first.shape != second.shape:
        return False
    first, second = first.astype(float) - first.mean(), second.astype(float) - second.mean()
    return bool((first * second).mean() > CORRELATED * first.std() * second.std())
