"""Mistakes that keep inner products, so that only a later op shows the damage."""

import math
from collections.abc import Iterator

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.irreps import act_on_irreps, parse_irreps, width_of
from nnvet.analysis.lineage import ancestors, parents
from nnvet.model.graph import Call, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.symmetry.comparison import Comparison
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.natures import Nature, alike
from nnvet.tools.equivariance.symmetry.walks import SELECTING, age, kind_of, upstream

DECOMPOSITIONS = ("eig", "eigh", "svd", "qr", "pca_lowrank")
FAINT = 1e-3  # a relative error
_JUMP = 1e3  # rounding alone does not multiply an error by this much in one op
_ALIKE = 100  # the factor within which one error can account for another
_PLAIN = (Nature.VECTOR, Nature.SET, Nature.IMAGE)


def is_scrambled(value: Value, comparison: Comparison) -> bool:
    """Whether an op kept the size of the axis that the group acts on, but not its contents."""
    if not parents(value) or comparison.nature(value) is not Nature.OTHER:
        return False
    source, *indices = parents(value)
    if kind_of(value) in SELECTING and indices and value.shape == source.shape:
        natures = {comparison.nature(one) for one in parents(value)}
        return Nature.INDICES in natures and Nature.OTHER not in natures
    if kind_of(value) is not Kind.RESHAPE:
        return False
    sizes = {Nature.VECTOR: [3], Nature.SET: comparison.transform.orders}
    acted = sizes.get(comparison.nature(source), ())
    return any(0 < source.shape.count(size) <= value.shape.count(size) for size in acted)


def distortion(value: Value, comparison: Comparison) -> Value | None:
    """The first op behind `value` that kept the layout of plain features, but not their nature.

    A bias on vectors that sum to zero does so, and so does a rotary position code.
    """

    def distorts(one: Value) -> bool:
        op, moving = one.op, list(filter(comparison.moves, parents(one)))
        if op is None or one is value or comparison.nature(one) is not Nature.OTHER:
            return False
        if op.name in DECOMPOSITIONS:
            return True
        if not moving or moving[0].shape != one.shape or comparison.nature(moving[0]) not in _PLAIN:
            return False
        if op.kind is Kind.ASSIGN or op.name == "cumsum":
            return True
        has_fixed = len(op.inputs) > 1 or op.name in ("add", "sub")
        return op.kind is Kind.ELEMENTWISE and len(moving) == 1 and has_fixed

    return min(filter(distorts, upstream(value, comparison)), key=age, default=None)


def nudged(value: Value, comparison: Comparison) -> list[Value]:
    """Those behind `value` that are a moving feature plus a tiny constant, the earliest first."""

    def is_nudged(one: Value) -> bool:
        if one.op is None or one.op.name not in ("add", "sub") or one.array is None:
            return False
        moving = [parent.array for parent in parents(one) if comparison.moves(parent)]
        if len(moving) != 1 or moving[0] is None:
            return False
        is_scalar = all(parent.shape == () for parent in parents(one)[1:])
        return is_scalar and 0 < difference(moving[0], one.array) < FAINT

    return sorted(filter(is_nudged, ancestors(value)), key=age)


def leak(output: Value, error: float, comparison: Comparison) -> Value | None:
    """The value that, though made from sound ones, is off by about as much as `output` is.

    Its op has an epsilon inside, or magnifies rounding, as a root or a division does near 0.
    """

    def amount(value: Value) -> float:
        runs = comparison.runs(value)
        return size_of(*runs) if runs else 0

    def distance(value: Value) -> float:
        """How many times larger or smaller its error is, in relative or in absolute terms."""
        own = comparison.error(value)
        ratios = (own / error, own * amount(value) / (error * amount(output) or 1))
        return min(max(ratio, 1 / ratio) if ratio else math.inf for ratio in ratios)

    def is_first(value: Value) -> bool:
        before = max(map(comparison.error, parents(value)), default=math.inf)
        return value.is_float and comparison.error(value) > _JUMP * max(before, comparison.noise)

    near = (one for one in ancestors(output) if is_first(one) and distance(one) < _ALIKE)
    return min(near, key=age, default=None)


def misdeclared(value: Value, comparison: Comparison) -> Value | None:
    """The output of the first layer behind `value` that is told the wrong parity of its input."""
    if comparison.transform.family is not Family.MIRROR:
        return None
    behind = set(ancestors(value))
    for call in comparison.trace.calls:
        output = next((one for one in call.outputs.values() if one in behind), None)
        if output and any(_wrong_parities(call, comparison)):
            return output
    return None


def declared_inputs(call: Call) -> Iterator[tuple[Value, str]]:
    """The inputs for which a layer declares irreps, as e3nn's do."""
    declared = [it for name, it in call.component.settings.items() if name.startswith("irreps_in")]
    for text, given in zip(declared[-2:], call.inputs.values(), strict=False):
        if (blocks := parse_irreps(text)) and given.shape[-1:] == (width_of(blocks),):
            yield given, text


def _wrong_parities(call: Call, comparison: Comparison) -> Iterator[bool]:
    for given, text in declared_inputs(call):
        blocks, runs = parse_irreps(text), comparison.runs(given)
        if blocks and runs:
            turns, mirrors = (
                alike(act_on_irreps(blocks, transform.matrix, runs[0]), result)
                for transform, result in zip(
                    (comparison.probe, comparison.transform), runs[1:], strict=False
                )
            )
            yield turns and not mirrors
