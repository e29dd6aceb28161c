"""A tensor was made for a full batch, or carried over from one, and this batch is another size."""

from collections.abc import Iterator

from nnvet.analysis.axes import Axis
from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import CREATING, AxisHistory, written
from nnvet.analysis.shapes.places import made_at
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Call, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on

_SIZING = (*CREATING, Kind.EXPAND, Kind.REPEAT)


@on(Crash, grounds=Grounds.HISTORY)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    for lineage, other in failure.sides:
        batch = (
            other if _has_shrunk(other, lineage.size, failure) else _batch_behind(other, failure)
        )
        if batch is None or batch.size != other.size:
            continue
        stale = _is_carried(lineage, batch, failure)
        first = (_as_first_passed(failure, lineage) if stale else None) or lineage
        spans = _written_at(first)
        if spans or stale:
            return _finding(failure, lineage, batch, spans, stale)
    return None


def _batch_behind(lineage: AxisHistory, failure: ShapeCrash) -> AxisHistory | None:
    """The batch whose size `lineage` has, even if it was passed on as a plain number."""
    if lineage.is_batch:
        return lineage
    op = lineage.origin.value.op
    if op is None or op.kind not in CREATING or lineage.changes or written(lineage.origin):
        return None
    latest = next(_loaded(failure), None)
    return AxisHistory(Axis(latest, 0)) if latest and latest.shape[:1] == (lineage.size,) else None


def _has_shrunk(lineage: AxisHistory, size: int, failure: ShapeCrash) -> bool:
    """Whether the line that brings the data in used to give `size` samples, and now gives fewer."""
    origin = lineage.origin
    maker = origin.value.op
    if maker is None or maker.kind not in (Kind.IMPORT, Kind.STACK) or origin.position:
        return False
    earlier = (op.outputs[0] for op in failure.latest_ops() if op.site == maker.site and op.outputs)
    return origin.size == lineage.size < size and any(v.shape[:1] == (size,) for v in earlier)


def _loaded(failure: ShapeCrash) -> Iterator[Value]:
    """The batches that the record still holds, newest first."""
    return (value for op in failure.latest_ops() for value in op.inputs if value.role is Role.BATCH)


def _is_carried(lineage: AxisHistory, batch: AxisHistory, failure: ShapeCrash) -> bool:
    """Whether the value dates from before this batch, and was computed from an earlier one."""
    mine = [axis.value for axis in batch.axes if axis.value.role is Role.BATCH]
    size = mine[0].shape[:1] if mine else None
    loaded = [one.value for one in lineage.axes if one.value.role is Role.BATCH]
    same_loop = {value.site for value in mine}
    if any(value.shape[:1] != size and value.site in same_loop for value in loaded):
        return True
    origin = lineage.origin.value
    if origin.op is None and origin.role is Role.INPUT and origin.dtype and not lineage.changes:
        # It was made while its model was not being traced, and so before this call.
        earlier = (value for value in _loaded(failure) if value.site in same_loop)
        return any(value.shape[:1] == (lineage.size,) for value in earlier)
    return not lineage.held and any(
        link.op.step < failure.record.step and link.op.kind in (Kind.RECURRENT, Kind.OPAQUE)
        for link in lineage.links
    )


def _as_first_passed(failure: ShapeCrash, lineage: AxisHistory) -> AxisHistory | None:
    """The same argument in the first call of the same component, which the record still holds."""
    first_calls: dict[int, Call] = {}
    for op in reversed(failure.record.lasting_ops):
        first_calls |= {id(call.component): call for call in enclosing_calls(op.call)}
    positions = {axis.value: axis.position for axis in lineage.axes}
    for call in enclosing_calls(failure.crash.call):
        first = first_calls.get(id(call.component))
        for name, value in call.inputs.items():
            if first and value in positions and name in first.inputs:
                return AxisHistory(Axis(first.inputs[name], positions[value]))
    return None


def _written_at(lineage: AxisHistory) -> tuple[Span, ...]:
    """The number that fixed the size, then each argument that passed it on."""
    setter = lineage.changes[-1].axis if lineage.changes else lineage.origin
    op = setter.value.op
    if lineage.layer or lineage.is_batch or op is None or op.kind not in _SIZING:
        return ()
    number = written(setter)
    return number.spans if number else ()


def _finding(
    failure: ShapeCrash,
    lineage: AxisHistory,
    batch: AxisHistory,
    spans: tuple[Span, ...],
    stale: bool,
) -> Finding:
    named = (axis.value for axis in lineage.axes if axis.value in failure.names)
    value = next(named, lineage.axis.value)
    cause = spans[-1] if stale and spans else next(iter(spans), None) or made_at(value)
    how = "is carried over from" if stale else "is made for"
    fix = "take its size from the batch in hand, as with len(x)"
    if stale:
        fix = "start it afresh, or cut it down, when the batch has another size"
    return failure.finding(
        "fixed-batch",
        f"{failure.noun_for(value)} {how} a batch of {lineage.size}, "
        f"but this batch has {batch.size}",
        cause,
        fix,
        [(span, f"sets {lineage.size}") for span in spans],
        value.op,
    )
