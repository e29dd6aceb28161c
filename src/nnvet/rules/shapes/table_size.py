"""A table, a buffer or a constant tensor was made for another length."""

from itertools import dropwhile
from math import prod

from nnvet.analysis.axes import Axis, Relation, axes_of
from nnvet.analysis.axes.indexing import index_pairs
from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import (
    CREATING,
    AxisHistory,
    Link,
    is_held,
    slice_past_end,
    stop_past_end,
    written,
)
from nnvet.analysis.shapes.places import is_in_constructor, made_at, place_of
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import resized

MOST_JOINS = 8  # deep, behind a table. A loop that joins at every turn can go on without end.
_LOOKUPS = (Kind.EMBEDDING, Kind.INDEX, Kind.GATHER, Kind.ASSIGN)
_CUTS = (Relation.SLICED, Relation.SELECTED)
_LAYERS = (Kind.LINEAR, Kind.CONV, Kind.NORM, Kind.MATMUL, Kind.EINSUM, Kind.RECURRENT)


@on(Crash, grounds=Grounds.HISTORY)
def check_reach(crash: Crash, record: Record) -> Finding | None:
    """An index or a slice reached past the table's end."""
    failure, op = ShapeCrash(crash, record), crash.op
    if op and op.kind in _LOOKUPS and failure.is_out_of_range:
        return _overrun(failure, op)
    if not (failure.conflict or failure.about_shapes):
        return None
    if op and op.kind is Kind.ASSIGN and "index" in op.args:
        for table in map(AxisHistory, axes_of(op.inputs[0])):
            if (stop := slice_past_end(op, table.axis)) and _fixedness(table):
                return _finding(failure, table, stop, op)
    every_axis = (AxisHistory(axis) for value in failure.operands for axis in axes_of(value))
    for lineage in failure.conflict or every_axis:
        for link in lineage.links:
            stop = stop_past_end(link)
            fits = stop and (not failure.conflict or _is_short_by(failure, link, stop))
            if (
                stop
                and fits
                and (_fixedness(table := AxisHistory(link.source)) or _is_trimmed(failure, link))
            ):
                return _finding(failure, table, stop, link.op)
    return None


def _is_trimmed(failure: ShapeCrash, cut: Link) -> bool:
    """Whether random numbers serve as a table: they are cut to the length of other data."""
    pairs = index_pairs(cut.op.args["index"], cut.op.inputs[0])
    from_start = any(
        cut.source in axes and not part.start for part, axes in pairs if isinstance(part, slice)
    )
    origins = {lineage.origin for lineage in failure.conflict or ()}
    return from_start and len(origins) == 2 and bool(written(AxisHistory(cut.source).origin))


def _is_short_by(failure: ShapeCrash, link: Link, stop: int) -> bool:
    gaps = {one.size - other.size for one, other in failure.sides}
    return stop - link.source.size in gaps or failure.differs_by(stop, link.source.size)


def _overrun(failure: ShapeCrash, op: Op) -> Finding | None:
    for index, axis in _lookups(op):
        needed, table = _rows_needed(index), AxisHistory(axis)
        known_to_fit = needed is not None and needed <= axis.size
        if _fixedness(table) and not known_to_fit and (needed or op.kind is Kind.EMBEDDING):
            return _finding(failure, table, needed, None)
        for cut in table.changes[-1:] if needed else ():
            if cut.how.relation in _CUTS and cut.axis.size < (needed or 0) <= cut.source.size:
                return _cut_finding(failure, cut, needed or 0)
    return None


def _cut_finding(failure: ShapeCrash, cut: Link, needed: int) -> Finding:
    return failure.finding(
        "table-size",
        f"{failure.noun_for(cut.axis.value)} was cut from {cut.source.size} to {cut.axis.size} on "
        f"axis {cut.axis.position}, but is still indexed up to {needed - 1}",
        place_of(cut.op),
        "renumber the indices to match, or index it before it is cut",
        [(place_of(cut.op), str(cut))],
        cut.op,
        lineages=[AxisHistory(cut.axis)],
    )


def _lookups(op: Op) -> list[tuple[object, Axis]]:
    index, weight = op.args.get("index"), op.args.get("weight")
    if op.kind is Kind.EMBEDDING:
        return [(index, Axis(weight, 0))] if weight else []
    if op.kind is Kind.GATHER:
        axis, rank = op.args.get("axis", 0), len(op.inputs[0].shape)
        return [(index, Axis.at(op.inputs[0], axis))] if -rank <= axis < rank else []
    return [(part, axes[0]) for part, axes in index_pairs(index, op.inputs[0]) if axes]


def _rows_needed(index: object) -> int | None:
    if isinstance(index, int):
        return index + 1
    if isinstance(index, Value) and index.stats:
        return int(index.stats.high) + 1
    return None


@on(Crash, grounds=Grounds.SIZE)
def check_length(crash: Crash, record: Record) -> Finding | None:
    """The whole table met data of another length."""
    failure = ShapeCrash(crash, record)
    for table, data in failure.sides:
        is_table = _is_table(crash.op, table, data) and _fixedness(table) > _fixedness(data)
        is_table = is_table or _is_shared(crash.op, table, data)
        if is_table or _is_constant(crash.op, table, data):
            return _finding(failure, table, data.size, None)
        if maker := _cached(failure, table):
            return _cache_finding(failure, maker, table, data)
    return None


@on(Crash, grounds=Grounds.HISTORY)
def check_first_state(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    for state, weight in failure.sides:
        if _is_first_state(failure, state, weight):
            return _finding(failure, state, weight.size, None)
    return None


def _is_shared(op: Op | None, table: AxisHistory, data: AxisHistory) -> bool:
    """Whether one grid of a written size is laid over every sample, and fits on its other axes."""
    maker = table.origin.value.op
    if not (op and op.kind is Kind.ELEMENTWISE and maker and maker.kind in CREATING):
        return False
    grid = tuple(dropwhile(lambda size: size == 1, table.axis.value.shape))
    shape = data.axis.value.shape
    misfits = sum(own != other for own, other in zip(grid[::-1], shape[::-1], strict=False))
    is_written = bool(written(table.origin)) and not table.changes
    return is_written and 1 < len(grid) < len(shape) and misfits == 1 and _is_table(op, table, data)


def _is_constant(op: Op | None, table: AxisHistory, data: AxisHistory) -> bool:
    """Whether numbers that were typed in, one for each channel, are spread over the data."""
    maker = table.origin.value.op
    if not (op and op.kind is Kind.ELEMENTWISE and maker and maker.kind is Kind.IMPORT):
        return False
    is_spread = prod(table.axis.value.shape) == table.size and len(data.axis.value.shape) > 1
    return is_spread and not table.changes and isinstance(maker.args.get("source"), list | tuple)


def _cached(failure: ShapeCrash, table: AxisHistory) -> Op | None:
    """The op that made the tensor in an earlier call of a component that is running again."""
    running = list(enclosing_calls(failure.crash.call))
    maker = next((link.op for link in table.links if link.op.kind in CREATING), None)
    if maker is None or maker.call is None or maker.call in running or table.held:
        return None
    is_again = any(call.component is maker.call.component for call in running)
    is_given = any(
        axis.value in call.inputs.values() for axis in table.axes for call in running[-1:]
    )
    return maker if is_again and not is_given else None


def _cache_finding(
    failure: ShapeCrash, maker: Op, table: AxisHistory, data: AxisHistory
) -> Finding:
    return failure.finding(
        "table-size",
        f"{failure.noun_for(table.axis.value)} was made with size {table.size} for an earlier "
        f"input and kept, but {data.size} is needed",
        maker.site.span,
        "make it again whenever the input's size changes",
        [(maker.site.span, f"ran when the size was {table.size}")],
        maker,
    )


def _is_first_state(failure: ShapeCrash, state: AxisHistory, weight: AxisHistory) -> bool:
    """Whether a constant was written out for a layer, beside the data that the layer is given."""
    call, maker = failure.crash.call, state.origin.value.op
    if not (call and weight.held and weight.held.value.owner is call.component and maker):
        return False
    is_beside = state.axis.value in list(call.inputs.values())[1:]
    is_constant = _fixedness(state) > 0 or (maker.name == "zeros" and not state.changes)
    return is_beside and is_constant and not (call.component.is_users or state.held)


def _is_table(op: Op | None, table: AxisHistory, data: AxisHistory) -> bool:
    if not table.held:
        once_agreed = any(one.size == table.size for k in data.changes for one in k.how.sources)
        return not (once_agreed or data.layer)
    if op and op.kind is Kind.LOSS and is_held(table.axis.value):
        return True  # a weight for each class
    return not (data.layer or (is_held(table.axis.value) and _is_layer(op, data)))


def _is_layer(op: Op | None, data: AxisHistory) -> bool:
    """Whether features met a weight. A layer that checks by itself may also check a length."""
    if op is None:
        return data.axis.value.is_float
    return op.kind in _LAYERS or op.name == "multi_head_attention" or op.name.endswith("_cell")


def _fixedness(lineage: AxisHistory, hops: int = MOST_JOINS) -> int:
    """How surely the size was settled before any data came: from 0, not at all, to 3."""
    if lineage.layer or not hops or any(_depends_on_data(link, hops) for link in lineage.changes):
        return 0
    if lineage.held:
        return 3
    op = lineage.origin.value.op
    if op is None or op.kind not in (*CREATING, Kind.EXPAND, Kind.REPEAT):
        return 0
    if is_in_constructor(op.site):
        return 2
    stands_for_data = op.name.startswith(("rand", "normal", "uniform"))
    return int(bool(written(lineage.origin)) and not stands_for_data)


def _depends_on_data(link: Link, hops: int) -> bool:
    if link.how.relation in (Relation.JOINED, Relation.MERGED):
        others = (
            AxisHistory(one) for one in link.how.sources if one != link.source and one.size > 1
        )
        return not all(_fixedness(other, hops - 1) for other in others)
    return link.how.relation is Relation.SCALED


def _finding(
    failure: ShapeCrash, table: AxisHistory, needed: int | None, cut: Op | None
) -> Finding:
    holder = table.held or table.origin
    number = written(table.origin) or written(holder)
    spans = number.spans if number else ()
    made = table.origin.value if table.origin.value.op else holder.value
    cause = spans[-1] if spans else made.site.span or made_at(made)
    named = (axis.value for axis in table.axes if axis.value in failure.names)
    name = failure.noun_for(holder.value if table.held else next(named, holder.value))
    place = f" on axis {holder.position}" if holder.value.dtype else ""
    demand = f"{needed} is needed" if needed else "an index lies beyond that"
    labels: list[tuple[Span | None, str]] = [
        (span, f"{table.size} is passed on") for span in spans[:-1]
    ]
    if cut:
        labels.append((cut.site.span, f"asks for {needed}, gets {table.size}"))
    fix = f"size it for {needed or 'the largest index'}, from the data if that varies; "
    if failure.op and failure.op.kind is Kind.EMBEDDING and not number:
        fix += "resize a loaded model's embeddings after adding tokens, or cut a long input"
    else:
        fix += "or cut the input to fit"
    return failure.finding(
        "table-size",
        f"{name} was made with size {table.size}{place}, but {demand}",
        cause,
        fix,
        [*labels, (cause, f"sets {table.size}")],
        made.op,
        lineages=None if failure.conflict else [table],
        proposals=resized(cause, needed),
        size=table.size,
        needed=needed,
    )
