"""Clues in the source itself: sibling lines, and results that nothing reads."""

import ast
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, pairwise

from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.lines import Line, Slice
from nnvet.analysis.wording import listed
from nnvet.model.location import Span
from nnvet.source.bindings import (
    Function,
    bindings_in,
    blocks_of,
    own_nodes,
)
from nnvet.source.text import nodes_around, span_of, tree_of

_Simple = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return
_Pairs = frozenset[tuple[str, str]]

# Shares of pairs of tokens in common. `self.q(x).view(s)` and `self.k(x).view(s)` have 0.7.
_RELATED, _ALIKE = 0.25, 0.4
_FEWEST_PAIRS = 5  # shorter lines agree by chance
_NEAREST = 4  # lines, of the most alike, or of those after a variable that nothing reads


def read_source(found: Slice) -> None:
    scopes: dict[ast.AST, Span] = {}
    for line in list(found.lines.values()):
        if isinstance(line.statement, _Simple) and (tree := tree_of(line.span.file)):
            scope = next((n for n in nodes_around(line.span) if isinstance(n, Function)), tree)
            if line.sides or line.sites or Clue.FEEDS in line.clues:
                _compare(line, line.statement, scope)
            if Clue.NEAR in line.clues or Clue.FAILS in line.clues:
                scopes[scope] = line.span
    for function, place in scopes.items():
        _note_unread(found, function, place)


def _compare(line: Line, statement: _Simple, scope: ast.AST) -> None:
    own = _pairs(statement)
    others = (one for one in _statements(scope) if one is not statement)
    likeness = {one: len(own & _pairs(one)) / len(own | _pairs(one)) for one in others}
    nearest = sorted(likeness, key=lambda one: -likeness[one])[:_NEAREST]
    for pair in combinations((one for one in nearest if likeness[one] > _RELATED), 2):
        first, second = map(_pairs, pair)
        # Lines that set one variable in turn are stages, which need not agree.
        are_siblings = len({_target(one) for one in (statement, *pair)}) == 3
        is_odd = first & second - own and own & first == own & second
        if are_siblings and is_odd and len(first & second) >= _FEWEST_PAIRS:
            numbers = listed(sorted(one.lineno for one in pair))
            line.note(Clue.ODD_ONE, f"differs from lines {numbers}, which agree")
    alike = [one for one in nearest if likeness[one] > _ALIKE]
    if len(own) > _FEWEST_PAIRS and _outline(statement) in map(_outline, alike):
        # Two constructors differ in their sizes alone, which an outline leaves out.
        line.note(Clue.TWIN, amount=Clue.BUILDS not in line.clues)
    elif alike:
        line.note(Clue.NEAR_TWIN, f"is like line {alike[0].lineno}, but not the same")


@lru_cache(maxsize=256)
def _statements(scope: ast.AST) -> list[_Simple]:
    return [node for node in own_nodes(scope) if isinstance(node, _Simple) and node.value]


def _target(statement: _Simple) -> str:
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""


@lru_cache(maxsize=4096)
def _pairs(statement: _Simple) -> _Pairs:
    """Neighbouring tokens, so that order counts."""
    tokens = re.findall(r"-?\w+|[^\w\s]", ast.unparse(statement.value or statement))
    return frozenset(pairwise(["", *tokens, ""]))


def _outline(statement: _Simple) -> list[str]:
    """What is done, without what it is done to."""
    outline = []
    for node in ast.walk(statement.value or statement):
        match node:
            case ast.Constant(value):
                outline.append(repr(value))
            case ast.Call(ast.Attribute(owner, name)) if getattr(owner, "id", "") != "self":
                outline.append(name)
            case _:
                outline.append(type(node).__name__)
    return outline


def _note_unread(found: Slice, scope: ast.AST, place: Span) -> None:
    """The line that should have read it is the one that overwrites it, or comes soon after."""
    end = found.failure.symptom
    is_running = end and (end.file, end.function) == (place.file, place.function)
    for name, statement, again in _unread(scope):
        after = [one for one in _statements(scope) if one.lineno > statement.lineno]
        for rank, one in enumerate([again] if again else after[:_NEAREST]):
            span = span_of(one, place)
            has_run = not (is_running and end and one.lineno > end.line)
            if found.place_of(span) in found.lines or (has_run and not rank):
                line, reason = (
                    found.at(span),
                    f"nothing reads the {name} of line {statement.lineno}",
                )
                line.note(Clue.PASSES)
                line.note(Clue.UNREAD, reason, 1 / (1 + rank))


def _unread(scope: ast.AST) -> Iterator[tuple[str, ast.stmt, ast.stmt | None]]:
    """Each variable that is set and not read: where, and the statement that overwrites it."""
    loads: dict[str, list[int]] = {}
    for node in ast.walk(scope):
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                loads.setdefault(name, []).append(node.lineno)
    blocks = [block for node in (scope, *own_nodes(scope)) for block in blocks_of(node)]
    for name, bindings in bindings_in(scope).items():
        for binding in bindings if name.isidentifier() and not name.startswith("_") else ():
            statement = binding.statement
            # To leave a part of a result unread is usual.
            is_whole = not binding.path or isinstance(binding.value, ast.Tuple)
            if not (isinstance(statement, ast.Assign) and is_whole):
                continue
            block = next(block for block in blocks if statement in block)
            rest = block[block.index(statement) + 1 :]
            again = next((one.statement for one in bindings if one.statement in rest), None)
            later = [n for n in loads.get(name, ()) if n > (statement.end_lineno or 0)]
            if again and min(later, default=math.inf) > (again.end_lineno or 0):
                yield name, statement, again
            elif (
                isinstance(scope, Function)
                and not later
                and (name not in loads or block is scope.body)
            ):
                yield name, statement, None
