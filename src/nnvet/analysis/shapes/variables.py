"""What a name in the source stands for."""

import ast
from collections.abc import Iterator, Sequence

from nnvet.model.location import Span
from nnvet.source.text import node_at, nodes_around, tree_of

Stack = Sequence[Span]  # the user's frames, innermost first
Function = ast.FunctionDef | ast.AsyncFunctionDef


def meaning_of(name: str, stack: Stack) -> tuple[ast.expr | None, Stack]:
    """The one expression that `name` can stand for, and the stack at that expression."""
    function = next(_functions_around(stack[0]), None)
    if function and name in _parameters(function) and not _stores(name, function):
        passed = _passed(name, function, stack) if len(stack) > 1 else None
        return (passed, stack[1:]) if passed else (_parameters(function)[name], stack)
    return assigned(name, stack[0]), stack


def attributes_read(node: ast.AST | None, stack: Stack, hops: int = 2) -> Iterator[ast.Attribute]:
    """Those in `node`, and in the expressions that its variables stand for."""
    for part in ast.walk(node) if node else ():
        if isinstance(part, ast.Attribute):
            yield part
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load) and hops:
            yield from attributes_read(*meaning_of(part.id, stack), hops - 1)


def assigned(name: str, span: Span) -> ast.expr | None:
    """What `name` stands for at `span`, if its function or its module assigns it just once."""
    stores = assignments(name, span)
    return stores[0] if len(stores) == 1 else None


def assignments(name: str, span: Span) -> list[ast.expr | None]:
    """Each value given to `name` in the innermost function that sets it, or else in its module."""
    scopes = filter(None, (*_functions_around(span), tree_of(span.file)))
    return next(filter(None, (_stores(name, scope) for scope in scopes)), [])


def is_from_outside(name: str, span: Span) -> bool:
    """Whether `name` is imported, or is a parameter of a function that has made this one."""
    functions = list(_functions_around(span))
    for scope in filter(None, (*functions, tree_of(span.file))):
        if _stores(name, scope):
            return False
        if isinstance(scope, Function) and name in _parameters(scope):
            return scope is not functions[0] or span.function.endswith("<lambda>")
        imports = (node.name for node in _own_nodes(scope) if isinstance(node, ast.alias))
        renamed = (node.asname for node in _own_nodes(scope) if isinstance(node, ast.alias))
        if not {name, "*"}.isdisjoint((*imports, *renamed)):
            return True
    return False


def _functions_around(span: Span) -> Iterator[Function]:
    return (node for node in nodes_around(span) if isinstance(node, Function))


def _is_method(function: Function, span: Span) -> bool:
    around = nodes_around(span)
    in_class = any(isinstance(node, ast.ClassDef) and function in node.body for node in around)
    return in_class and "staticmethod" not in map(ast.unparse, function.decorator_list)


def _parameters(function: Function) -> dict[str, ast.expr | None]:
    """Each parameter, in order, with its default."""
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults]
    pairs = zip(positional + signature.kwonlyargs, defaults + signature.kw_defaults, strict=True)
    return {parameter.arg: default for parameter, default in pairs}


def _passed(name: str, function: Function, stack: Stack) -> ast.expr | None:
    call = node_at(stack[1])
    if not isinstance(call, ast.Call):
        return None
    names = list(_parameters(function))[_is_method(function, stack[0]) :]
    by_keyword = {keyword.arg: keyword.value for keyword in call.keywords}
    return by_keyword.get(name) or dict(zip(names, call.args, strict=False)).get(name)


def _stores(name: str, scope: ast.AST) -> list[ast.expr | None]:
    """Each value given to `name` in `scope`; None where it is not a plain expression."""
    values: dict[ast.AST, ast.expr] = {}
    stores: list[ast.expr | None] = []
    for node in _own_nodes(scope):
        if isinstance(node, ast.Assign):
            values.update(dict.fromkeys(node.targets, node.value))
        elif isinstance(node, ast.AnnAssign) and node.value:
            values[node.target] = node.value
        elif isinstance(node, ast.Tuple) and node in values:
            values.update(_unpacked(node.elts, values[node]))
        elif isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
            stores.append(values.get(node))
    return stores


def _unpacked(targets: list[ast.expr], whole: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """`b, t = x.shape` makes t stand for `x.shape[1]`."""
    back = 0
    for position, target in enumerate(targets):
        if isinstance(target, ast.Starred):
            back = len(targets)
        elif isinstance(whole, ast.Tuple):
            yield from ((target, part) for part in whole.elts[position - back :][:1])
        else:
            part = ast.Subscript(whole, ast.Constant(position - back), ast.Load())
            yield target, ast.copy_location(part, whole)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, Function | ast.ClassDef | ast.Lambda):
            yield node
            yield from _own_nodes(node)
