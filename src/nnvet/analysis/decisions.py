"""Follows a plain value, such as a size or a rate, back through the source to where it was decided.

The record holds arrays only. So this reads the source, along the stack that really ran.
"""

import ast
import sys
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nnvet.model.graph import Component
from nnvet.model.location import Span
from nnvet.source import settings
from nnvet.source.bindings import (
    Binding,
    Function,
    Key,
    argument_for,
    bindings_in,
    calls_of,
    definition_of,
    files_used_by,
    function_at,
    imported,
    own_nodes,
    parameters_of,
    reaching,
)
from nnvet.source.frames import is_users
from nnvet.source.names import full_name
from nnvet.source.text import node_at, nodes_around, span_of, text_of, tree_of, where

Stack = tuple[Span, ...]  # the user's frames, innermost first
Path = tuple[Key, ...]

MOST_STEPS = 150  # of one search; a setting of a real model is some 30 steps from its use
_LONGEST_PATH = 6  # keys; a loop such as `node = node.next` would add them without end
_SETTERS = ("__init__", "__post_init__", "setup", "build")
_CONVERSIONS = ("int", "float", "str", "bool", "tuple", "list", "dict", "vars", "deepcopy")
_MEASURES = ("shape", "ndim")


@dataclass(frozen=True)
class Source:
    """An expression that a value came through, or the setting that it started from."""

    span: Span
    kind: Literal["passed", "computed", "constant", "config", "flag"]
    name: str = ""  # the config's key, or the flag
    text: str = ""  # the value as it is written
    stack: Stack = ()
    hops: int = 0  # statements between this and the use

    def __str__(self) -> str:
        """For a sentence."""
        if self.kind == "flag":
            return f"{self.name} {self.text} on the command line"
        return f"{self.name}{': ' * bool(self.name)}{self.text} at {where(self.span)}"


def decision_of(
    stack: Sequence[Span], argument: Key | ast.expr, components: Iterable[Component] = ()
) -> Source | None:
    """The one constant, config line or flag behind an argument of the call at `stack`.

    `argument` is a keyword, a position, or any expression at that place. A value that is computed
    from several was decided by the expression that joins them. None if the source does not tell.
    """
    call = node_at(stack[0]) if stack else None
    node = argument if isinstance(argument, ast.expr) else None
    path: Path = ()
    if isinstance(call, ast.Call) and isinstance(argument, int):
        node = next(iter(call.args[argument:]), None)
    elif isinstance(call, ast.Call) and isinstance(argument, str):
        node, path = next(_passed(call, argument, []), (None, ()))
    if node is None:
        return None
    sources = Search(components).run([_Step(node, tuple(stack), path)], past_arithmetic=False)
    ends = {source.span: source for source in sources if source.kind != "passed"}
    if len(ends) != 1:
        return None
    (end,) = ends.values()
    return replace(end, text=end.text or text_of(end.span))


@dataclass(frozen=True)
class _Step:
    """What is sought is the part of `node` that `path` leads to."""

    node: ast.expr
    stack: Stack
    path: Path = ()
    hops: int = 0

    @property
    def span(self) -> Span:
        return span_of(self.node, self.stack[0])

    def to(self, node: ast.expr, path: Path = ()) -> "_Step":
        return _Step(node, self.stack, path, self.hops)

    def across(self, node: ast.expr, place: Span, callers: Stack, path: Path) -> "_Step":
        """On to another statement, which lies in the file and the function of `place`."""
        return _Step(node, (span_of(node, place), *callers), path, self.hops + 1)

    def to_binding(self, binding: Binding, place: Span, callers: Stack, path: Path) -> "_Step":
        assert binding.value
        return self.across(binding.value, place, callers, (*binding.path, *path))


class Search:
    """`components` tell where the objects that `self` may stand for were built.

    The search does not go behind the expressions in `stops_at`, such as those that made arrays.
    `callees` has, for a call that was seen to run, a place in the function that it called.
    """

    def __init__(
        self,
        components: Iterable[Component] = (),
        stops_at: Container[Span | None] = (),
        callees: Mapping[Span, Span] | None = None,
    ) -> None:
        self._stops_at, self._callees = stops_at, callees or {}
        self._built: dict[str, Stack] = {}
        for component in components:
            self._built.setdefault(component.type, (component.copy_of or component).built.spans)

    def behind(
        self, nodes: Iterable[ast.expr], stack: Sequence[Span], past_arithmetic: bool = True
    ) -> Iterator[Source]:
        """All that the expressions at `stack` came through, nearest first."""
        return self.run([_Step(node, tuple(stack)) for node in nodes], past_arithmetic)

    def run(self, starts: list[_Step], past_arithmetic: bool = True) -> Iterator[Source]:
        queue, seen = deque(starts), set[tuple[ast.expr, Path]]()
        while queue and len(seen) < MOST_STEPS:
            step = queue.popleft()
            if (key := (step.node, step.path)) in seen or len(step.path) > _LONGEST_PATH:
                continue
            seen.add(key)
            yield Source(step.span, "passed", stack=step.stack, hops=step.hops)
            if step.span in self._stops_at:
                continue
            if (earlier := self._earlier(step)) is not None:
                queue += earlier
            elif setting := _setting(step):
                yield setting
            else:
                is_constant = not any(isinstance(one, ast.Name) for one in ast.walk(step.node))
                kind: Literal["constant", "computed"] = "constant" if is_constant else "computed"
                yield Source(step.span, kind, stack=step.stack, hops=step.hops)
                if past_arithmetic:
                    queue += map(step.to, operands_of(step.node))

    def _earlier(self, step: _Step) -> list[_Step] | None:
        """The expressions that the value is taken from unchanged; None if it is made here."""
        path = step.path
        match step.node, path:
            case ast.Attribute(_, name), _ if name in _MEASURES and not _is_self(step.node.value):
                return None
            case ast.Name(name), _:
                return self._of_name(name, step) or None
            case (
                (
                    ast.Attribute(whole, key)
                    | ast.Subscript(whole, ast.Constant(str(key) | int(key)))
                ),
                _,
            ):
                return [step.to(whole, (key, *path))]
            case (
                (
                    ast.Call(ast.Attribute(whole, "get" | "pop"), [ast.Constant(str(key)), *_])
                    | ast.Call(ast.Name("getattr"), [whole, ast.Constant(str(key)), *_])
                ),
                _,
            ):
                return [step.to(whole, (key, *path))]
            case ast.IfExp(_, first, second), _:
                return [step.to(first, path), step.to(second, path)]
            case ast.BoolOp(_, choices), _:
                return [step.to(choice, path) for choice in choices]
            case ast.Tuple(parts) | ast.List(parts), (int(position), *rest):
                if -len(parts) <= position < len(parts) and not _has_star(parts):
                    return [step.to(parts[position], tuple(rest))]
            case ast.Dict(keys, values), (key, *rest):
                pairs = list(zip(keys, values, strict=True))
                named = [v for k, v in pairs if isinstance(k, ast.Constant) and k.value == key]
                spread = [step.to(value, path) for k, value in pairs if k is None]
                return [step.to(value, tuple(rest)) for value in named] or spread or None
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [inner], []), _ if (
                name in _CONVERSIONS
            ):
                return [step.to(inner, path)]
            case ast.Call() as call, _:
                return self._of_call(call, step) or None
        return None

    def _of_name(self, name: str, step: _Step) -> list[_Step]:
        place, callers, path = step.stack[0], step.stack[1:], step.path
        around = [node for node in nodes_around(step.span) if isinstance(node, ast.stmt)]
        # A comprehension or a lambda has a frame of its own, within the statement of the next.
        while callers and place.function.startswith(f"{callers[0].function}.<locals>.<"):
            place, callers = callers[0], callers[1:]
        found: list[_Step] = []
        for scope in (*(one for one in around if isinstance(one, Function)), tree_of(place.file)):
            if scope is None:
                break
            within = around[: around.index(scope)] if isinstance(scope, Function) else around
            is_own = not any(isinstance(one, Function) for one in within)
            # A part of the object may have been set by itself, as in `config.size = 4`.
            parts = (f"{name}.{path[0]}", f"{name}[{path[0]!r}]") if path else ()
            for written in (*parts, name):
                bindings, is_sure = reaching(written, scope, within if is_own else [])
                rest = path if written == name else path[1:]
                found += [step.to_binding(one, place, callers, rest) for one in bindings]
                if is_sure:
                    return found
            if isinstance(scope, Function) and name in parameters_of(scope):
                holder = next(iter(around[around.index(scope) + 1 :]), None)
                is_method = isinstance(holder, ast.ClassDef) and not _is_static(scope)
                if isinstance(holder, ast.ClassDef) and is_method and name == _first(scope):
                    built = callers if scope.name == "__init__" else None
                    return found + self._of_attribute(holder, place.file, built, step)
                title = getattr(holder, "name", "") if scope.name == "__init__" else scope.name
                known = callers if is_own else ()
                return found + _of_parameter(
                    name, scope, is_method, known or _only_call(title, step), step
                )
            if found:
                return found
        return _of_import(name, step)

    def _of_attribute(
        self, owner: ast.ClassDef, file: str, built: Stack | None, step: _Step
    ) -> list[_Step]:
        """`built` is the stack at the call of the constructor, if the caller knows it."""
        if not step.path:
            return []
        key, rest = step.path[0], step.path[1:]
        built = built or self._built.get(owner.name) or _only_call(owner.name, step)
        for holder, there in _with_bases(owner, file):
            methods = [one for one in holder.body if isinstance(one, Function)]
            for method in sorted(methods, key=lambda one: one.name not in _SETTERS):
                place = Span(there, 0, function=f"{holder.name}.{method.name}")
                callers = built if method.name == "__init__" else ()
                if bindings := reaching(f"{_first(method)}.{key}", method, [])[0]:
                    return [step.to_binding(one, place, callers, rest) for one in bindings]
                if method.name == key:
                    return _returned(method, place, (), step.to(step.node, rest))
            fields = [ast.unparse(n.target) for n in holder.body if isinstance(n, ast.AnnAssign)]
            if key in fields and (given := _given(built, str(key), fields, rest, step)):
                return given
            if bindings := bindings_in(holder).get(str(key), []):
                return [step.to_binding(bindings[-1], Span(there, 0), (), rest)]
        # A library's base class keeps what the constructor was given, as `config` or by its name.
        given = _given(built, str(key), ["config"], rest, step)
        return given or (_given(built, str(rest[0]), [], rest[1:], step) if rest else [])

    def _of_call(self, call: ast.Call, step: _Step) -> list[_Step]:
        stack = (step.span, *step.stack[1:])
        match _callee(call, step):
            case ast.ClassDef() as owner, file:
                return self._of_attribute(owner, file, stack, step)
            case ast.FunctionDef() as function, file:
                return _returned(function, Span(file, 0, function=function.name), stack, step)
        if (inside := self._callees.get(step.span)) and (called := function_at(inside)):
            return _returned(called, inside, stack, step)
        given = _passed(call, str(step.path[0]), []) if step.path else ()
        return [step.to(node, (*path, *step.path[1:])) for node, path in given]


def _callee(call: ast.Call, step: _Step) -> tuple[Function | ast.ClassDef, str] | None:
    file = step.stack[0].file
    match call.func:
        case ast.Name(name):
            return definition_of(name, file)
        case ast.Attribute(ast.Name("self"), name):
            owners = (node for node in nodes_around(step.span) if isinstance(node, ast.ClassDef))
            for holder, there in _with_bases(owner, file) if (owner := next(owners, None)) else ():
                for method in holder.body:
                    if isinstance(method, Function) and method.name == name:
                        return method, there
        case ast.Attribute(ast.Name(module), name) if source := imported(module, file):
            return None if source[1] else definition_of(name, source[0])
    return None


def _returned(function: Function, place: Span, callers: Stack, step: _Step) -> list[_Step]:
    values = (node.value for node in own_nodes(function) if isinstance(node, ast.Return))
    return [step.across(value, place, callers, step.path) for value in values if value]


def _of_parameter(
    name: str, function: Function, is_method: bool, callers: Stack, step: _Step
) -> list[_Step]:
    defaults = parameters_of(function)
    if given := _given(callers, name, list(defaults)[is_method:], step.path, step):
        return given
    default = defaults[name]
    return [step.across(default, step.stack[0], (), step.path)] if default and callers else []


def _given(callers: Stack, name: str, names: list[str], rest: Path, step: _Step) -> list[_Step]:
    """The argument for `name`. A decorator that only hands its own on is looked past."""
    for depth, place in enumerate(callers):
        call = node_at(place)
        if not isinstance(call, ast.Call):
            break
        written = argument_for(call, name, names)
        if not written and (bound := _bound_earlier(call, name, place)):
            return [step.across(bound, place, callers[depth + 1 :], rest)]
        if written or not _hands_on(call, place):
            passed = _passed(call, name, names)
            return [step.across(n, place, callers[depth + 1 :], (*p, *rest)) for n, p in passed]
    return []


def _bound_earlier(call: ast.Call, name: str, place: Span) -> ast.expr | None:
    """The keyword that `functools.partial` gave to the function that is called."""
    scope = function_at(place) or tree_of(place.file)
    for binding in bindings_in(scope).get(ast.unparse(call.func), ()) if scope else ():
        match binding.value:
            case ast.Call(maker) as made if full_name(maker, place.file) == "functools.partial":
                return argument_for(made, name, [])
    return None


def _passed(call: ast.Call, name: str, names: list[str]) -> Iterator[tuple[ast.expr, Path]]:
    if argument := argument_for(call, name, names):
        yield argument, ()
    else:
        yield from ((one.value, (name,)) for one in call.keywords if one.arg is None)


def _hands_on(call: ast.Call, place: Span) -> bool:
    function = next((node for node in nodes_around(place) if isinstance(node, Function)), None)
    return bool(function and function.args.vararg and _has_star(call.args))


def _only_call(name: str, step: _Step) -> Stack:
    """With no stack to go by: the call of this function or class, if the project has just one."""
    calls = [call for file in _files(step) for call in calls_of(name, file)] if name else []
    return tuple(calls) if len(calls) == 1 else ()


def _of_import(name: str, step: _Step) -> list[_Step]:
    file, known_as = imported(name, step.stack[0].file) or ("", "")
    keys = (known_as, *step.path) if known_as else step.path
    bindings = (
        reaching(str(keys[0]), tree, [])[0] if file and keys and (tree := tree_of(file)) else []
    )
    return [step.to_binding(one, Span(file, 0), (), keys[1:]) for one in bindings]


def _setting(step: _Step) -> Source | None:
    """The flag or the config line that is meant, where a library handed the settings over."""
    keys = [key for key in step.path if isinstance(key, str)]
    if not keys or _is_self(step.node):
        return None
    is_parsed = isinstance(step.node, ast.Call) and "parse_" in ast.unparse(step.node.func)
    if is_parsed and (flag := settings.flag(keys[0], _files(step))):
        span, name, given = flag
        if given is None:
            return Source(
                span, "constant", f"the default of {name}", text_of(span), (), step.hops + 1
            )
        return Source(span, "flag", name, given, (), step.hops + 1)
    if line := settings.config_line(keys, _files(step)):
        return Source(line[0], "config", ".".join(keys), line[1], (), step.hops + 1)
    return None


def _files(step: _Step) -> list[str]:
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    return files_used_by(
        [*(span.file for span in step.stack), *filter(is_users, [script] if script else [])]
    )


def _with_bases(owner: ast.ClassDef, file: str) -> list[tuple[ast.ClassDef, str]]:
    found = [(owner, file)]
    for holder, there in found:
        for base in holder.bases:
            match definition_of(ast.unparse(base), there):
                case ast.ClassDef() as parent, source if (parent, source) not in found:
                    found.append((parent, source))
    return found


def operands_of(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions that `node` computes with. The name of a function is not one of them."""
    for part in ast.iter_child_nodes(node):
        if isinstance(node, ast.Call) and part is node.func:
            if isinstance(part, ast.Attribute) and not _is_self(part.value):
                yield part.value
        elif isinstance(part, ast.expr):
            yield part
        else:
            yield from operands_of(part)


def _is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


def _first(method: Function) -> str:
    return next(iter(parameters_of(method)), "")


def _is_static(function: Function) -> bool:
    return "staticmethod" in map(ast.unparse, function.decorator_list)


def _has_star(parts: list[ast.expr]) -> bool:
    return any(isinstance(part, ast.Starred) for part in parts)
