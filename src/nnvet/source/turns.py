"""The statements of a loop's current turn that led to a place, as a function to run again.

A running frame has only the latest value of each variable. A statement can be repeated from those
if nothing since has overwritten what it read, or if the statements that made that can be too.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from nnvet.model.location import Span
from nnvet.source.text import nodes_around, span_of, tree_of

MOST_STATEMENTS = 100  # looked back over; a longer turn is set-up code
_ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)
_SIMPLE = (*_ASSIGNMENTS, ast.Expr, ast.Return, ast.Assert)
_TURNS = (ast.For, ast.AsyncFor, ast.While, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CHANGES_A_LIST = ("append", "extend", "insert", "pop", "clear", "reverse", "sort")


@dataclass(frozen=True)
class Repeat:
    function: FunctionType  # takes the values of `given`, in order
    given: dict[str, Any]  # the variables that it starts from
    assigned_at: dict[str, Span]  # of those that this turn has set


def statement_at(span: Span, is_nested: bool) -> ast.stmt | None:
    """What was running at `span`. `is_nested`: whether in a comprehension or a lambda."""
    nodes = nodes_around(span)
    statements = (node for node in nodes if isinstance(node, ast.stmt))
    statement, test = next(statements, None), next(statements, None)
    if isinstance(statement, _SIMPLE) and not is_nested:
        return statement
    if isinstance(statement, ast.Raise) and isinstance(test, ast.If):
        branches: Any = ([statement], []) if statement in test.body else ([ast.Pass()], [statement])
        return ast.copy_location(ast.If(test.test, *branches), test)
    return returning(nodes[0]) if nodes and isinstance(nodes[0], ast.expr) else None


def is_in_loop(span: Span) -> bool:
    """Of its own function."""
    turns = (node for node in nodes_around(span) if isinstance(node, _TURNS))
    return isinstance(next(turns, None), ast.For | ast.While)


def returning(expression: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Return(expression), expression)


def variables_of(frame: FrameType) -> dict[str, Any]:
    return {**frame.f_globals, **frame.f_locals}


def repeat(
    frame: FrameType, span: Span, last: ast.stmt, is_wanted: Callable[[Any], bool]
) -> Repeat:
    """`last`, which stands at `span`, after the statements that made what `is_wanted`."""
    variables, statements = variables_of(frame), [*_earlier(span), last]
    reads = [_reads(statement) & variables.keys() for statement in statements]
    writes = [_writes(statement) for statement in statements[:-1]]

    def maker(name: str, user: int) -> int | None:
        return next((n for n in reversed(range(user)) if name in writes[n]), None)

    @cache
    def needed_for(user: int) -> frozenset[int] | None:
        needed = {user}
        for name in reads[user]:
            is_lost, made = any(name in later for later in writes[user:]), maker(name, user)
            if is_lost or is_wanted(variables[name]):
                can_repeat = made is not None and _only_assigns(statements[made])
                if more := needed_for(made) if can_repeat else None:
                    needed |= more
                elif is_lost:
                    return None
        return frozenset(needed)

    chosen = needed_for(len(writes)) or frozenset()
    body: list[ast.stmt] = []
    given, assigned_at = {}, {}
    for user in sorted(chosen):
        for name in sorted(reads[user]):
            if (made := maker(name, user)) not in chosen:
                given[name] = variables[name]
                body += ast.parse(f"{name} = _given_{name}").body
                if made is not None and _only_assigns(statements[made]):
                    assigned_at[name] = span_of(_innermost(statements[made]), span)
        body.append(statements[user])
    return Repeat(_function(frame, given, body), given, assigned_at)


def _function(frame: FrameType, given: Iterable[str], body: list[ast.stmt]) -> FunctionType:
    """Its code has the file, lines and name of the original, so its ops have their true sites."""
    module: Any = ast.parse(f"def _({', '.join(f'_given_{name}' for name in given)}): pass")
    module.body[0].body, original = body, frame.f_code
    outer = compile(ast.fix_missing_locations(module), original.co_filename, "exec")
    code = next(one for one in outer.co_consts if isinstance(one, CodeType))
    code = code.replace(co_name=original.co_name, co_qualname=original.co_qualname)
    return FunctionType(code, frame.f_globals)


def _earlier(span: Span) -> list[ast.stmt]:
    """The statements that have run in this turn of the innermost loop, or call of the function."""
    around = [node for node in nodes_around(span) if isinstance(node, ast.stmt)]
    earlier: list[ast.stmt] = []
    for inner, outer in zip(around, [*around[1:], tree_of(span.file)], strict=False):
        for _, block in ast.iter_fields(outer) if outer else ():
            if isinstance(block, list) and inner in block:
                earlier[:0] = _singly(block[: block.index(inner)])
        if isinstance(outer, _TURNS):
            break
    return earlier[-MOST_STATEMENTS:]


def _singly(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Each statement of a `with` block gets the context to itself."""
    for statement in block:
        if isinstance(statement, ast.With):
            for inner in _singly(statement.body):
                yield ast.copy_location(ast.With(statement.items, [inner]), statement)
        else:
            yield statement


def _innermost(statement: ast.stmt) -> ast.stmt:
    return _innermost(statement.body[0]) if isinstance(statement, ast.With) else statement


def _only_assigns(statement: ast.stmt) -> bool:
    return isinstance(_innermost(statement), _ASSIGNMENTS)


def _names(tree: ast.AST, context: type[ast.expr_context]) -> set[str]:
    """Less a comprehension's own variables."""
    nodes = list(ast.walk(tree))
    targets = (node.target for node in nodes if isinstance(node, ast.comprehension))
    own = {one.id for target in targets for one in ast.walk(target) if isinstance(one, ast.Name)}
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)} - own


def _reads(statement: ast.stmt) -> set[str]:
    inner = _innermost(statement)
    updated = _names(inner.target, ast.Store) if isinstance(inner, ast.AugAssign) else set()
    return _names(statement, ast.Load) | updated


def _writes(statement: ast.stmt) -> set[str]:
    """The variables that it sets, or visibly changes in place."""
    changed: list[ast.expr] = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            changed.append(node.value)
        elif isinstance(node, ast.Attribute):
            is_in_place = node.attr.endswith("_") and not node.attr.endswith("__")
            changed += [node.value] * (is_in_place or node.attr in _CHANGES_A_LIST)
    return _names(statement, ast.Store) | {one.id for one in changed if isinstance(one, ast.Name)}
