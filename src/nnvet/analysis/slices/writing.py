"""Clues in the source itself: how a line compares with its siblings, and with its copies."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, pairwise

from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.lines import Line, Slice
from nnvet.analysis.slices.variables import note_unread, note_variables
from nnvet.analysis.wording import listed
from nnvet.model.location import Span
from nnvet.source.bindings import all_statements, function_at, own_nodes
from nnvet.source.text import tree_of

_Simple = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return
_Pairs = frozenset[tuple[str, str]]

# Shares of pairs of tokens in common. `self.q(x).view(s)` and `self.k(x).view(s)` have 0.7.
_RELATED, _ALIKE = 0.25, 0.4
_FEWEST_PAIRS = 5  # shorter lines agree by chance
_NEAREST = 4  # lines, of the most alike
_HABIT = 3  # lines that agree
_AXES = re.compile(r"(?:[0-4](?!\d)|[-:, ()])+")  # a larger number is a size
_WRITTEN_OUT = ast.Constant | ast.UnaryOp | ast.Slice | ast.Tuple
_CLOSE = 0.3  # a plain value that is at most three lines from where it matters


def read_source(found: Slice) -> None:
    scopes: dict[ast.AST, Span] = {}
    running = [function_at(span) for span in found.failure.crash.site.spans]
    for line in list(found.lines.values()):
        statement, clues, function = line.statement, line.clues, function_at(line.span)
        if Clue.FAILS not in clues and function and function in running:
            line.note(Clue.SAME_FUNCTION if function is running[0] else Clue.RUNNING)
        if isinstance(statement, _Simple | ast.Expr) and (tree := tree_of(line.span.file)):
            scope = function or tree
            if isinstance(statement, _Simple) and (line.sides or line.sites or Clue.FEEDS in clues):
                _compare(line, statement, scope)
                _compare_copies(line, statement, scope, tree)
            _compare_numbers(line, statement, tree)
            note_variables(line, statement, scope, tree)
            if Clue.PLAIN not in clues or clues.get(Clue.FEEDS_AT_ONCE, 0) > _CLOSE:
                scopes[scope] = line.span
    # A function whose result is lost has no line in the slice.
    for span in (span for spans in found.stacks for span in spans):
        if function := function_at(span):
            scopes.setdefault(function, span)
    for holder, place in scopes.items():
        note_unread(found, holder, place)


def _likeness(one: _Simple, other: _Simple) -> float:
    return len(_pairs(one) & _pairs(other)) / len(_pairs(one) | _pairs(other))


def _compare_copies(line: Line, statement: _Simple, scope: ast.AST, tree: ast.Module) -> None:
    """Other functions of the file may set the same variable in the same way."""
    others = (one for one in _by_target(tree)[_target(statement)] if one not in _statements(scope))
    if nearest := max(others, key=lambda one: _likeness(statement, one), default=None):
        if (likeness := _likeness(statement, nearest)) == 1:
            line.note(Clue.COPIED)
        elif likeness > _ALIKE and _target(statement):
            line.note(Clue.MISCOPIED, f"is like line {nearest.lineno}, but not the same", likeness)


@lru_cache(maxsize=16)
def _by_target(tree: ast.Module) -> dict[str, list[_Simple]]:
    found: dict[str, list[_Simple]] = {}
    for node in (one for one in all_statements(tree) if isinstance(one, _Simple)):
        found.setdefault(_target(node), []).append(node)
    return found


def _compare_numbers(line: Line, statement: ast.stmt, tree: ast.Module) -> None:
    """A file tends to ask for the same axes throughout, as in `shape[-1]` or `transpose(1, 2)`."""
    for name, numbers in _numbered(statement):
        counts = _numbers_given(tree)[name]
        if counts[numbers] > 1:
            line.note(Clue.USUAL_NUMBERS)
        elif len(counts) > 1:
            reason = f"gives {name} {numbers}, which no other line does"
            line.note(Clue.ODD_NUMBERS, reason, min(max(counts.values()) / _HABIT, 1))


def _numbered(whole: ast.AST) -> Iterator[tuple[str, str]]:
    """Each function or attribute that is given small whole numbers, and those numbers."""
    for node in ast.walk(whole):
        match node:
            case ast.Call(ast.Attribute(attr=name) | ast.Name(name), given, keywords):
                parts = [*given, *(one.value for one in keywords)]
            case ast.Subscript(ast.Attribute(attr=name) | ast.Name(name), index):
                parts = [index]
            case _:
                continue
        plain = (one for one in parts if isinstance(one, _WRITTEN_OUT))
        if numbers := list(filter(_AXES.fullmatch, map(ast.unparse, plain))):
            yield name, ", ".join(numbers)


@lru_cache(maxsize=16)
def _numbers_given(tree: ast.Module) -> dict[str, Counter[str]]:
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for name, numbers in _numbered(tree):
        found[name][numbers] += 1
    return found


def _compare(line: Line, statement: _Simple, scope: ast.AST) -> None:
    own = _pairs(statement)
    likeness = {
        one: _likeness(statement, one) for one in _statements(scope) if one is not statement
    }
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
