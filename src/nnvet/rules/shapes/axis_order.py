"""The needed size is there, but on another axis."""

from nnvet.analysis.axes import Axis, Relation, axes_of
from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory, is_held
from nnvet.analysis.shapes.messages import sizes_named_in
from nnvet.analysis.shapes.places import constructor_of, is_users_op, place_of
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Call, Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import with_keyword, wrapped


@on(Crash, grounds=Grounds.LAYOUT)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    found = [
        (lineage, wanted, _latest_move(lineage, wanted))
        for lineage, other in failure.sides
        if (wanted := _misplaced(failure, lineage, other))
    ]
    if not found:
        return None
    lineage, wanted, transposition = max(found, key=lambda one: one[2].number if one[2] else 0)
    if _pairs_heads(failure):
        # Of two operands that are split into heads, the one that was not turned was forgotten.
        unturned = (one for one in found if not one[2] and one[1].changes + one[0].changes)
        lineage, wanted, transposition = next(unturned, (lineage, wanted, transposition))
    lineage, wanted = _as_given(failure, lineage), _as_given(failure, wanted)
    value, position = lineage.axis.value, lineage.axis.position
    cause, start = _cause(failure, wanted, transposition)
    order = list(range(len(value.shape)))
    order.insert(position, order.pop(wanted.axis.position))
    if failure.op and failure.op.kind is Kind.LOSS and position > wanted.axis.position:
        order = [0, order.pop(), *order[1:]] if order[0] else order
    mended = shape_text(tuple(value.shape[old] for old in order))
    return failure.finding(
        "axis-order",
        f"{failure.refuser} needs {wanted.size} on axis {position}, but "
        f"{shape_text(value.shape)} has it on axis {wanted.axis.position}",
        cause,
        f"put the axes in the order {tuple(order)}, which gives {mended}",
        [(cause, f"leaves {wanted.size} on axis {wanted.axis.position}")],
        start,
        lineages=[lineage, wanted],
        proposals=wrapped(
            cause,
            f"{mended} is needed",
            *(f"{{}}.{name}{tuple(order)}" for name in ("permute", "transpose")),
        ),
    )


def _pairs_heads(failure: ShapeCrash) -> bool:
    """A product of matrices does so on the axes in front of its last two."""
    kind = failure.op.kind if failure.op else None
    in_front = any(_from_end(one.axis) < -2 for one in failure.conflict or ())
    return kind in (Kind.EINSUM, Kind.ATTENTION) or (kind is Kind.MATMUL and in_front)


def _as_given(failure: ShapeCrash, lineage: AxisHistory) -> AxisHistory:
    """Without the unit axis that a function adds, to run a 1-D convolution as a 2-D one."""
    for link in lineage.links[:1]:
        if failure.op and link.op.name == "unsqueeze" and link.op.site == failure.op.site:
            return AxisHistory(link.source)
    return lineage


def _misplaced(failure: ShapeCrash, lineage: AxisHistory, other: AxisHistory) -> AxisHistory | None:
    value, needed = lineage.axis.value, other.axis.value
    # A bare array, or a reshaped parameter, is a weight by its place in the op.
    weight = failure.op.args.get("weight") if failure.op else None
    if is_held(value) or value is weight or not value.dtype:
        return None
    kind = failure.op.kind if failure.op else None
    for axis in reversed(axes_of(value)):
        if axis.size != other.size or axis == lineage.axis:
            continue
        wanted = AxisHistory(axis)
        if is_held(needed) or needed is weight or (not needed.dtype and len(needed.shape) == 1):
            # Features from another layer are in their place; a batch of that size is chance.
            by_chance = lineage.layer or (axis.position == 0 and not _transposition(wanted))
            by_chance = by_chance or (_is_side_of_square(axis) and not _transposition(wanted))
            by_chance = by_chance or any(k.how.relation is Relation.MERGED for k in wanted.steps)
            fits = bool(wanted.layer) or not by_chance
        else:
            takes_classes = kind is Kind.LOSS and len(value.shape) > len(needed.shape) > 1
            fits = sorted(value.shape) == sorted(needed.shape) or takes_classes
            # A list of pairs, where a library works with two rows.
            fits |= value.shape[1:] == (2,) and not (value.is_float or lineage.changes)
            fits |= (
                kind is Kind.MATMUL
                and min(axis.position, lineage.axis.position) >= len(value.shape) - 2 > 0
            )
        if fits:
            return wanted
    return None


def _is_side_of_square(axis: Axis) -> bool:
    shape = axis.value.shape
    return len(shape) > 3 and shape.count(axis.size) > 1


def _latest_move(*lineages: AxisHistory) -> Op | None:
    """The latest op of the user's that put one of these axes in its place."""
    stacks = (one.origin.value.op for one in lineages)
    moves = [op for op in stacks if op and op.kind is Kind.STACK and op.site.direct]
    moves += filter(None, map(_transposition, lineages))
    moves += (k.op for one in lineages for k in one.changes[-1:] if k.op.kind is Kind.RESIZE)
    return max(moves, key=lambda op: op.number, default=None)


def _transposition(lineage: AxisHistory) -> Op | None:
    """The latest transpose by the user that moved this axis."""
    for link in lineage.links:
        if link.op.kind is Kind.TRANSPOSE and is_users_op(link.op):
            moved = _from_end(link.source) != _from_end(link.axis)
            return link.op if moved else None
    return None


def _from_end(axis: Axis) -> int:
    return axis.position - len(axis.value.shape)


def _cause(
    failure: ShapeCrash, wanted: AxisHistory, transposition: Op | None
) -> tuple[Span | None, Op | None]:
    if transposition:
        return transposition.site.span, transposition
    if failure.op and failure.op.kind in (Kind.LOSS, Kind.MATMUL) and failure.op.site.span:
        is_layer = any(is_held(value) for value in failure.op.inputs)
        is_split = wanted.changes and _pairs_heads(failure)
        if not (is_layer or is_split) and (wanted.layer or len(failure.op.inputs[0].shape) > 2):
            return failure.symptom, None
    if wanted.layer and not wanted.changes:
        return place_of(wanted.layer.op), wanted.layer.op
    entry = _entry(wanted)
    return failure.made_at(entry), entry.op


def _entry(lineage: AxisHistory) -> Value:
    """The value in which the axes first lay in this order."""
    values = [axis.value for axis in lineage.axes]
    reshapes = (link.axis.value for link in lineage.links if link.source.size != link.axis.size)
    return next(reshapes, values[-1])


@on(Crash, grounds=Grounds.HISTORY)
def check_batch_first(crash: Crash, record: Record) -> Finding | None:
    """A sequence layer took axis 0 for time, and axis 1 for the batch."""
    failure = ShapeCrash(crash, record)
    calls = [call for call in enclosing_calls(crash.call) if _contradicts(call, failure)]
    for lineage, other in failure.sides:
        calls += [
            link.op.call
            for link in lineage.links
            if link.op.kind is Kind.RECURRENT and link.op.call and link.source.position == 1
            if link.source.value.shape[:2] == (other.size, lineage.size)
            if link.axis.value is not link.op.outputs[0]
        ]
    for call in calls:
        layer, sequence = call.component, next(iter(call.inputs.values()))
        if layer.settings.get("batch_first") is False and _leads(sequence):
            return failure.finding(
                "axis-order",
                f"{layer.type} takes axis 1 for the batch, but {shape_text(sequence.shape)} "
                "has the batch on axis 0",
                constructor_of(layer).span,
                f"build {layer.type} with batch_first=True",
                [(constructor_of(layer).span, "batch_first is False")],
                proposals=with_keyword(constructor_of(layer).span, "batch_first", "True"),
            )
    return None


def _contradicts(call: Call, failure: ShapeCrash) -> bool:
    """Whether the call's other inputs, or its error, show that axes 0 and 1 were swapped."""
    shapes = [value.shape for value in call.inputs.values()]
    if not failure.about_shapes or not shapes or len(shapes[0]) != 3:
        return False
    batch, length, _ = shapes[0]
    other_lengths = {shape[1] for shape in shapes if len(shape) == 3 and shape[0] == batch}
    named = sizes_named_in(failure.text)
    return batch != length and (len(other_lengths) > 1 or (batch in named and length in named))


def _leads(sequence: Value) -> bool:
    return not _transposition(AxisHistory(Axis(sequence, 0)))
