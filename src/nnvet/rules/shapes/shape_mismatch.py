"""The last resort: show where both sizes came from, and where they parted if they once agreed."""

import ast
import re
from dataclasses import replace

from nnvet.analysis.axes import Axis, Relation, axes_of, descent, upstream
from nnvet.analysis.lineage import ancestors, ops_behind
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory, is_held, stop_past_end
from nnvet.analysis.shapes.messages import ranks_named_in, sizes_named_in
from nnvet.analysis.shapes.places import (
    is_in_constructor,
    made_at,
    place_of,
    same_line,
)
from nnvet.analysis.shapes.variables import attributes_read
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.source.text import nodes_around

MOST_LINEAGES = 8
_GIVING_TUPLES = ("shape", "size", "split", "chunk", "unbind")
_AGREEMENT = re.compile(r"\b(same|equal)\b|match|compatible|divisible|broadcast|too many indices")


@on(Crash, grounds=Grounds.SYMPTOM)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    if not failure.conflict:
        in_layer = crash.call and crash.frames and not crash.frames[0].component.is_users
        is_refused = (crash.op or in_layer) and _is_refusal(failure)
        return _every_axis(failure) if is_refused or _is_about_sizes(failure) else None
    first, second = failure.conflict
    message = _disagreement(failure, first, second)
    partings = filter(None, (_parting(one, other) for one, other in failure.sides))
    parting = max(partings, key=lambda found: found[0].number, default=None) or _fork(first, second)
    if parting is None:
        is_stack = crash.op.kind is Kind.STACK if crash.op else "stack" in failure.text
        if is_stack and (ragged := _ragged(failure, first, second)):
            return ragged
        if blamed := _not_restored(failure, message) or _bias(failure, message):
            return blamed
        fix = "the two sizes never agreed: change one of them at the line where it starts"
        return failure.finding("shape-mismatch", message, None, fix)
    op, before, after = parting
    cause = place_of(op)
    unchanged = min(failure.conflict, key=lambda one: op in ops_behind(one.axis.value))
    return failure.finding(
        "shape-mismatch",
        f"{message}; they parted where {op.name} took {before} to {after}",
        cause,
        f"change {failure.noun_along(unchanged)} to match, or keep the size at {before} here",
        [(cause, f"{before} -> {after}")],
        op,
    )


def described(failure: ShapeCrash) -> Finding:
    """What was refused, with no word on whose fault that is."""
    if not failure.conflict:
        return replace(_every_axis(failure), fix="")
    return failure.finding("shape-mismatch", _disagreement(failure, *failure.conflict), None, "")


def _disagreement(failure: ShapeCrash, first: AxisHistory, second: AxisHistory) -> str:
    return f"{failure.refuser} needs two sizes to agree, but has {first.size} and {second.size}"


def _ragged(failure: ShapeCrash, first: AxisHistory, second: AxisHistory) -> Finding | None:
    """One line made both sizes, as when the samples of a batch differ in length."""
    cause, twin = (made_at(_setter(lineage)) for lineage in (first, second))
    if not same_line(cause, twin):
        return None
    return failure.finding(
        "shape-mismatch",
        f"the parts of a stack must have one shape, but have {first.size} and {second.size} "
        f"on axis {first.axis.position}",
        cause,
        "pad, crop or resize them to one size, here or in the loader's collate_fn",
        [(cause, f"gives {first.size} for one, {second.size} for another")],
    )


def _not_restored(failure: ShapeCrash, message: str) -> Finding | None:
    """One side was computed from the other, by an op whose rule for sizes is not known."""
    for result, source in failure.sides:
        op = result.origin.value.op
        if op is None or op.kind is not Kind.OTHER or not op.site.direct or result.steps:
            continue
        if source.axis.value in ancestors(*op.inputs):
            fix = f"tell {op.name} to give {source.size}, or pad or crop to that"
            labels = [(op.site.span, f"gives {result.size}")]
            return failure.finding("shape-mismatch", message, op.site.span, fix, labels, op)
    return None


def _bias(failure: ShapeCrash, message: str) -> Finding | None:
    """A vector of constants is made to go with a matrix, and not the matrix for it."""
    for vector, product in failure.sides:
        made = vector.origin.value
        is_constant = made.op and made.op.name in ("zeros", "ones", "full") and len(made.shape) == 1
        is_product = any(link.op.kind is Kind.MATMUL for link in product.links[:1])
        if is_constant and is_product and not vector.changes:
            fix = f"make it with {product.size}, the size that the matrix product gives"
            labels = [(made_at(made), f"made with {vector.size}")]
            return failure.finding("shape-mismatch", message, made_at(made), fix, labels, made.op)
    return None


def _setter(lineage: AxisHistory) -> Value:
    return (lineage.changes[-1].axis if lineage.changes else lineage.origin).value


def _parting(lineage: AxisHistory, other: AxisHistory) -> tuple[Op, int, int] | None:
    """The step, on this side only, without which the sizes would agree."""
    theirs = set(upstream(other.axis))
    for axis in upstream(lineage.axis):
        how, op = descent(axis), axis.value.op
        if op and axis not in theirs and how.relation is not Relation.KEPT:
            for source in how.sources:
                if _would_agree(source, axis, lineage.size, other.size):
                    return op, source.size, axis.size
    return None


def _fork(first: AxisHistory, second: AxisHistory) -> tuple[Op, int, int] | None:
    """The first change of size, on either side, since the two were one axis."""
    shared = set(first.axes) & set(second.axes)
    own = [link for link in (*first.changes, *second.changes) if link.axis not in shared]
    # A slice that ran into the end of the data gave less than its twin.
    ranked = sorted(own, key=lambda link: (not stop_past_end(link), link.op.number))
    link = ranked[0] if shared and ranked else None
    return (link.op, link.source.size, link.axis.size) if link else None


def _would_agree(source: Axis, axis: Axis, size: int, other: int) -> bool:
    parts = len(descent(axis).sources) if descent(axis).relation is Relation.JOINED else 1
    return other in (source.size, source.size * parts) or source.size * size == other * axis.size


def _is_refusal(failure: ShapeCrash) -> bool:
    """Whether the error complains of these very shapes, and does not just speak of a size."""
    if not failure.about_shapes or _one_index_too_far(failure):
        return False
    if ranks_named_in(failure.text) or _AGREEMENT.search(failure.text):
        return True
    named = set(sizes_named_in(failure.text))
    if failure.guard is None:
        return bool(named or (failure.op and re.search(r"\b\dD\b", failure.text)))
    return any(size in named for value in failure.operands for size in value.shape if size != 1)


def _is_about_sizes(failure: ShapeCrash) -> bool:
    """Whether Python itself failed on a shape, or a layer on the sizes that it was built with."""
    site = failure.crash.site
    if failure.op or site.span is None:
        return False
    if failure.guard:
        return is_in_constructor(site) and "divisible" in failure.text
    statement = next((n for n in nodes_around(site.span) if isinstance(n, ast.stmt)), None)
    read = attributes_read(getattr(statement, "value", None), site.spans)
    is_short = re.search("tuple index out of range|values to unpack", failure.text)
    return bool(site.direct and is_short) and any(one.attr in _GIVING_TUPLES for one in read)


def _one_index_too_far(failure: ShapeCrash) -> bool:
    """A counter that ran on, as that of a solver which is used twice."""
    op = failure.op
    is_single = op and op.kind is Kind.INDEX and not any(value.shape for value in op.inputs[1:])
    return bool(is_single and re.match(r"index -?\d+ is out of", failure.text))


def _every_axis(failure: ShapeCrash) -> Finding:
    axes = [axis for value in failure.operands if not is_held(value) for axis in axes_of(value)]
    what = "input" if failure.operands else "sizes"
    return failure.finding(
        "shape-mismatch",
        f"{failure.refuser} refused its {what}: {failure.text.splitlines()[0]}",
        None,
        "find the axis below that is not as you meant it, and change it where it starts",
        lineages=map(AxisHistory, axes[:MOST_LINEAGES]),
    )
