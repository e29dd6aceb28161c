"""(N, 1) met (N,) on the way to a loss, which so compares every sample with every other."""

from itertools import islice

from nnvet.analysis.axes import upstream
from nnvet.analysis.lineage import ancestors, depends_on_parameters
from nnvet.analysis.shapes.history import AxisHistory
from nnvet.analysis.shapes.pairs import POINTWISE, VIEWS, Outer, Tail
from nnvet.analysis.shapes.places import made_at, same_line
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Backward, Measured
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.numerics.operands import written
from nnvet.rules.registry import on
from nnvet.rules.shapes._remedies import Proposals, with_shape
from nnvet.source.text import arguments_at, span_of

MOST_AXES = 2000
_PICKING = (Kind.INDEX, Kind.GATHER)
_ORDERINGS = ("lt", "le", "gt", "ge")
_COMPARISONS = ("eq", "ne", *_ORDERINGS)


class _Intended(set[Span | None]):
    """The expressions that were seen to pair samples on purpose."""


@on(Backward)
def check_loss(event: Backward, record: Record) -> Finding | None:
    outer = next(iter(_mistakes(Tail(event.loss), record)), None)
    return _finding(outer, event.loss, Severity.ERROR) if outer else None


@on(Measured)
def check_metric(event: Measured, record: Record) -> Finding | None:
    # A loss that is being trained on is judged whole, when it is differentiated.
    if event.value.tracks_gradient:
        return None
    tail = Tail(event.value)
    outer = next((one for one in _mistakes(tail, record) if _is_plain_metric(one, tail)), None)
    return _finding(outer, event.value, Severity.WARNING) if outer else None


def _mistakes(tail: Tail, record: Record) -> list[Outer]:
    intended = record.state(_Intended)
    suspects = [
        outer
        for outer in tail.outers
        if outer.op.site.span not in intended and not _is_deliberate(outer, tail)
    ]
    ops = {outer.op for outer in suspects}
    mistakes = [outer for outer in suspects if tail.is_only_averaged(outer, ops)]
    intended.update(one.op.site.span for one in tail.outers if _pairs_itself(one))
    return mistakes


def _is_plain_metric(outer: Outer, tail: Tail) -> bool:
    """A scalar may be just one term of a pairwise statistic, so it takes more to be sure."""
    if outer.op.kind is Kind.LOSS:
        return True
    is_error = tail.collapses(outer.op) or outer.op.name in ("eq", "ne")
    return is_error and _learned(outer) == 1 and _are_same_samples(outer) and not _was_set_up(outer)


def _is_deliberate(outer: Outer, tail: Tail) -> bool:
    op, lineages = outer.op, [AxisHistory(axis) for axis in outer.samples]
    if op.name == "add" and not _learned(outer) and _is_a_target(outer, tail):
        return False
    if any(one.held for one in lineages) or _is_grid(lineages[0]) != _is_grid(lineages[1]):
        return True  # one of the axes is not a batch, and is as long by chance
    if op.kind is Kind.LOSS:
        return False
    if _is_among_pairs(outer, tail) or _is_one_scorer(outer):
        return True
    if len(outer.column.shape) == len(outer.row.shape) and any(map(_was_turned, lineages)):
        return True
    if _learned(outer) and tail.collapses(op):
        return False
    if _was_set_up(outer):
        return True
    if not _learned(outer):
        return op.name in _ORDERINGS or (op.name in _COMPARISONS and _are_same_samples(outer))
    # Scores of two sets, as in a ranking loss, unless their sum is then compared with a target.
    both_trained = outer.column.tracks_gradient and outer.row.tracks_gradient
    fitted = op.name == "add" and any(_meets_target(later) for later in tail.later(outer))
    return both_trained and op.name in ("add", "sub") and not fitted


def _learned(outer: Outer) -> int:
    return sum(map(depends_on_parameters, (outer.column, outer.row)))


def _is_a_target(outer: Outer, tail: Tail) -> bool:
    """Whether one prediction a sample is fitted to the pairs, as when flat noise met a column."""
    errors = (
        op
        for op in tail.later(outer)
        if op.kind is Kind.LOSS or (op.name == "sub" and tail.collapses(op))
    )
    fitted = (value for op in errors for value in op.inputs if value.tracks_gradient)
    return any(value.shape == outer.column.shape for value in fitted)


def _meets_target(op: Op) -> bool:
    is_data = any(value.shape and not value.tracks_gradient for value in op.inputs)
    return is_data and (op.kind is Kind.LOSS or op.name in ("sub", "mul"))


def _is_grid(lineage: AxisHistory) -> bool:
    op = lineage.origin.value.op
    picked = any(len(link.op.inputs) > 1 for link in lineage.links if link.op.kind in _PICKING)
    return bool(op and op.name in ("arange", "linspace", "logspace")) and not picked


def _base(value: Value) -> Value:
    """The value that `value` is merely another view of."""
    while (op := value.op) and op.kind in VIEWS and len(op.inputs) == 1:
        if _count(op.inputs[0]) != _count(value):
            break
        value = op.inputs[0]
    return value


def _count(value: Value) -> list[int]:
    return sorted(size for size in value.shape if size != 1)


def _pairs_itself(outer: Outer) -> bool:
    return _base(outer.column) is _base(outer.row)


def _is_among_pairs(outer: Outer, tail: Tail) -> bool:
    """Whether the loss also pairs one side with itself, or also meets the two one to one."""
    sides = {_base(outer.column), _base(outer.row)}
    if any(_pairs_itself(other) and _base(other.row) in sides for other in tail.outers):
        return True
    alike = (op for op in tail.ops if op.name == outer.op.name and len(op.inputs) == 2)
    one_to_one = (op for op in alike if op.inputs[0].shape == op.inputs[1].shape)
    return any(set(map(_base, op.inputs)) == sides for op in one_to_one)


def _is_one_scorer(outer: Outer) -> bool:
    """Whether both sides come straight from one layer, as positives and negatives do."""
    first, second = (_scorer(value) for value in (outer.column, outer.row))
    return first is not None and first is second and outer.op.name in ("add", "sub", *_COMPARISONS)


def _scorer(value: Value) -> Value | None:
    while op := value.op:
        if op.kind is Kind.LINEAR:
            weight: Value | None = op.args.get("weight")
            return weight if value.shape[-1:] == (1,) else None
        sources = [one for one in op.inputs if one.shape and one.is_float]
        if op.kind not in (*VIEWS, Kind.ELEMENTWISE) or len(sources) != 1:
            break
        value = sources[0]
    return None


def _are_same_samples(outer: Outer) -> bool:
    """Whether both axes go back to one array, or to one loader."""
    first, second = (
        {one.value.site if one.value.role is Role.BATCH else one for one in axes}
        for axes in (islice(upstream(axis), MOST_AXES) for axis in outer.samples)
    )
    return not first.isdisjoint(second) or any(map(_is_hidden, (outer.column, outer.row)))


def _is_hidden(value: Value) -> bool:
    return any(one.op and one.op.kind is Kind.OPAQUE for one in islice(ancestors(value), 20))


def _was_turned(lineage: AxisHistory) -> bool:
    """Whether a view gave the samples an axis of size 1 in front, or moved them behind one."""
    return any(
        link.op.kind in VIEWS and link.axis.position > link.source.position
        for link in lineage.links
    ) or (lineage.origin.position > 0 and len(lineage.axis.value.shape) > 2)


def _was_set_up(outer: Outer) -> bool:
    """Whether the unit axis was put in by hand just for this op."""
    span, links = outer.op.site.span, AxisHistory(outer.unit).links
    maker = (links[-1].source if links else outer.unit).value.op
    if maker is None or maker.kind not in (Kind.RESHAPE, Kind.INDEX) or not span:
        return False
    if not all(link.op.kind in POINTWISE for link in links):
        return False
    here = maker.site.span and maker.site.span.function == span.function
    # Beside a model's output, a target that was made a column earlier is the usual mistake.
    is_target = _learned(outer) == 1 and not depends_on_parameters(outer.column)
    return same_line(maker.site.span, span) or (bool(here) and not is_target)


def _finding(outer: Outer, loss: Value, severity: Severity) -> Finding:
    op, result = outer.op, shape_text(outer.shape)
    column, row = shape_text(outer.column.shape), shape_text(outer.row.shape)
    labels = {made_at(value): shape_text(value.shape) for value in (outer.column, outer.row)}
    labels[op.site.span] = f"{column} against {row} gives {result}"
    what = "loss" if severity is Severity.ERROR else "result"
    fix = f"squeeze(1) on {column}, or [:, None] on {row}"
    if len(outer.column.shape) != len(outer.row.shape) + 1 or outer.unit.position != 1:
        fix = f"reshape {column} to {row}, or the other way round"
    return Finding(
        "silent-broadcast",
        severity,
        f"{column} and {row} broadcast to {result}, "
        f"so the {what} pairs every sample with every other",
        op.site.span,
        made_at(loss),
        f"give both the same shape: {fix}",
        evidence={"shapes": [outer.column.shape, outer.row.shape]},
        labels=tuple(Label(span, text) for span, text in labels.items() if span),
        notes=(
            f"axis {outer.unit.position} of {column}: {', '.join(AxisHistory(outer.unit).story())}",
        ),
        explains=("mixed-batch",),
        trail=(op, loss.op) if loss.op else None,
        proposals=_evened(op, outer.column, outer.row) + _evened(op, outer.row, outer.column),
    )


def _evened(op: Op, value: Value, other: Value) -> Proposals:
    """Which of the two is to change depends on what the result meets, so a trial decides."""
    span = written(op, value)
    if span is None and op.kind is Kind.LOSS and op.site.span:
        given = arguments_at(op.site.span)[:2]  # a loss that is a layer, or wraps the op
        place = op.inputs.index(value)
        is_plain = len(given) == len(op.inputs) == 2
        span = span_of(given[place], op.site.span) if is_plain else None
    return with_shape(span, value.shape, other.shape)
