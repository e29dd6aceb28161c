"""An op worked along the wrong axis: it dropped, or joined, the one that is needed later."""

from nnvet.analysis.axes import Axis, Relation, axes_of, onward
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory, Link, is_held
from nnvet.analysis.shapes.places import built_at
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import renamed

_DROPPING = (Kind.REDUCE, Kind.INDEX, Kind.SPLIT)


@on(Crash, grounds=Grounds.LAYOUT)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    for lineage, other in failure.sides:
        for link in lineage.links:
            if finding := _split_finding(failure, link, other):
                return finding
            if link.how.relation is not Relation.KEPT or is_held(link.axis.value):
                break
            if link.op.kind in _DROPPING and (gone := _dropped(link, lineage, other)):
                return _dropped_finding(failure, link, gone, other)
            if link.op.kind is Kind.CONCAT and _sum_of(link) == other.size:
                if _others_follow(failure, link.op):
                    break
                return _joined_finding(failure, link.op, link.axis.position)
    op = crash.op
    if op and op.kind is Kind.STACK and op.site.direct and (finding := _stacked(failure, op)):
        return finding
    if op and op.kind is Kind.CONCAT and failure.conflict and _joins_features(op, failure.conflict):
        return _joined_finding(failure, op, failure.conflict[0].axis.position)
    return None


@on(Crash, grounds=Grounds.HISTORY)
def check_halves(crash: Crash, record: Record) -> Finding | None:
    """The halves for guidance were joined, so nothing was left behind, but not along the batch."""
    failure = ShapeCrash(crash, record)
    for lineage, other in failure.sides:
        for link in lineage.links:
            is_join = link.op.kind is Kind.CONCAT and link.how.relation is Relation.KEPT
            if is_join and _sum_of(link) == other.size and _are_versions(link.op):
                return _joined_finding(failure, link.op, link.axis.position)
    return None


def _stacked(failure: ShapeCrash, op: Op) -> Finding | None:
    """Parts from different lines differ only along the axis that they are to be put together on."""
    shapes, axis = {value.shape for value in op.inputs}, op.args.get("axis", 0)
    if len(set(map(len, shapes))) > 1 or len({value.site for value in op.inputs}) < 2:
        return None
    differing = [n for n, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1]
    if differing != [axis % (len(op.inputs[0].shape) or 1)]:
        return None
    why = f"the parts differ only along axis {axis}"
    return failure.finding(
        "wrong-axis",
        f"stack makes a new axis and needs parts of one shape, but {why}",
        op.site.span,
        "concatenate them, which lengthens that axis",
        start=op,
        proposals=(*renamed(op.site.span, "cat", why), *renamed(op.site.span, "concatenate", why)),
    )


def _are_versions(concat: Op) -> bool:
    """Whether the parts are one input twice, or with its blank, or two texts from one encoder."""
    if len(concat.inputs) != 2 or concat.inputs[0].shape != concat.inputs[1].shape:
        return False
    first, second = concat.inputs
    blanks = (part.op for part in concat.inputs if part.op and part.op.kind is Kind.LIKE)
    if first is second or any(op.inputs[0] in concat.inputs for op in blanks):
        return concat.site.direct and len(first.shape) < 4  # images gain blank channels by design
    if first.op and second.op and first.op.inputs == second.op.inputs:
        return False  # two functions of one array, such as its sine and its cosine
    joined = AxisHistory(Axis.at(first, concat.args["axis"]))
    encoders = {AxisHistory(Axis.at(part, -1)).held for part in concat.inputs}
    return (
        len(first.shape) == 3 and not joined.layer and len(encoders) == 1 and None not in encoders
    )


def _split_finding(failure: ShapeCrash, link: Link, other: AxisHistory) -> Finding | None:
    """A split cut an axis that was right, and left one that is too long by as much."""
    op, cut = link.op, link.source
    if (
        op.kind is not Kind.SPLIT
        or not op.site.direct
        or not link.axis.size < cut.size == other.size
    ):
        return None
    have, needed = link.axis.value.shape, other.axis.value.shape
    pairs = enumerate(zip(have, needed, strict=False))
    position = next((n for n, sizes in pairs if sizes[0] == sizes[1] * len(op.outputs)), None)
    if position is None or len(have) != len(needed):
        return None
    return failure.finding(
        "wrong-axis",
        f"{shape_text(cut.value.shape)} is split along axis {cut.position}, which gives "
        f"{shape_text(have)} where {shape_text(needed)} is needed",
        op.site.span,
        f"split along axis {position}",
        start=op,
    )


def _dropped(link: Link, lineage: AxisHistory, other: AxisHistory) -> Axis | None:
    for axis in axes_of(link.source.value):
        if axis.size == other.size != 1 and not onward(axis, link.op):
            # A layer that is given another layer's features was given the right axis.
            coincidence = is_held(other.axis.value) and (lineage.layer or axis.position == 0)
            return None if coincidence else axis
    return None


def _sum_of(link: Link) -> int | None:
    sources = link.how.sources
    return sum(source.size for source in sources) if len(sources) > 1 else None


def _others_follow(failure: ShapeCrash, concat: Op) -> bool:
    """Whether other inputs have the joined size too, so that the join was meant."""
    axis, joined = concat.args.get("axis", 0), concat.outputs[0]
    given = {value for call in failure.calls for value in call.inputs.values()}
    alike = (v for v in given if v.shape[:1] == joined.shape[:1] and not is_held(v))
    return axis == 0 and any(joined not in ancestors(value) for value in alike)


def _joins_features(op: Op, conflict: tuple[AxisHistory, AxisHistory]) -> bool:
    """Whether the failed concatenation is along the batch, of parts that differ in features."""
    first, second = (lineage.axis.value.shape for lineage in conflict)
    differing = [
        n for n, sizes in enumerate(zip(first, second, strict=True)) if len(set(sizes)) > 1
    ]
    are_features = any(lineage.layer for lineage in conflict) or len(first) == 2
    return op.args.get("axis") == 0 and len(differing) == 1 and are_features


def _dropped_finding(failure: ShapeCrash, link: Link, gone: Axis, other: AxisHistory) -> Finding:
    op, kept = link.op, link.source
    change = f"{shape_text(gone.value.shape)} -> {shape_text(link.axis.value.shape)}"
    message = (
        f"{op.name} took away axis {gone.position} (size {gone.size}) and left axis "
        f"{kept.position} (size {kept.size}), where {failure.refuser} needs {other.size}"
    )
    fix = f"work along axis {kept.position}, not axis {gone.position}"
    if op.kind is Kind.REDUCE and other.axis.value.shape == gone.value.shape:
        fix = "keep the reduced axis (keepdim=True or keepdims=True), so that the result lines up"
    layer = AxisHistory(gone).layer
    if op.kind is Kind.INDEX and gone.position == 0 and not layer:
        fix = f"index axis {kept.position}, as in [:, -1]: axis 0 is the batch here"
    return failure.finding("wrong-axis", message, built_at(op), fix, [(built_at(op), change)], op)


def _joined_finding(failure: ShapeCrash, op: Op, position: int) -> Finding:
    parts = " and ".join(shape_text(value.shape) for value in op.inputs[:2])
    return failure.finding(
        "wrong-axis",
        f"{parts} are joined along axis {op.args.get('axis')}, but fit along axis {position}",
        built_at(op),
        f"concatenate along axis {position}",
        start=op,
    )
