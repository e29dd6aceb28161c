"""The batch was multiplied for some inputs and not for others."""

import ast
import re
from collections.abc import Iterable
from itertools import takewhile

from nnvet.analysis.axes import Relation
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.expansions import (
    Expansion,
    expansions_in,
    expansions_of,
    unexpanded_sources,
)
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import CREATING, AxisHistory, is_held
from nnvet.analysis.wording import listed
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Proposal
from nnvet.model.graph import Call, Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._repeating import repeated
from nnvet.rules.shapes.wrong_axis import check_halves
from nnvet.source.text import node_at, nodes_around


@on(Crash, grounds=Grounds.HISTORY)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    if not (failure.conflict or failure.about_shapes) or check_halves(crash, record):
        return None
    sides = sorted(failure.conflict or (), key=lambda one: one.size)
    small, large = sides or (None, None)
    passed = {link.op for link in small.steps} if small else set()
    given = [value for call in failure.calls for value in call.inputs.values()]
    found = list(expansions_in(large)) if large else []
    # Guidance may have doubled both sides, and something else only one.
    shared = {one.manner for one in expansions_in(small)} if small else set()
    found.sort(key=lambda one: one.manner in shared)
    if not any(lineage.layer for lineage in sides):
        found += expansions_of((*given, *failure.operands))
    for expansion in found:
        fits = not failure.conflict or failure.differs_by(expansion.after, expansion.before)
        if fits and expansion.op not in passed and (finding := _explain(failure, expansion, small)):
            return finding
    return _uneven_join(failure)


def _uneven_join(failure: ShapeCrash) -> Finding | None:
    """Of the halves for guidance, one was repeated for each sample and the other was not."""
    for lineage, other in failure.sides:
        join = lineage.changes[-1] if lineage.changes else None
        if join is None or join.how.relation is not Relation.JOINED:
            continue
        parts = [AxisHistory(part) for part in join.how.sources]
        longest = max(parts, key=lambda part: part.size)
        short = [part for part in parts if part.size != longest.size]
        expansion = next(expansions_in(longest), None)
        if not (short and expansion and longest.size * len(parts) == other.size):
            continue
        if all(part.size == expansion.before for part in short):
            *left, done = (_name_in_join(failure, join.op, part) for part in (*short, longest))
            cause = expansion.op.site.span
            return failure.finding(
                "partial-batch-expansion",
                f"the batch was {expansion.verb} for {done}, but not for {listed(left)}",
                cause,
                f"repeat {listed(left)} along the batch axis, as {done} is, before they are joined",
                [
                    (join.op.site.span, f"gives {lineage.size}, where {other.size} is needed"),
                    (cause, f"batch {expansion.before} -> {expansion.after}"),
                ],
                expansion.op,
                expanded=[done],
                left_behind=left,
                factor=expansion.after // expansion.before,
            )
    return None


def _name_in_join(failure: ShapeCrash, join: Op, part: AxisHistory) -> str:
    """The function that joined the parts may have returned, but its source still names them."""
    match node_at(join.site.spans[0]) if join.site.direct else None:
        case ast.Call(args=[ast.List(names) | ast.Tuple(names), *_]) if len(names) == len(
            join.inputs
        ):
            return ast.unparse(names[join.inputs.index(part.axis.value)])
    return failure.noun_along(part)


def _explain(
    failure: ShapeCrash, expansion: Expansion, small: AxisHistory | None
) -> Finding | None:
    boundary, variables = _boundary(failure, expansion)
    lagging = {axis.value for axis in small.axes} if small else set()
    expanded = {
        name: found
        for name, value in variables.items()
        for found in expansion.alike_in({value} - lagging)
    }
    behind = _left_behind(failure, expansion, boundary, small)
    if not behind or (expansion.is_fold and not _is_given_beside(boundary, failure)):
        return None
    # The first argument is the sample itself, of which the others are conditions.
    first = next(iter(variables), "") if boundary else ""
    kind = expansion.op.kind
    alike = (one for one in expanded.values() if kind in (one.op.kind, *CREATING))
    chief = min((expansion, *alike), key=lambda one: one.indirectness)
    if first in expanded and expanded[first].op.kind not in CREATING:
        chief = expanded[first]
    line = _line_of(chief, expanded.values())
    cause = boundary.site.span if boundary and _served(failure, boundary, chief) else line
    made = (a.value for one in failure.conflict or () if one is not small for a in one.axes)
    big = (value for value in made if value in failure.names)
    names = listed(expanded or [failure.name_of(next(big, chief.op.outputs[0]))])
    example = next((name for name in expanded if expanded[name] == chief), names)
    left = listed(behind, most=len(behind))
    has_grown = small and any(one.after == small.size for one in expansions_in(small))
    stays = small.size if small and has_grown else expansion.before
    have = "has" if len(behind) == 1 else "have"
    undoing = _other_fix(chief, small, boundary)
    return failure.finding(
        "partial-batch-expansion",
        f"the batch was {expansion.verb} for {names}, but not for {left}",
        cause,
        undoing or f"repeat {left} along the batch axis, as {example} is",
        [
            (boundary.site.span if boundary else None, f"{left} still {have} {stays}"),
            (line, f"batch {expansion.before} -> {expansion.after}"),
        ],
        chief.op,
        proposals=() if undoing else _repeats(failure, chief, line, boundary, lagging),
        expanded=list(expanded),
        left_behind=behind,
        factor=expansion.after // expansion.before,
    )


def _repeats(
    failure: ShapeCrash,
    chief: Expansion,
    line: Span | None,
    boundary: Call | None,
    lagging: set[Value],
) -> tuple[Proposal, ...]:
    site = boundary.site if boundary else failure.crash.site
    given = set(boundary.inputs.values() if boundary else failure.operands)
    grown = [one for one in given if one.shape[:1] == (chief.after,)]
    # Were all inputs plain copies, guidance would compare a prediction with itself.
    if chief.manner == (Kind.CONCAT, 2) and all(_is_plain_copy(one, chief) for one in grown):
        return ()
    behind = {
        name: value
        for name, value in failure.variables_at(site).items()
        if value in (given if boundary else lagging) and not is_held(value)
        if _has_old_batch(value, chief)
    }
    return tuple(repeated(site.span, behind, chief, line))


def _is_plain_copy(value: Value, chief: Expansion) -> bool:
    return any(not any(one.indirectness) for one in chief.alike_in([value]))


def _served(failure: ShapeCrash, boundary: Call, expansion: Expansion) -> bool:
    """Whether another line has since made the same call with success, so that this one is odd."""
    stack, depth = failure.crash.site.spans, len(boundary.site.frames)
    since = takewhile(lambda op: op.number > expansion.op.number, failure.latest_ops())
    others = {op.site.spans for op in since if op.outputs} - {stack}
    return len(stack) > depth > 0 and any(
        other[:-depth] == stack[:-depth]
        and other[len(other) - depth + 1 :] == stack[len(stack) - depth + 1 :]
        for other in others
    )


def _other_fix(chief: Expansion, small: AxisHistory | None, boundary: Call | None) -> str:
    """Where it is the expansion that has to be undone."""
    if any(
        earlier.op.site == chief.op.site for earlier in expansions_in(AxisHistory(chief.sources[0]))
    ):
        return "this line expands its own result again: move it out of the loop, or use a new name"
    if small and not boundary and not set(chief.sources).isdisjoint(small.axes):
        return f"split the model's output back into batches of {chief.before}, as with chunk"
    return ""


def _is_given_beside(boundary: Call | None, failure: ShapeCrash) -> bool:
    """Whether a model got both. At a loss, the fault is rather that the fold was never undone."""
    return boundary is not None and not (failure.op and failure.op.kind is Kind.LOSS)


def _boundary(failure: ShapeCrash, expansion: Expansion) -> tuple[Call | None, dict[str, Value]]:
    """The outermost call that was handed an expanded input, with its inputs.

    With no such call, the variables that the expansion itself made.
    """
    for call in failure.calls:
        made_inside = _is_within(expansion.op.site.spans, call.site.spans)
        if not made_inside and any(expansion.alike_in(call.inputs.values())):
            return call, call.inputs
    makers = {name: value for value, name in failure.names.items() if value.op}
    return None, {n: v for n, v in makers.items() if v.op in {e.op for e in expansions_of([v])}}


def _is_within(inner: tuple[Span, ...], outer: tuple[Span, ...]) -> bool:
    return inner[::-1][: len(outer)] == outer[::-1]


def _left_behind(
    failure: ShapeCrash, expansion: Expansion, boundary: Call | None, small: AxisHistory | None
) -> list[str]:
    """The names of the inputs that kept the old batch, if one of them reached the failure."""
    axes = small.axes if small else []
    on_lineage = [axis.value for axis in axes if axis.size == expansion.before]
    if on_lineage and small:
        on_lineage += [axis.value for axis in axes if axis.size == small.size]
    if boundary:
        candidates, consumed = boundary.inputs, set()
    else:
        function = expansion.op.site.span and expansion.op.site.span.function
        home = next((call for call in failure.calls if call.component.type == function), None)
        candidates = home.inputs if home else {}
        done = (expansion, *expansion.alike_in(failure.names))
        consumed = set(ancestors(*(source.value for one in done for source in one.sources)))
    callers = failure.names_around(boundary) if boundary else {}
    behind = {
        value: _with_callers_name(name, callers.get(value, ""))
        for name, value in candidates.items()
        if not is_held(value) and value not in consumed
        if value in on_lineage or _has_old_batch(value, expansion)
    }
    if not set(behind).isdisjoint(on_lineage or unexpanded_sources(*failure.operands)):
        return list(behind.values())
    if on_lineage and small and not small.held:
        known = (axis.value for axis in small.axes if axis.value in failure.names)
        named = next(known, None if behind else on_lineage[0])
        return [*([failure.name_of(named)] if named else []), *behind.values()]
    return []


def _with_callers_name(name: str, callers: str) -> str:
    """A parameter's name, and the caller's for the same tensor if that is another."""
    words, others = (re.findall(r"[^\W\d]\w*", one) for one in (name, callers))
    return f"{name} ({callers})" if others and others[-1] not in words[-1:] else name


def _has_old_batch(value: Value, expansion: Expansion) -> bool:
    if expansion.after in value.shape[:1]:
        return False
    if expansion.before in value.shape[:1]:
        return True
    # A recurrent state, or a sequence-first tensor.
    return len(value.shape) == 3 and value.shape[1] == expansion.before > 1


def _line_of(chief: Expansion, everyone: Iterable[Expansion]) -> Span | None:
    """The line of `chief`, or its caller's if it is a helper that expands one tensor at a time."""
    stacks, spans = {one.op.site.spans for one in (chief, *everyone)}, chief.op.site.spans
    for depth, span in enumerate(spans):
        if len({stack[: depth + 1] for stack in stacks}) > 1:
            return span
    is_helper = len(spans) > 1 and _only_expands(spans[0])
    return spans[1] if is_helper else chief.op.site.span


def _only_expands(span: Span) -> bool:
    """Whether the function around `span` does nothing but return what is made there."""
    for node in nodes_around(span)[1:]:
        match node:
            case ast.Lambda():
                return True
            case ast.FunctionDef(body=[ast.Return()] | [ast.Expr(ast.Constant()), ast.Return()]):
                return True
            case ast.Return() | ast.IfExp():
                continue
        break
    return False
