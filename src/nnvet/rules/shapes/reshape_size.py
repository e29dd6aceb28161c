"""A size written into a reshape does not fit the tensor."""

import re
from itertools import permutations
from math import prod

from nnvet.analysis.axes import Axis, Relation, axes_of, descent
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory, Link, written
from nnvet.analysis.shapes.numbers import written_size
from nnvet.analysis.shapes.places import built_at, is_users_op, layer_around
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import UNKNOWN, Op, Role, Shape
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on

_PATTERN_ERROR = re.compile(r"axis of length (\d+) in chunks of (\d+)|mismatch, (\d+) != (\d+)")


@on(Crash, grounds=Grounds.HISTORY)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    if crash.op and crash.op.kind is Kind.RESHAPE:
        return _refused(failure, crash.op)
    if crash.op and crash.op.kind is Kind.SPLIT:
        return _refused_split(failure, crash.op)
    for lineage in failure.conflict or ():
        for link in lineage.links:
            if link.op.kind is Kind.RESHAPE and _sets_size(link):
                finding = _swallowed(failure, link.op)
                if finding:
                    return finding
    return _refused_pattern(failure)


def _sets_size(reshape: Link) -> bool:
    """What is left for a -1 may by chance be the size of an axis that was there."""
    asked = tuple(reshape.op.args.get("shape") or ())[reshape.axis.position :]
    return reshape.how.relation is not Relation.KEPT or asked[:1] == (-1,)


def _refused_split(failure: ShapeCrash, op: Op) -> Finding | None:
    sizes = op.args.get("sizes")
    if not (op.site.direct and isinstance(sizes, list | tuple) and "sum" in failure.text):
        return None
    axis = Axis.at(op.inputs[0], op.args["axis"])
    message = f"the split asks for {list(sizes)}, but axis {axis.position} has {axis.size}"
    return _finding(failure, op, message, "take the sizes from the data", [axis])


def _refused_pattern(failure: ShapeCrash) -> Finding | None:
    """einops checks the sizes that a pattern is given before it runs any op."""
    found = _PATTERN_ERROR.search(failure.text)
    sizes = [int(size) for size in found.groups() if size] if found else []
    for have, asked in permutations(sizes, 2):
        axes = [axis for value in failure.operands for axis in axes_of(value) if axis.size == have]
        if axes and written_size(failure.crash.site.spans, asked):
            return failure.finding(
                "reshape-size",
                f"the size {asked} is written into the pattern, but does not fit an axis of {have}",
                failure.symptom,
                f"take the size from the data in place of {asked}, or make the axis fit it",
                lineages=[AxisHistory(axes[0])],
            )
    return None


def _refused(failure: ShapeCrash, op: Op) -> Finding | None:
    have, asked = op.inputs[0].shape, tuple(op.args.get("shape") or ())
    layer = layer_around(op.call)
    is_own_layer = (
        layer is not None
        and layer is op.call
        and not any(value.role is Role.PARAMETER for value in op.inputs)
        and op.inputs[0] in layer.inputs.values()
    )
    if not asked or not (is_users_op(op) or is_own_layer) or _fits(have, asked):
        return None
    for position in range(min(len(have), len(asked), 2)):
        size, mended = asked[position], list(asked)
        mended[position] = have[position]
        fixed = written_size(op.site.spans, size, (position, len(asked)))
        same_front = have[:position] == asked[:position] and position < len(asked) - 1
        if fixed and size != -1 and same_front and _fits(have, tuple(mended)):
            return _written_axis(failure, op, size, Axis(op.inputs[0], position))
    for factor in _factors(Axis(op.inputs[0], 0))[:1] if have else ():
        fixed = asked[0] > 0 and written_size(op.site.spans, asked[0], (0, len(asked)))
        if fixed and _fits(have, (factor.size, *asked[1:])):
            return _written_axis(failure, op, asked[0], factor)
    if uneven := _uneven_split(failure, op, have, asked):
        return uneven
    keeps_batch = len(asked) > 1 and asked[0] in (-1, *have[:1])
    if keeps_batch and -1 not in asked[1:]:
        return _written_row(failure, op, prod(asked[1:]))
    return _finding(
        failure,
        op,
        f"the reshape asks for {asked}, which cannot hold the elements of {shape_text(have)}",
        "take each size from the tensor's own shape",
        axes_of(op.inputs[0]),
    )


def _uneven_split(failure: ShapeCrash, op: Op, have: Shape, asked: Shape) -> Finding | None:
    """As in `view(b, t, heads, d // heads)`, where the division left a remainder."""
    position = next((n for n, (a, b) in enumerate(zip(have, asked, strict=False)) if a != b), 0)
    parts = asked[position : position + 2]
    if len(asked) <= len(have) or len(parts) < 2 or min(parts) < 1 or not have:
        return None
    size = have[position]
    if not 0 < size - prod(parts) < max(parts):
        return None
    return _finding(
        failure,
        op,
        f"axis {position} has {size}, which does not split into {parts[0]} x {parts[1]}",
        f"choose sizes that divide {size}, or pad or crop the axis to fit",
        [Axis(op.inputs[0], position)],
    )


def _fits(have: Shape, asked: Shape) -> bool:
    count = prod(size for size in have if size != UNKNOWN)
    known = prod(size for size in asked if size != -1)
    return (
        known > 0 and count % known == 0 if -1 in asked and UNKNOWN not in have else count == known
    )


def _swallowed(failure: ShapeCrash, op: Op) -> Finding | None:
    """The reshape passed, as the count of elements allowed it, and moved the error elsewhere."""
    source, asked = op.inputs[0], list(op.args.get("shape") or op.outputs[0].shape)
    for size, axis in zip(asked, axes_of(op.outputs[0]), strict=False):
        relation = descent(axis).relation
        suspect = relation is Relation.REGROUPED or (axis.position == 0 and size != source.shape[0])
        if size == -1 or not suspect or not written(axis):
            continue
        if asked[0] == -1 and failure.differs_by(prod(asked[1:]), prod(source.shape[1:])):
            if len(source.shape) > 2 and prod(asked[2:]) == prod(source.shape[2:]):
                return _written_axis(failure, op, asked[1], Axis(source, 1))
            return _written_row(failure, op, prod(asked[1:]))
        candidates = axes_of(source)[axis.position : axis.position + 1] + axes_of(source)[:2]
        # The batch may have been folded in with another axis, to be taken out again here.
        for old in (*_factors(Axis(source, 0)), *candidates):
            if failure.differs_by(size, old.size):
                return _written_axis(failure, op, size, old)
    return None


def _factors(axis: Axis) -> tuple[Axis, ...]:
    merges = [
        link for link in AxisHistory(axis).changes[-1:] if link.how.relation is Relation.MERGED
    ]
    return merges[0].how.sources if merges else ()


def _written_axis(failure: ShapeCrash, op: Op, size: int, actual: Axis) -> Finding:
    what = "this batch" if actual.position == 0 else f"axis {actual.position}"
    return _finding(
        failure,
        op,
        f"the size {size} is written into the reshape, but {what} has {actual.size}",
        f"take the size from the data, as .shape[{actual.position}], in place of {size}",
        [actual],
    )


def _written_row(failure: ShapeCrash, op: Op, size: int) -> Finding:
    sample = axes_of(op.inputs[0])[1:]
    count = prod(axis.size for axis in sample)
    factors = f" = {' x '.join(str(axis.size) for axis in sample)}" if len(sample) > 1 else ""
    return _finding(
        failure,
        op,
        f"the reshape asks for {size} elements a sample, but each has {count}{factors}",
        f"reshape to {count} elements a sample, and build the layers that follow for that",
        sample,
    )


def _finding(failure: ShapeCrash, op: Op, message: str, fix: str, axes: list[Axis]) -> Finding:
    cause, have = built_at(op), shape_text(op.inputs[0].shape)
    change = f"{have} -> {shape_text(op.outputs[0].shape)}" if op.outputs else f"given {have}"
    lineages = map(AxisHistory, axes)
    return failure.finding("reshape-size", message, cause, fix, [(cause, change)], op, lineages)
