"""Which statements may have given a name, an attribute or a parameter its value."""

import ast
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from nnvet.model.location import Span
from nnvet.source.frames import is_users
from nnvet.source.text import node_at, nodes_around, span_of, tree_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Key = str | int  # an attribute's name, or a key or a position in a container


@dataclass(frozen=True)
class Binding:
    """`statement` gives a name the part of `value` that `path` leads to."""

    statement: ast.stmt
    value: ast.expr | None
    path: tuple[Key, ...] = ()


def function_at(span: Span) -> Function | None:
    return next((node for node in nodes_around(span) if isinstance(node, Function)), None)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The statements, in order, less those inside other functions and classes."""
    for part in ("body", "handlers", "cases", "orelse", "finalbody"):
        for node in getattr(scope, part, ()):
            yield node
            if not isinstance(node, Function | ast.ClassDef):
                yield from own_nodes(node)


@lru_cache(maxsize=16)
def all_statements(tree: ast.Module) -> list[ast.AST]:
    """Many times quicker than a walk of every expression."""
    found = list(own_nodes(tree))
    for node in found:
        found += own_nodes(node) if isinstance(node, Function | ast.ClassDef) else ()
    return found


@lru_cache(maxsize=512)
def bindings_in(scope: ast.AST) -> dict[str, list[Binding]]:
    """By target as it is written: `x`, `self.size`, `batch['x']`."""
    found: dict[str, list[Binding]] = {}
    for node in own_nodes(scope):
        for target, binding in _bound_by(node):
            found.setdefault(ast.unparse(target), []).append(binding)
    return found


def _bound_by(node: ast.AST) -> Iterator[tuple[ast.expr, Binding]]:
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _unpacked(target, Binding(node, value))
        case ast.AnnAssign(target, _, ast.expr() as value):
            yield target, Binding(node, value)
        case ast.AugAssign(target, operator, value):
            yield target, Binding(node, ast.copy_location(ast.BinOp(target, operator, value), node))
        case ast.For(target, values):
            yield from (
                (one, Binding(node, values)) for one, _ in _unpacked(target, Binding(node, None))
            )
        case ast.With(items):
            for item in items:
                if item.optional_vars:
                    yield item.optional_vars, Binding(node, item.context_expr)
        case ast.Expr(ast.Call(ast.Attribute(whole, "append" | "extend" | "insert"), [*_, part])):
            grown = ast.copy_location(ast.BinOp(whole, ast.Add(), part), node)
            yield whole, Binding(node, grown)


def _unpacked(target: ast.expr, whole: Binding) -> Iterator[tuple[ast.expr, Binding]]:
    if not isinstance(target, ast.Tuple | ast.List):
        yield (target.value if isinstance(target, ast.Starred) else target), whole
        return
    back = 0
    for position, part in enumerate(target.elts):
        back = len(target.elts) if isinstance(part, ast.Starred) else back
        path = (*whole.path, position - back)
        yield from _unpacked(part, Binding(whole.statement, whole.value, path))


def reaching(name: str, scope: ast.AST, around: list[ast.stmt]) -> tuple[list[Binding], bool]:
    """The bindings that may hold at the first of `around`, latest first, and whether one must.

    `around` is a statement and those that hold it, or empty for the end of `scope`.
    """
    blocks = [block for holder in (*around[1:], scope) for block in blocks_of(holder)]
    way = [block for block in blocks if not around or any(one in block for one in around)]
    passed_by = [one for block in blocks if block not in way for one in block]
    bindings = bindings_in(scope).get(name, [])
    found = []
    for binding in reversed(bindings):
        statement = binding.statement
        if around and (statement.lineno, statement.col_offset) >= _start(around[0]):
            continue
        if any(_start(one) <= _start(statement) <= _end(one) for one in passed_by):
            continue  # the other arm of an `if`
        found.append(binding)
        if any(statement in block for block in way):
            return found + _carried(bindings, around, statement), True
    return found + _carried(bindings, around, None), False


def _carried(all_: list[Binding], around: list[ast.stmt], sure: ast.stmt | None) -> list[Binding]:
    """Those further down a loop, which hold in its next turn unless `sure` comes in between."""
    loops = (one for one in around[1:] if isinstance(one, ast.For | ast.While))
    ends = [_end(loop) for loop in loops if sure is None or _start(sure) < _start(loop)]
    return [one for one in all_ if ends and _start(around[0]) < _start(one.statement) < max(ends)]


def blocks_of(holder: ast.AST) -> list[list[ast.stmt]]:
    blocks = (getattr(holder, name, None) for name in ("body", "orelse", "finalbody"))
    return [block for block in blocks if block and isinstance(block, list)]


def _start(node: ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def parameters_of(function: Function) -> dict[str, ast.expr | None]:
    """Each named parameter, in order, with its default."""
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults]
    pairs = zip(positional + signature.kwonlyargs, defaults + signature.kw_defaults, strict=True)
    return {parameter.arg: default for parameter, default in pairs}


def argument_for(call: ast.Call, name: str, names: list[str]) -> ast.expr | None:
    """What `call` writes out for the parameter `name`, which is one of `names`."""
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    for parameter, argument in zip(names, call.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        given[parameter] = argument
    return given.get(name)


def calls_of(name: str, file: str) -> list[Span]:
    """The text is searched first, since a walk of a whole file's tree is slow."""
    calls = []
    for number, line in enumerate(linecache.getlines(file), 1):
        for found in re.finditer(rf"\b{name}\(".encode(), line.encode()) if name in line else ():
            place = Span(file, number, number, found.start(), found.end())
            if isinstance(call := node_at(place), ast.Call):
                calls.append(span_of(call, place))
    return calls


def definition_of(name: str, file: str) -> tuple[Function | ast.ClassDef, str] | None:
    """The user's function or class that is called `name` at the top of `file`, and its file."""
    for there, known_as in [(file, name), *filter(None, [imported(name, file)])]:
        for node in own_nodes(tree) if (tree := tree_of(there)) else ():
            if isinstance(node, Function | ast.ClassDef) and node.name == known_as:
                return node, there
    return None


def imported(name: str, file: str) -> tuple[str, str] | None:
    """The user's file that `name` is imported from, and its name there: "" for the module."""
    tree = tree_of(file)
    return _imports(tree, file).get(name) if tree else None


def files_used_by(files: list[str]) -> list[str]:
    """`files`, and the user's files that they import, at any remove."""
    found = list(dict.fromkeys(files))
    for file in found:
        sources = _imports(tree, file).values() if (tree := tree_of(file)) else ()
        found += dict.fromkeys(source for source, _ in sources if source not in found)
    return found


@lru_cache(maxsize=64)
def _imports(tree: ast.Module, file: str) -> dict[str, tuple[str, str]]:
    found = {}
    for node in own_nodes(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            package = getattr(node, "module", None) or ""
            if source := _file_of(f"{package}.{alias.name}", file):
                found[alias.asname or alias.name] = (source, "")
            elif package and (source := _file_of(package, file)):
                found[alias.asname or alias.name] = (source, alias.name)
    return found


@lru_cache(maxsize=1024)
def _file_of(module: str, importer: str) -> str | None:
    """Looks beside the importer and above it, which covers relative imports too."""
    parts = module.strip(".").split(".")
    for folder in Path(importer).parents:
        base = folder.joinpath(*parts)
        for path in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
            if path.is_file() and is_users(str(path)):
                return str(path)
    return None
