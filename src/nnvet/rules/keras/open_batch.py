"""A layer's tensor has a fixed batch size, where its Keras model leaves the batch open."""

from math import prod

from nnvet.analysis.axes import Axis
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import UNKNOWN, Op
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    """JAX and PyTorch fail as Keras infers shapes, long before a short batch would come."""
    op, failure = crash.op, ShapeCrash(crash, record)
    if op is None or not op.inputs or not all(value.shape for value in op.inputs):
        return None
    start: Op | None
    if size := _written_into(op):
        subject, start = "the reshape", op
    elif fixed := _met_by(op):
        size, subject, start = fixed.size, failure.noun_for(fixed.axis.value), fixed.origin.value.op
    else:
        return None
    cause = start.site.span if start else None
    return failure.finding(
        "fixed-batch",
        f"{subject} is made for a batch of {size}, but the model must take a batch of any size",
        cause,
        "take its size from the batch in hand, as with keras.ops.shape(x)[0]",
        [(cause, f"sets {size}")],
        start,
        lineages=(),
    )


def _written_into(op: Op) -> int | None:
    shape = op.args.get("shape") if op.kind is Kind.RESHAPE else None
    if not shape or shape[0] < 2 or not _is_open(AxisHistory(Axis(op.inputs[0], 0))):
        return None
    fits = UNKNOWN in shape or prod(shape[1:]) == prod(op.inputs[0].shape[1:])
    return shape[0] if fits and shape[0] != op.inputs[0].shape[0] else None


def _met_by(op: Op) -> AxisHistory | None:
    if op.kind not in (Kind.ELEMENTWISE, Kind.CONCAT) or len(op.inputs) != 2:
        return None
    first, second = (value.shape for value in op.inputs)
    pairs = zip(first[1:], second[1:], strict=False)
    others_fit = op.kind is Kind.CONCAT or all(a == b or 1 in (a, b) for a, b in pairs)
    if len(first) != len(second) or first[0] == second[0] or not others_fit:
        return None
    fixed, batch = sorted((AxisHistory(Axis(value, 0)) for value in op.inputs), key=_is_open)
    is_written = not (_is_open(fixed) or fixed.held or fixed.changes) and fixed.size > 1
    return fixed if is_written and _is_open(batch) else None


def _is_open(lineage: AxisHistory) -> bool:
    return any(axis.size == UNKNOWN and axis.position == 0 for axis in lineage.axes)
