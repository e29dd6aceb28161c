"""Finds the statement to edit, once the record has shown what went wrong and near which line."""

import ast
import re
from collections.abc import Iterator, Sequence

from nnvet.model.location import Span
from nnvet.source.bindings import Function, function_at, own_nodes
from nnvet.source.names import last_name
from nnvet.source.text import node_at, nodes_around, nodes_in, span_of, statement_at, tree_of

_STORING = ("append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put")
_RELEASING = ("item", "detach", "data", "tolist", "numpy", "shape", "size", "argmax")
_SWITCHES = ("no_grad", "inference_mode", "set_grad_enabled", "stop_recording")
_CONVERTING = ("float", "int", "str", "len")


def scope_of(span: Span) -> Iterator[ast.stmt]:
    """The statements of the function that holds `span`, or else of its module."""
    scope = function_at(span) or tree_of(span.file)
    return statements_in(scope) if scope else iter(())


def statements_in(scope: ast.AST) -> Iterator[ast.stmt]:
    return (node for node in own_nodes(scope) if isinstance(node, ast.stmt))


def assignment_to(name: str, near: Span) -> Span | None:
    """Where a variable or an attribute called `name` is set, in the scope of `near`."""
    for statement in scope_of(near):
        if name in map(_last_name, _targets(statement)):
            return span_of(statement, near)
    return None


def last_argument_set_at(span: Span) -> Span | None:
    """Where the variable is set that the call at `span` is given last, also through a `zip`."""
    node = node_at(span)
    while isinstance(node, ast.Call) and node.args:
        node = node.args[-1]
    if not isinstance(node, ast.Name):
        return None
    return assignment_to(node.id, span) or assignment_to(node.id, Span(span.file, 1))


def receiver_made_at(span: Span) -> Span | None:
    """The call, in an assignment or a `with`, that makes the object whose method runs at `span`."""
    match node_at(span):
        case ast.Call(ast.Attribute(ast.Name(name))):
            nodes = (node for statement in scope_of(span) for node in ast.walk(statement))
        case _:
            return None
    made = []
    for node in nodes:
        match node:
            case ast.withitem(ast.Call() as call, ast.Name(target)) | ast.Assign(
                [ast.Name(target)], ast.Call() as call
            ) if target == name and call.lineno <= span.line:
                made.append(call)
    return span_of(max(made, key=lambda call: call.lineno), span) if made else None


def assignment_in_class(name: str, owner: str, near: Span) -> Span | None:
    """Where the class `owner`, if it is in the file of `near`, sets its attribute `name`."""
    nodes = nodes_in(near.file)
    classes = (node for node in nodes if isinstance(node, ast.ClassDef) and node.name == owner)
    for node in (node for found in classes for node in ast.walk(found)):
        if isinstance(node, ast.stmt) and name in map(_last_name, _targets(node)):
            return span_of(node, near)
    return None


def key_assignment(key: str, near: Span) -> Span | None:
    """The last statement in the file of `near` that sets `something[key]`."""
    for node in reversed(list(nodes_in(near.file))):
        match node:
            case ast.Subscript(slice=ast.Constant(name), ctx=ast.Store()) if name == key:
                return span_of(node, near)
    return None


def caller_of(inside: Span, near: Sequence[Span]) -> Span | None:
    """The last call, in a scope of `near` but not at it, of the helper that holds `inside`."""
    helper = function_at(inside)
    if helper is None or any(helper in nodes_around(span) for span in near):
        return None
    name = helper.name
    for span in near:
        nodes = (node for statement in scope_of(span) for node in ast.walk(statement))
        calls = {one for one in nodes if isinstance(one, ast.Call) and _last_name(one.func) == name}
        if others := calls - {node_at(span)}:
            return span_of(max(others, key=lambda call: call.lineno), span)
    return None


def slice_from_one(near: Span) -> Span | None:
    """The only slice `[1:]` or `[i + 1:]` in the scope of `near`, or else in its file."""
    tree = tree_of(near.file)
    for scope in (scope_of(near), tree.body if tree else ()):
        found = {node for part in scope for node in ast.walk(part) if _starts_at_one(node)}
        if len(found) == 1 and isinstance(only := found.pop(), ast.Slice):
            return span_of(only, near)
    return None


def holds_slice_from_one(span: Span) -> bool:
    node = node_at(span)
    return node is not None and any(map(_starts_at_one, ast.walk(node)))


def _starts_at_one(node: ast.AST) -> bool:
    match node:
        case ast.Slice(ast.Constant(1) | ast.BinOp(op=ast.Add(), right=ast.Constant(1))):
            return True
    return False


def freezing_lines(near: Span) -> Iterator[Span]:
    """Where the file of `near` may turn off a weight's `requires_grad`, which runs no op."""
    for node in nodes_in(near.file):
        match node:
            case ast.Assign([ast.Attribute(attr="requires_grad")], flag) | ast.Call(
                ast.Attribute(attr="requires_grad_"), [flag]
            ) if not (isinstance(flag, ast.Constant) and flag.value):
                yield span_of(node, near)


def gradient_switch(inside: Span) -> Span | None:
    """The `with` or the decorator around `inside` that turns gradients off."""
    for node in nodes_around(inside):
        heads = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
        for head in node.decorator_list if isinstance(node, Function) else heads:
            switch = head.func if isinstance(head, ast.Call) else head
            if last_name(switch, inside.file) in _SWITCHES:
                return span_of(head, inside)
    return None


def loops_around(spans: Sequence[Span]) -> int:
    """How many loops the frames of one stack are in, all together."""
    nodes = (node for span in spans for node in nodes_around(span))
    return sum(isinstance(node, ast.For | ast.While) for node in nodes)


def call_of(pattern: str, near: Span) -> Span | None:
    """The first call, in the scope of `near`, of a function whose own name matches."""
    calls = (call for statement in scope_of(near) for call in calls_in(statement))
    named = (call for call in calls if re.fullmatch(pattern, last_name(call.func, near.file)))
    return next((span_of(call, near) for call in named), None)


def calls_in(node: ast.AST) -> Iterator[ast.Call]:
    return (part for part in ast.walk(node) if isinstance(part, ast.Call))


def idle_call(method: str, near: Span) -> tuple[Span, str] | None:
    """Why a call of `method` that is written in the scope of `near` may never have run."""
    statements = list(scope_of(near))
    for statement in statements:
        if isinstance(statement, ast.Expr) and _last_name(statement.value) == method:
            return span_of(statement, near), "names the method, but does not call it"
    around = nodes_around(near)
    for branch in statements:
        if isinstance(branch, ast.If) and branch not in around and _calls(branch, method):
            return span_of(branch.test, near), f"never lets {method} run"
    return None


def _calls(statement: ast.stmt, method: str) -> bool:
    return any(_last_name(call.func) == method for call in calls_in(statement))


def store_of(made: Span) -> Span | None:
    """The statement that puts the array made at `made` away, with its graph still attached."""
    own = statement_at(made)
    if own is None:
        return None
    if stored(own) or _is_collected(own, made):
        return span_of(own, made)
    names = {ast.unparse(target) for target in _targets(own)}
    names |= {node.id for node in ast.walk(own) if isinstance(node, ast.Name) and not names}
    statements = list(scope_of(made))
    for statement in (one for one in statements if one.lineno > own.lineno):
        if any(_carries(part, names) for part in stored(statement)):
            return span_of(statement, made)
        if isinstance(statement, ast.Assign) and _carries(statement.value, names):
            names |= {ast.unparse(target) for target in _targets(statement)}
    return None


def may_flow(source: Span, sink: Span) -> bool:
    """Whether a chain of variables leads from one statement to another of the same function."""
    first, last = statement_at(source), statement_at(sink)
    if first is None or last is None or first is last:
        return first is not None
    names = names_written(first)
    for statement in scope_of(source):
        if first.lineno <= statement.lineno <= last.lineno and names & names_read(statement):
            names |= names_written(statement)
    return bool(names & names_read(last))


def names_read(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def names_written(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(target, method))) if method in _STORING:
            return names_read(target)
        case ast.AugAssign(target) | ast.For(target):
            return names_read(target)
    return set().union(*map(names_read, _targets(statement)))


def store_in_hook(inside: Span) -> Span | None:
    """The statement with which the function at `inside` puts away what it is given."""
    function = function_at(inside)
    names = {one.arg for one in function.args.args[-2:]} if function else set()
    stores = (one for one in scope_of(inside) if any(_carries(p, names) for p in stored(one)))
    return next((span_of(store, inside) for store in stores), None)


def _is_collected(statement: ast.stmt, made: Span) -> bool:
    """Whether it keeps a list of what the call at `made` returns."""
    match statement:
        case ast.Assign(value=ast.ListComp(ast.Call() as call)):
            return call is node_at(made)
    return False


def stored(statement: ast.stmt) -> list[ast.expr]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr=method), given)) if method in _STORING:
            return given
        case ast.AugAssign(value=value) | ast.Assign([ast.Subscript()], value):
            return [value]
    return []


def _carries(node: ast.AST, names: set[str]) -> bool:
    if isinstance(node, ast.Attribute) and node.attr in _RELEASING:
        return False
    if isinstance(node, ast.Call) and ast.unparse(node.func) in _CONVERTING:
        return False
    if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in names:
        return True
    parts = (part for part in ast.iter_child_nodes(node) if not isinstance(node, ast.JoinedStr))
    return any(_carries(part, names) for part in parts)


def _targets(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.AnnAssign):
        return [statement.target]
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return [part for one in targets for part in (one.elts if isinstance(one, ast.Tuple) else [one])]


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
