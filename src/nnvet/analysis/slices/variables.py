"""Clues in how a line uses its variables: one is left unread, repeated, or out of its place.

Names are compared only with each other. None has a meaning of its own.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

from nnvet.analysis.shapes.places import is_in_constructor
from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.lines import Line, Slice
from nnvet.model.location import Site, Span
from nnvet.source.bindings import (
    Function,
    all_statements,
    bindings_in,
    blocks_of,
    function_at,
    own_nodes,
    parameters_of,
)
from nnvet.source.text import node_at, span_of

_NEAREST = 4  # lines after a variable that nothing reads
_UNREAD_SIZE = 0.4  # against an array; healthy code often has a size that it does not use


def note_variables(line: Line, statement: ast.stmt, scope: ast.AST, tree: ast.Module) -> None:
    part = (Clue.BUILDS in line.clues and node_at(line.span)) or statement
    sides = ([one.left, one.right] for one in ast.walk(part) if isinstance(one, ast.BinOp))
    for parts in (*_lists(part), *sides) if Clue.COPIED not in line.clues else ():
        names = Counter(ast.unparse(one) for one in parts if _name_of(one))
        for name in (name for name, count in names.items() if count > 1):
            line.note(Clue.REPEATS, f"has {name} twice")
    orders = _orders(tree)
    for first, second in sorted(_orders_in(statement)):
        if orders[first, second] == 1 and (against := orders[second, first]):
            reason = f"has {first} before {second}, unlike other lines"
            line.note(Clue.OUT_OF_ORDER, reason, min(against / 2, 1))
    if isinstance(statement, ast.Assign):
        _note_target(line, statement, scope, tree)
    for call in (one for one in ast.walk(part) if isinstance(one, ast.Call)):
        _note_arguments(line, call, scope)


def _note_arguments(line: Line, call: ast.Call, scope: ast.AST) -> None:
    firsts = {name: bindings[0].statement.lineno for name, bindings in bindings_in(scope).items()}
    at_hand = {*_parameters(scope), *(name for name in firsts if firsts[name] < call.lineno)}
    # A layer or a class is not called by the name of the function that runs.
    is_followed = len(line.callees) == 1 and any(node_at(s.spans[0]) is call for s in line.sites)
    names = [
        [name for name in parameters_of(callee) if name != "self"]
        for callee in filter(None, map(function_at, line.callees))
        if is_followed or callee.name.lstrip("_") == _name_of(call.func)
    ]
    given = {one.arg: one.value for one in call.keywords if one.arg}
    given |= zip(names[0] if names else (), call.args, strict=False)
    for name in at_hand.intersection(given).difference(map(_name_of, given.values())):
        own = _name_of(given[name])
        is_made_of_it = any(name in _reads(b.statement) for b in bindings_in(scope).get(own, ()))
        if own and name not in own and not is_made_of_it:
            reason = f"gives {ast.unparse(given[name])} as {name}, though {name} is at hand"
            line.note(Clue.NAMESAKE_GIVEN, reason)


def _note_target(line: Line, statement: ast.Assign, scope: ast.AST, tree: ast.Module) -> None:
    target, value = statement.targets[0], statement.value
    written, name = ast.unparse(target), _name_of(target)
    first = bindings_in(scope).get(written, [None])[0]
    is_again = written in _parameters(scope) or (first and first.statement is not statement)
    line.note(Clue.REBINDS, amount=bool(is_again) and written not in _reads(statement))
    if name and _name_of(value) and name not in _name_of(value):
        owner = ast.unparse(value.value) if isinstance(value, ast.Attribute) else "self"
        is_setting = owner != "self" and (owner, name) in _attributes(tree)
        is_parameter = name in _parameters(scope)
        # An array goes by many names as a model runs. A size is named once, as that is built.
        is_kept = isinstance(target, ast.Attribute) and (is_setting or is_parameter)
        if is_kept or (is_setting and is_in_constructor(Site((line.span,)))):
            line.note(Clue.NAMESAKE, f"takes {ast.unparse(value)}, though there is a {name}")


def _name_of(node: ast.AST) -> str:
    node = node.value if isinstance(node, ast.Starred) else node
    return str(getattr(node, "id", None) or getattr(node, "attr", "")).lstrip("_")


def _parameters(scope: ast.AST) -> list[str]:
    return list(parameters_of(scope)) if isinstance(scope, Function) else []


def _lists(whole: ast.AST) -> Iterator[list[ast.expr]]:
    for node in ast.walk(whole):
        match node:
            case ast.Tuple(parts) | ast.List(parts) | ast.Call(_, parts):
                yield parts


def _orders_in(statement: ast.AST) -> set[tuple[str, str]]:
    lists = (filter(None, map(_name_of, parts)) for parts in _lists(statement))
    return {pair for names in lists for pair in combinations(names, 2) if pair[0] != pair[1]}


@lru_cache(maxsize=16)
def _orders(tree: ast.Module) -> Counter[tuple[str, str]]:
    simple = (one for one in all_statements(tree) if hasattr(one, "value"))
    return Counter(pair for one in simple for pair in _orders_in(one))


@lru_cache(maxsize=16)
def _attributes(tree: ast.Module) -> set[tuple[str, str]]:
    nodes = (one for one in ast.walk(tree) if isinstance(one, ast.Attribute))
    return {(ast.unparse(one.value), one.attr) for one in nodes if _name_of(one.value)}


@lru_cache(maxsize=4096)
def _reads(whole: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(whole):
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                names.add(name)
    return names


def note_unread(found: Slice, scope: ast.AST, place: Span) -> None:
    """The line that should have read it is the one that overwrites it, or comes soon after."""
    end = found.failure.symptom
    is_running = end and (end.file, end.function) == (place.file, place.function)
    own = {*bindings_in(scope), *_parameters(scope)} - {"self"}
    for name, statement, again in _unread(scope):
        numbers = range(statement.lineno, (statement.end_lineno or 0) + 1)
        is_array = name in _reads(statement) or any((place.file, n) in found.ran for n in numbers)
        later = (n for n in own_nodes(scope) if isinstance(n, ast.stmt) and hasattr(n, "value"))
        after = [again] if again else [one for one in later if one.lineno > statement.lineno]
        for rank, one in enumerate(after):
            is_stale = is_array and not again and bool(_reads(one) & _reads(statement) & own)
            is_next = is_array and not rank and not (is_running and end and one.lineno > end.line)
            span = span_of(one, place)
            if (is_stale or rank < _NEAREST) and (is_next or found.place_of(span) in found.lines):
                line, amount = found.at(span), (1 if is_array else _UNREAD_SIZE) / (1 + rank)
                reason = f"nothing reads the {name} of line {statement.lineno}"
                line.note(Clue.PASSES)
                line.note(Clue.OVERWRITES if again else Clue.UNREAD, reason, amount)
                line.note(Clue.STALE, reason, is_stale)


def _unread(scope: ast.AST) -> Iterator[tuple[str, ast.stmt, ast.stmt | None]]:
    """Each variable that is set and not read: where, and the statement that overwrites it."""
    for name, bindings in bindings_in(scope).items():
        setters = {one.statement for one in bindings}
        for binding in bindings if name.isidentifier() and not name.startswith("_") else ():
            statement = binding.statement
            # To leave a part of a result unread is usual.
            is_whole = not binding.path or isinstance(binding.value, ast.Tuple)
            if isinstance(statement, ast.Assign | ast.AugAssign) and is_whole:
                rest = _after(statement, scope)
                use = next((one for one in rest if one in setters or name in _reads(one)), None)
                if name not in _reads(use) if use else isinstance(scope, Function):
                    yield name, statement, use


def _after(statement: ast.stmt, holder: ast.AST) -> list[ast.stmt]:
    """What runs next, as far as the end of `holder`. A loop runs again."""
    cases = (*getattr(holder, "handlers", ()), *getattr(holder, "cases", ()))
    again: list[ast.stmt] = [holder] if isinstance(holder, ast.For | ast.While) else []
    for block in (*blocks_of(holder), *(case.body for case in cases)):
        for place, one in enumerate(block):
            if one.lineno <= statement.lineno <= (one.end_lineno or 0):
                return [*_after(statement, one), *block[place + 1 :], *again]
    return []
