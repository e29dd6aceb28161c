"""A size was inferred from the largest index in the data, and this batch lacks that index."""

import ast
from itertools import islice

from nnvet.analysis.axes import Axis, upstream
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import CREATING, AxisHistory, written
from nnvet.analysis.shapes.numbers import written_size
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import Proposals, with_keyword
from nnvet.source.text import arguments_at

NEARBY_OPS = 30
MOST_AXES = 300
_KEYWORDS = {"one_hot": "num_classes", "bincount": "minlength"}


@on(Crash, grounds=Grounds.HISTORY)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    for lineage, other in failure.sides:
        if unpadded := _cut_to_longest(failure, lineage, other):
            return unpadded
        for axis in islice(upstream(lineage.axis), MOST_AXES):
            # As one part of a concatenation, it lacks what the whole lacks.
            needed = axis.size + other.size - lineage.size
            op = _inferring_op(axis, lineage.size, failure)
            is_whole = axis in lineage.axes and lineage.size in (axis.size, *_exported(op))
            if op and needed > 0 and (is_whole or _once_gave(op, axis, needed, failure)):
                size, needed = (lineage.size, other.size) if is_whole else (axis.size, needed)
                return failure.finding(
                    "size-from-data",
                    f"the size {size} was inferred from the largest index in this batch, "
                    f"where {needed} is needed",
                    op.site.span,
                    f"pass the size ({needed} here) explicitly, as size=, dim_size=, "
                    "num_classes= or minlength=",
                    [(op.site.span, f"the largest index is {size - 1}")],
                    op,
                    proposals=_told(op, needed),
                )
    return None


def _told(op: Op, size: int) -> Proposals:
    span = op.site.span
    if op.name in _KEYWORDS:
        return with_keyword(span, _KEYWORDS[op.name], str(size))
    # The count of graphs varies, and a batch of PyG's knows it.
    given = (one for one in (arguments_at(span) if span else ()) if isinstance(one, ast.Attribute))
    counts = (f"{ast.unparse(one.value)}.num_graphs" for one in given if one.attr == "batch")
    return tuple(p for n in counts for k in ("size", "dim_size") for p in with_keyword(span, k, n))


def _cut_to_longest(
    failure: ShapeCrash, lineage: AxisHistory, other: AxisHistory
) -> Finding | None:
    ops = (axis.value.op for axis in lineage.axes if axis.position < 2)
    op = next((op for op in ops if op and op.name == "pad_packed_sequence"), None)
    if op is None or lineage.held or lineage.size > other.size:
        return None
    return failure.finding(
        "size-from-data",
        f"the length {lineage.size} was inferred from the longest sequence in this batch, "
        f"where {other.size} is needed",
        op.site.span,
        f"pass the padded length ({other.size} here) as total_length=",
        start=op,
    )


def _inferring_op(axis: Axis, final_size: int, failure: ShapeCrash) -> Op | None:
    op = axis.value.op
    if op is None:
        return None
    if op.name in ("one_hot", "bincount"):
        is_last = axis.position == len(axis.value.shape) - 1
        if not is_last or written_size(op.site.spans, axis.size):
            return None
        if op.args.get("classes") in (None, -1):
            return op
    elif not _is_blank(op) or written(axis):
        return None
    for earlier in failure.latest_ops():
        if 0 < op.number - earlier.number <= NEARBY_OPS:
            counted = not {axis.size, final_size}.isdisjoint(_exported(earlier))
            if (counted and any(map(_is_maximum, earlier.inputs))) or _measures(earlier, op, axis):
                return earlier
    return next((value.op for value in op.inputs if not value.shape and _is_maximum(value)), None)


def _is_blank(op: Op) -> bool:
    """JAX's own functions make their zeros by stretching a scalar."""
    return op.kind in CREATING or (op.kind is Kind.EXPAND and not any(v.shape for v in op.inputs))


def _measures(earlier: Op, op: Op, axis: Axis) -> bool:
    """Whether it took a largest index for `op`: within the same call, or of the same indices.

    Only PyTorch shows the number as it leaves the framework.
    """
    largest = next((one for one in earlier.outputs if not one.shape and _is_maximum(one)), None)
    if largest is None or (largest.stats and axis.size - largest.stats.high not in (0, 1)):
        return False
    return earlier.site == op.site or any(value in op.inputs for value in earlier.inputs)


def _exported(op: Op | None) -> tuple[int, ...]:
    """The sizes that a largest index may have been turned into."""
    result = op.args.get("result") if op else None
    return (result, result + 1) if isinstance(result, int) else ()


def _once_gave(op: Op, axis: Axis, size: int, failure: ShapeCrash) -> bool:
    ops = failure.latest_ops()
    twins = (one for one in ops if one.name == op.name and one.outputs and one.site == op.site)
    return any(one.outputs[0].shape[axis.position :][:1] == (size,) for one in twins)


def _is_maximum(value: Value) -> bool:
    while (op := value.op) and not value.is_float and op.inputs and op.name in ("add", "cast"):
        value = op.inputs[0]
    return op is not None and not value.is_float and op.name == "max"
