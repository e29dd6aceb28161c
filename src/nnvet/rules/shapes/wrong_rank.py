"""A tensor has an axis too few or too many."""

import ast
import re
import traceback
from math import prod

from nnvet.analysis.axes import Axis, Relation, axes_of
from nnvet.analysis.decisions import Search
from nnvet.analysis.shapes.conversions import entry_of
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory, is_held
from nnvet.analysis.shapes.messages import ranks_named_in
from nnvet.analysis.shapes.places import (
    is_users_op,
    made_at,
    place_of,
    shaped_at,
)
from nnvet.analysis.shapes.variables import attributes_read
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Suspect
from nnvet.model.graph import Op, Role, Shape, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import with_shape
from nnvet.source.frames import is_users
from nnvet.source.text import node_at

# The value at fault, the line that shaped it, the shape that would fit, and how to get that.
_Verdict = tuple[Value, Span | None, Shape, str]


@on(Crash, grounds=Grounds.LAYOUT)
def check(crash: Crash, record: Record) -> Finding | None:
    failure, op = ShapeCrash(crash, record), crash.op
    if op is None or not (failure.conflict or failure.about_shapes):
        return None
    tests = (
        _unflattened,
        _flattened_wrongly,
        _without_channels,
        _spare_unit_axis,
        _one_label_each,
        _state_of_every_layer,
        _misaligned,
        _flat_index,
    )
    verdict = next(filter(None, (test(failure, op) for test in tests)), None)
    if verdict is None:
        return None
    value, cause, needed, fix = verdict
    have = shape_text(value.shape)
    return failure.finding(
        "wrong-rank",
        f"{failure.refuser} is given {have} where it needs {shape_text(needed)}",
        cause,
        fix,
        [(cause, f"gives {have}")],
        value.op,
        proposals=with_shape(cause, value.shape, needed),
        needed=needed,
    )


@on(Crash, grounds=Grounds.SIZE)
def check_count(crash: Crash, record: Record) -> Finding | None:
    """The error says how many axes were wanted."""
    failure = ShapeCrash(crash, record)
    ranks = ranks_named_in(failure.text) if failure.about_shapes else []
    data = [value for value in failure.operands if not is_held(value)]
    if got := re.search(r"values to unpack .*got (\d)", failure.text):
        data = [value for value in data if len(value.shape) == int(got[1])]
    if not ranks or not data or len(data[0].shape) in ranks or not _unpacks_shape(failure):
        return None
    value, needed = data[0], min(ranks, key=lambda rank: abs(rank - len(data[0].shape)))
    units = [axis for axis in axes_of(value) if axis.size == 1]
    if len(value.shape) == needed + 1 and units:
        spare = next((axis for axis in units if axis.position), units[0])
        source, fix = AxisHistory(spare).origin.value, "leave out the axis of size 1"
    else:
        source = _where_rank_was_set(value)
        fix = "add the missing axis" if len(value.shape) < needed else "fold or index an axis away"
    cause = failure.made_at(source)
    return failure.finding(
        "wrong-rank",
        f"{failure.refuser} needs {needed} axes, but is given {shape_text(value.shape)}",
        cause,
        fix,
        [(cause, f"gives {shape_text(source.shape)}")],
        source.op,
        lineages=map(AxisHistory, axes_of(value)),
    )


@on(Crash)
def check_number(crash: Crash, record: Record) -> Finding | None:
    """A loss was given a plain number. It has no lineage, so the source is followed."""
    op = crash.op
    given = [op.args.get(role) for role in ("prediction", "target")] if op else []
    position = next((n for n, one in enumerate(given) if isinstance(one, int | float)), None)
    if op is None or position is None:
        return None
    call = node_at(op.site.spans[0]) if op.site.frames else None
    arguments = call.args[position : position + 1] if isinstance(call, ast.Call) else []
    sources = Search().behind(arguments, op.site.spans, past_arithmetic=False)
    # A call that the search cannot enter is a library's, which most likely makes an array.
    ends = [
        s.span for s in sources if s.kind != "passed" and not isinstance(node_at(s.span), ast.Call)
    ]
    failure = ShapeCrash(crash, record)
    finding = failure.finding(
        "wrong-rank",
        f"{failure.refuser} is given the plain number {given[position]}, where it needs an array",
        ends[0] if len(ends) == 1 else None,
        "give an array on every path, also where the number comes from",
        lineages=(),
    )
    finding.suspects = tuple(Suspect(span, "may give a plain number") for span in ends)
    return finding


def _unpacks_shape(failure: ShapeCrash) -> bool:
    """Python raises the same words for any other tuple of the wrong length."""
    if "to unpack" not in failure.text:
        return True
    frame = traceback.extract_tb(failure.crash.error.__traceback__)[-1]
    statement = node_at(Span(frame.filename, frame.lineno or 0))
    if not is_users(frame.filename):  # a library's names are its own, and hold for every user
        return bool(statement and re.search(r"shape|size\(\)", ast.unparse(statement)))
    read = attributes_read(statement, failure.crash.site.spans, hops=1)
    return any(one.attr in ("shape", "size", "get_shape") for one in read)


def _where_rank_was_set(value: Value) -> Value:
    """Looks past a library's own reshaping, and past a loader's stacking."""
    while value.op and value.op.inputs:
        source = value.op.inputs[0]
        is_own = value.op.site.direct or (is_users_op(value.op) and value.role is not Role.BATCH)
        is_layer = value.op.call and value.op.call.component.built.direct
        if len(source.shape) != len(value.shape) and (is_own or is_layer):
            break
        value = source
    return value


def _unflattened(failure: ShapeCrash, op: Op) -> _Verdict | None:
    if op.kind is not Kind.LINEAR or not failure.conflict:
        return None
    value, features = op.inputs[0], failure.conflict[1].size
    if len(value.shape) < 3 or prod(value.shape[1:]) != features:
        return None
    cause = shaped_at(value, failure.symptom) if value.op and value.op.call else place_of(op)
    return value, cause, (value.shape[0], features), "flatten every axis but the batch first"


def _flattened_wrongly(failure: ShapeCrash, op: Op) -> _Verdict | None:
    """A layer would fit if the flattening had kept the batch axis, and only that."""
    if op.kind is not Kind.LINEAR or not failure.conflict:
        return None
    data, features = failure.conflict[0], failure.conflict[1].size
    merge = data.steps[-1] if data.steps else None
    if merge is None or merge.how.relation is not Relation.MERGED:
        return None
    whole, takes_first = merge.source.value, merge.how.sources[0].position == 0
    if takes_first and prod(whole.shape[1:]) == features:
        needed = (whole.shape[0], features)
        return op.inputs[0], place_of(merge.op), needed, "flatten from axis 1, to keep the batch"
    if not takes_first and prod(whole.shape) == features and AxisHistory(Axis(whole, 0)).layer:
        cause = made_at(_where_rank_was_set(whole))
        return op.inputs[0], cause, (1, features), "add the batch axis here, as with [None]"
    return None


def _without_channels(failure: ShapeCrash, op: Op) -> _Verdict | None:
    weight = op.args.get("weight") if op.kind is Kind.CONV else None
    value = op.inputs[0] if weight else None
    if not weight or not value or len(value.shape) != len(weight.shape) - 1:
        return None
    if weight.shape[op.args.get("in_axis", 1)] != 1 or not failure.conflict:
        return None
    needed = (value.shape[0], 1, *value.shape[1:])
    cause = made_at(AxisHistory(axes_of(value)[-1]).origin.value)
    return value, cause, needed, "add the channel axis, as with [:, None] or unsqueeze(1)"


def _spare_unit_axis(failure: ShapeCrash, op: Op) -> _Verdict | None:
    if op.kind not in (Kind.LOSS, Kind.CONCAT, Kind.STACK) or len(op.inputs) < 2:
        return None
    first, second = op.inputs[:2]
    classes = op.args.get("class_axis")
    if classes is not None and len(first.shape) == len(second.shape) > 1:
        longer, needed = (
            second,
            tuple(a.size for a in axes_of(first) if a != axes_of(first)[classes]),
        )
    else:
        longer, needed = (first, second.shape)
        if len(first.shape) < len(second.shape):
            longer, needed = second, first.shape
    for axis in axes_of(longer):
        without = tuple(other.size for other in axes_of(longer) if other != axis)
        if axis.size == 1 and without == needed:
            lineage = AxisHistory(axis)
            cause = place_of(lineage.layer.op) if lineage.layer else made_at(lineage.origin.value)
            return (
                longer,
                cause,
                needed,
                f"remove axis {axis.position}, or add it on the other side",
            )
    return None


def _one_label_each(failure: ShapeCrash, op: Op) -> _Verdict | None:
    """A loss that compares element with element was given one label for a row of scores."""
    if op.kind is not Kind.LOSS or op.args.get("class_axis") is not None or len(op.inputs) < 2:
        return None
    scores, labels = op.inputs[:2]
    if not labels.shape or labels.shape != scores.shape[:-1]:
        return None
    if not AxisHistory(Axis.at(scores, -1)).layer:
        return None
    # A library's model picks its loss by the labels' dtype.
    is_picked = op.call and not (op.site.direct or op.call.component.built.direct)
    cause = made_at(entry_of(labels, lambda one: one.dtype).value) if is_picked else failure.symptom
    fix = (
        "for classes, give int64 labels to a cross-entropy; otherwise give a target for each of "
        f"the {scores.shape[-1]} outputs, or build the model for one"
    )
    return labels, cause, scores.shape, fix


def _state_of_every_layer(failure: ShapeCrash, op: Op) -> _Verdict | None:
    """A recurrent layer's last state has its layers and directions in front of the batch."""
    for lineage, other in failure.sides:
        value, state = lineage.axis.value, lineage.origin
        maker = state.value.op
        if not (maker and maker.kind is Kind.RECURRENT and state.value is not maker.outputs[0]):
            continue
        if lineage.axis.position == 0 and value.shape[1:2] == (other.size,) and not lineage.steps:
            cause = place_of(lineage.links[-1].op) if lineage.links else failure.symptom
            fix = "take the last layer's state, as with [-1]; join [-2] and [-1] if bidirectional"
            return value, cause, value.shape[1:], fix
    return None


def _flat_index(failure: ShapeCrash, op: Op) -> _Verdict | None:
    index = op.args.get("index") if op.name in ("gather", "scatter") else None
    if not isinstance(index, Value) or len(index.shape) != len(op.inputs[0].shape) - 1:
        return None
    axis = op.args["axis"] % len(op.inputs[0].shape)
    needed = (*index.shape[:axis], 1, *index.shape[axis:])
    return index, failure.symptom, needed, f"add the axis to the index: unsqueeze({axis})"


def _misaligned(failure: ShapeCrash, op: Op) -> _Verdict | None:
    """Broadcasting lines axes up from the last, so a value for each sample needs more axes."""
    if op.kind is not Kind.ELEMENTWISE:
        return None
    for lineage, other in failure.sides:
        short, long = lineage.axis.value, other.axis.value
        if len(short.shape) >= len(long.shape) or is_held(long):
            continue
        needed = _spread(short.shape, long.shape)
        if needed and not (lineage.layer and other.layer):
            index = ", ".join("None" if size == 1 else ":" for size in needed)
            cause = failure.symptom if is_held(short) else shaped_at(short, failure.symptom)
            return (
                short,
                cause,
                needed,
                f"give it the shape {shape_text(needed)}, as with [{index}]",
            )
    return None


def _spread(short: Shape, long: Shape) -> Shape | None:
    """`short` with axes of size 1 put in so that it lines up with `long`."""
    batch = short[:1] if short[:1] == long[:1] else ()
    left = [size for size in short[len(batch) :] if size != 1]
    rest = [left.pop() if left[-1:] == [size] else 1 for size in reversed(long[len(batch) :])]
    return None if left else (*batch, *reversed(rest))
