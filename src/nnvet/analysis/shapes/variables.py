"""What a name in the source stands for."""

import ast
from collections.abc import Iterator, Sequence

from nnvet.model.location import Span
from nnvet.source.bindings import (
    Binding,
    Function,
    argument_for,
    bindings_in,
    own_nodes,
    parameters_of,
)
from nnvet.source.text import node_at, nodes_around, tree_of

Stack = Sequence[Span]  # the user's frames, innermost first


def meaning_of(name: str, stack: Stack) -> tuple[ast.expr | None, Stack]:
    """The one expression that `name` can stand for, and the stack at that expression."""
    function = next(_functions_around(stack[0]), None)
    if function and name in parameters_of(function) and not _stores(name, function):
        passed = _passed(name, function, stack) if len(stack) > 1 else None
        return (passed, stack[1:]) if passed else (parameters_of(function)[name], stack)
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
        if isinstance(scope, Function) and name in parameters_of(scope):
            return scope is not functions[0] or span.function.endswith("<lambda>")
        aliases = (one for node in own_nodes(scope) for one in getattr(node, "names", ()))
        if {name, "*"} & {one.asname or one.name for one in aliases if isinstance(one, ast.alias)}:
            return True
    return False


def _functions_around(span: Span) -> Iterator[Function]:
    return (node for node in nodes_around(span) if isinstance(node, Function))


def _is_method(function: Function, span: Span) -> bool:
    around = nodes_around(span)
    in_class = any(isinstance(node, ast.ClassDef) and function in node.body for node in around)
    return in_class and "staticmethod" not in map(ast.unparse, function.decorator_list)


def _passed(name: str, function: Function, stack: Stack) -> ast.expr | None:
    call = node_at(stack[1])
    if not isinstance(call, ast.Call):
        return None
    names = list(parameters_of(function))[_is_method(function, stack[0]) :]
    return argument_for(call, name, names)


def _stores(name: str, scope: ast.AST) -> list[ast.expr | None]:
    """Each value given to `name` in `scope`; None where it is not a plain expression."""
    return list(map(_value_of, bindings_in(scope).get(name, ())))


def _value_of(binding: Binding) -> ast.expr | None:
    """`b, t = x.shape` makes t stand for `x.shape[1]`."""
    value = binding.value
    if value is None or not isinstance(binding.statement, ast.Assign | ast.AnnAssign):
        return None
    for place in map(int, binding.path):
        if isinstance(value, ast.Tuple) and -len(value.elts) <= place < len(value.elts):
            value = value.elts[place]
        else:
            value = ast.copy_location(ast.Subscript(value, ast.Constant(place), ast.Load()), value)
    return value
