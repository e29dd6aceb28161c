"""Whether a NaN that NumPy warned of can be the one that came into the framework."""

import ast
from collections.abc import Iterator, Sequence

from nnvet.analysis.training.statements import names_written, statements_in
from nnvet.model.location import Span
from nnvet.source.bindings import Function
from nnvet.source.names import last_name
from nnvet.source.text import nodes_in, statement_at


def may_reach(source: Span, stack: Sequence[Span]) -> bool:
    """Whether variables, attributes and results lead from `source` to a line of `stack`."""
    first = statement_at(source)
    if first is None:
        return False
    scopes = [scope for file in {span.file for span in (source, *stack)} for scope in _scopes(file)]
    reached, shared, size = {first}, set[str](), 0
    while size < (size := len(reached) + len(shared)):
        for file, scope, handles in scopes:
            statements = list(statements_in(scope))
            own = [one for one in statements if one in reached]
            local = set().union(*map(names_written, own))
            reached.update(one for one in statements if _words(one, file) & (local | shared))
            if isinstance(scope, ast.Module):
                shared |= local
            elif local & _parameters(scope) or any(map(_hands_back, own)):
                shared |= handles | {name for one in own for name in _attributes_set(one)}
    return not reached.isdisjoint(map(statement_at, stack))


def _scopes(file: str) -> Iterator[tuple[str, ast.AST, set[str]]]:
    """The module and its functions, each with the names by which other code gets its results."""
    for holder in nodes_in(file):
        if isinstance(holder, ast.Module):
            yield file, holder, set()
        owner = {holder.name} if isinstance(holder, ast.ClassDef) else set()
        functions = (one for one in ast.iter_child_nodes(holder) if isinstance(one, Function))
        yield from ((file, function, {function.name, *owner}) for function in functions)


def _words(statement: ast.stmt, file: str) -> set[str]:
    """What the statement itself reads, and not the block under it."""
    parts = (one for one in ast.iter_child_nodes(statement) if not isinstance(one, ast.stmt))
    nodes = (node for part in parts for node in ast.walk(part))
    named = [one for one in nodes if isinstance(one, ast.Name | ast.Attribute)]
    return {last_name(one, file) for one in named if isinstance(one.ctx, ast.Load)}


def _parameters(function: ast.AST) -> set[str]:
    return {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}


def _hands_back(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return | ast.Yield) for node in ast.walk(statement))


def _attributes_set(statement: ast.stmt) -> Iterator[str]:
    attributes = (node for node in ast.walk(statement) if isinstance(node, ast.Attribute))
    return (one.attr for one in attributes if isinstance(one.ctx, ast.Store))
