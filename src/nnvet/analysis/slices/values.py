"""Adds the lines that plain values came through: sizes, shapes, settings, and names for arrays."""

import ast
import math
from itertools import pairwise

from nnvet.analysis.decisions import Search, Source, operands_of
from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.lines import Line, Place, Slice
from nnvet.model.location import Span
from nnvet.source.text import node_at, nodes_around, where

_ODDITIES = (Clue.BATCH, Clue.STRANGE, Clue.REGROUPS)
MOST_STARTS = 25  # lines whose arguments are followed; those further down are rarely the cause


def follow_values(found: Slice) -> None:
    failure = found.failure
    ops = [*found.ops, *filter(None, [failure.op])]
    calls = [*enclosing_calls(failure.crash.call), *(op.call for op in ops if op.call)]
    callees = {caller: inside for spans in found.stacks for inside, caller in pairwise(spans)}
    made = {spans[0] for spans in found.stacks if spans}
    search = Search((call.component for call in calls), made, callees)
    built = {(span.file, span.line) for call in calls for span in call.component.built.spans}
    ran = {*found.ran, *built, *found.lines}
    with_ops = set(found.lines)
    starts = sorted(
        (line for line in found.lines.values() if line.sites), key=_promise, reverse=True
    )
    for start in starts[:MOST_STARTS]:
        if Clue.SIZE in start.clues or Clue.SETTING in start.clues:
            start.note(Clue.MEASURES_TOO, amount=_picks_axis(start.statement))
        for site in {one.span: one for one in start.sites}.values():
            node = _read_at(site.spans[0], start, failure)
            sources = search.behind(node, site.spans)
            # One to a statement and kind: the first, which is the whole of its expression.
            firsts = {(one.span.file, one.span.line, one.kind): one for one in [*sources][::-1]}
            for source in reversed(firsts.values()):
                place = found.place_of(source.span)
                if source.hops and found.lines.get(place) is not start:
                    line = found.at(source.span)
                    _note(line, source, start, place in with_ops)
                    if _is_in_idle_arm(source.span, ran):
                        line.note(Clue.IDLE)


def _promise(line: Line) -> float:
    """How likely it is that the arguments on this line matter, from 0 to 1."""
    clues = line.clues
    if any(clue in clues for clue in (Clue.FAILS, Clue.SETS, Clue.SETTING, Clue.SIZE, *_ODDITIES)):
        return 1
    is_shaped = any(clue in clues for clue in (Clue.SHAPES, Clue.CREATES, Clue.BUILDS))
    nearness = max(clues.get(clue, 0) for clue in (Clue.NEAR, Clue.CALLS, Clue.CALLED_NEAR))
    return math.sqrt(nearness) * (0.8 if is_shaped else 0.4)


def _read_at(span: Span, line: Line, failure: ShapeCrash) -> list[ast.expr]:
    node = node_at(span)
    if (
        Clue.FAILS in line.clues
        and failure.guard
        and failure.guard.test
        and failure.guard.span.file == span.file
    ):
        return [failure.guard.test]
    if isinstance(line.statement, ast.Assign) and (
        Clue.RAISES in line.clues or not isinstance(node, ast.expr)
    ):
        return [line.statement.value]
    if isinstance(node, ast.expr):
        return list(operands_of(node))
    return (
        [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)] if node else []
    )


def _note(line: Line, source: Source, start: Line, has_ops: bool) -> None:
    near = _promise(start)
    if has_ops:
        if Clue.FAILS in start.clues:
            line.note(Clue.NAMED, amount=near / source.hops)
        return
    what = str(source) if source.kind in ("flag", "config") else "its value"
    use = f"{what} is used at {where(start.span)}"
    reason = line.reasons.get(Clue.PLAIN, use)
    line.note(Clue.PASSES, reason)
    line.note(Clue.PLAIN, reason)
    line.note(Clue.FEEDS, reason, near)
    line.note(Clue.FEEDS_AT_ONCE, amount=near / source.hops)
    line.note(Clue.FEEDS_FAILURE, amount=(Clue.FAILS in start.clues) / source.hops)
    line.note(Clue.FEEDS_ORDER, f"{use}, in the wrong order", start.is_misordered / source.hops)
    value = getattr(line.statement, "value", None)
    line.note(Clue.MEASURES, amount=near * _measures(value))
    line.note(Clue.PICKS_AXIS, amount=near * _picks_axis(value))
    kept_as = [getattr(one, "attr", "") for one in getattr(line.statement, "targets", ())]
    is_choice = isinstance(value, ast.Name) and value.id not in kept_as
    line.note(Clue.RENAMES, amount=is_choice * near / source.hops)
    goes_wrong = start.is_misordered or any(one in start.clues for one in (Clue.FAILS, *_ODDITIES))
    is_shape = isinstance(getattr(value, "right", value), ast.Tuple) and source.hops == 1
    line.note(Clue.WRITES_SHAPE, amount=goes_wrong and is_shape)
    line.sides |= start.sides
    if len(line.sides) > 1:
        line.note(Clue.FEEDS_BOTH)
    for clue in _ODDITIES:
        if clue in start.clues:
            line.note(Clue.FEEDS_ODD, f"{use}: {start.reasons[clue]}", 1 / source.hops**0.5)
            line.feeds.add(start)
    if len(line.feeds) > 1 and source.hops < 3:
        line.reasons[Clue.FEEDS] = f"{len(line.feeds)} lines that use its value go wrong alike"
        for one in line.feeds:
            one.note(Clue.SHARED)


def _measures(node: ast.AST | None) -> bool:
    parts = ast.walk(node) if node else ()
    return any(isinstance(one, ast.Attribute) and one.attr in ("shape", "size") for one in parts)


def _picks_axis(node: ast.AST | None) -> bool:
    for part in ast.walk(node) if node else ():
        match part:
            case ast.Subscript(ast.Attribute(attr="shape")) | ast.Call(
                ast.Attribute(attr="size"), [_]
            ):
                return True
    return False


def _is_in_idle_arm(span: Span, ran: set[Place]) -> bool:
    """Whether the line lies in an arm of an `if` that would have left a trace, had it run."""

    def has_run(first: ast.stmt, last: ast.stmt) -> bool:
        return any((span.file, n) in ran for n in range(first.lineno, (last.end_lineno or 0) + 1))

    for inner, outer in pairwise(nodes_around(span)):
        if isinstance(outer, ast.If) and isinstance(inner, ast.stmt):
            arm = outer.body if inner in outer.body else outer.orelse
            has_call = any(isinstance(node, ast.Call) for one in arm for node in ast.walk(one))
            if not has_run(arm[0], arm[-1]) and (has_call or has_run(outer.body[0], outer)):
                return True
    return False
