"""The body of a compiled loop returns a carry of another shape or dtype than it was given."""

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.places import made_at, place_of
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on

_LOOPS = ("scan", "while_loop", "fori_loop")


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    op = crash.op
    if op is None or op.name not in _LOOPS or op.kind is not Kind.STACK:
        return None
    start, end = op.inputs
    if start.shape == end.shape:
        before, after, what = start.dtype, end.dtype, "dtype"
    else:
        before, after, what = shape_text(start.shape), shape_text(end.shape), "shape"
    change = _change(start, end)
    changed = place_of(change) if change else None
    is_blank = start.op is None or start.op.kind in (Kind.CREATE, Kind.LIKE, Kind.IMPORT)
    # Broadcasting and promotion only bring a blank start up to what the data needs.
    is_filled = change is None or change.kind is Kind.ELEMENTWISE
    if change is None or (is_filled and is_blank):
        cause, fix = made_at(start), f"start the carry with the {what} {after}"
    elif change.kind is Kind.CONCAT:
        cause = place_of(change)
        fix = "a carry cannot grow: make it full size at the start, and fill it with .at[i].set"
    else:
        cause, fix = place_of(change), f"keep the {what} {before} here"
    return ShapeCrash(crash, record).finding(
        "loop-carry",
        f"the carry of {op.name} starts as {before}, but the body returns {after}",
        cause,
        fix,
        [(made_at(start), f"starts as {before}"), (changed, f"gives {after}")],
        change,
        lineages=(),
    )


def _change(start: Value, end: Value) -> Op | None:
    """The op at which the carry took the form of `end`. None if `end` is not made from it."""
    behind = sorted(ancestors(end), key=lambda value: value.op.number if value.op else 0)
    carried, change = {start}, None
    for value in behind:
        sources = carried.intersection(value.op.inputs) if value.op else set()
        if sources:
            carried.add(value)
            if _is_like(value, end) and not any(_is_like(one, end) for one in sources):
                change = value.op
    return change


def _is_like(one: Value, other: Value) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)
