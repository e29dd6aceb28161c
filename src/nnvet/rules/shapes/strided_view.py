"""A view was asked of a tensor whose elements no longer lie in order."""

from nnvet.analysis.axes import reshape_groups
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.places import is_users_op
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import renamed, wrapped

_REORDERING = (Kind.TRANSPOSE, Kind.INDEX, Kind.SPLIT, Kind.EXPAND)
_KEEPING_ORDER = (Kind.ELEMENTWISE, Kind.CAST, Kind.DROPOUT, Kind.RESHAPE)


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    return None if _cuts_across(crash.op) else _strided(crash, record)


@on(Crash, grounds=Grounds.SYMPTOM)
def check_regrouping(crash: Crash, record: Record) -> Finding | None:
    """A view that cuts across axes was more likely given a wrong shape than a wrong layout."""
    return _strided(crash, record) if _cuts_across(crash.op) else None


def _cuts_across(op: Op | None) -> bool:
    if not (op and op.inputs and op.kind is Kind.RESHAPE and op.args.get("shape")):
        return False
    groups = reshape_groups(op.inputs[0].shape, tuple(op.args["shape"]))
    return any(len(old) > 1 and len(new) > 1 for old, new in groups)


def _strided(crash: Crash, record: Record) -> Finding | None:
    failure, op = ShapeCrash(crash, record), crash.op
    if not op or op.kind is not Kind.RESHAPE or "size and stride" not in failure.text:
        return None
    sources = ancestors(op.inputs[0], through=lambda v: bool(v.op and v.op.kind in _KEEPING_ORDER))
    step = next((v.op for v in sources if v.op and v.op.kind in _REORDERING), None)
    reordered = step.site.span if step and is_users_op(step) else None
    is_own = is_users_op(op)
    return failure.finding(
        "strided-view",
        f"{shape_text(op.inputs[0].shape)} cannot be viewed in this shape, since its elements "
        f"are not in order in memory{f' after {step.name}' if step else ''}",
        failure.symptom if is_own else reordered,
        "use reshape in place of view" if is_own else "call contiguous() on it first",
        [(reordered, "changes the strides, and moves no element")],
        step,
        proposals=renamed(failure.symptom, "reshape", "it copies where it must")
        if is_own
        else wrapped(reordered, "it puts the elements in order", "{}.contiguous()"),
    )
