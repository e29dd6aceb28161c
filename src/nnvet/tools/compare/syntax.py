"""What a statement reads and writes, and the objects that those names stand for in a frame."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from types import FrameType
from typing import Any

from nnvet.analysis.decisions import Search
from nnvet.model.location import Span
from nnvet.source.bindings import Function
from nnvet.source.text import node_at, span_of, text_of, tree_of

_CLOCK = re.compile(r"\b(time|perf_counter|monotonic|process_time|now|default_timer)(_ns)?\(\)")


@dataclass(frozen=True, eq=False)
class Statement:
    """Of a compound statement, only the header."""

    span: Span  # of the expression that it evaluates
    reads: tuple[ast.expr, ...]
    targets: tuple[ast.expr, ...]
    touched: tuple[ast.expr, ...]  # that it may change in place
    is_loop: bool
    has_set: bool
    callees: frozenset[str]  # the last part of each name that it calls


@cache
def statements_in(file: str) -> dict[int, Statement]:
    """By line."""
    found: dict[int, Statement] = {}
    for node in ast.walk(tree) if (tree := tree_of(file)) else ():
        if isinstance(node, ast.stmt) and not isinstance(node, Function | ast.ClassDef):
            value = getattr(node, "value", None) or getattr(node, "iter", None)
            value = value or getattr(node, "test", None) or node
            last = node.lineno if value is node else value.end_lineno
            last = last if hasattr(node, "body") else node.end_lineno
            statement = _statement(node, value, span_of(value, Span(file, 0)))
            found.update(dict.fromkeys(range(node.lineno, (last or node.lineno) + 1), statement))
    return found


def _statement(node: ast.stmt, value: ast.expr | ast.stmt, span: Span) -> Statement:
    written = [*getattr(node, "targets", ()), *filter(None, [getattr(node, "target", None)])]
    targets = [one for target in written for one in _unpacked(target)]
    touched = [one.value for one in targets if isinstance(one, ast.Subscript)]
    match node:
        case ast.AugAssign():
            touched += targets
        case ast.Expr(ast.Call(ast.Attribute(receiver), arguments)):
            touched += [receiver, *arguments]
        case ast.Expr(ast.Call(_, arguments)):
            touched += arguments
    parts = [] if value is node else list(ast.walk(value))
    measures = {inner for one in parts if _is_measure(one) for inner in ast.walk(one)}
    reads: list[ast.expr] = [
        one
        for one in parts
        if one not in measures and isinstance(one, ast.Name | ast.Attribute | ast.Subscript)
    ]
    reads += [one.slice for one in targets if isinstance(one, ast.Subscript)]
    called = (one.func for one in parts if isinstance(one, ast.Call))
    callees = frozenset(getattr(one, "id", None) or getattr(one, "attr", "") for one in called)
    has_set = any(isinstance(one, ast.Set | ast.SetComp) for one in parts) or "set" in callees
    is_loop = isinstance(node, ast.For)
    lists = (*reads, *touched), tuple(targets), tuple(touched)
    return Statement(span, *lists, is_loop, has_set, callees)


def _is_measure(node: ast.AST) -> bool:
    """An array's size says nothing of its elements."""
    match node:
        case ast.Attribute(ast.Name() | ast.Attribute(), name):
            return name in ("shape", "size", "ndim", "numel", "dim", "dtype", "device")
        case ast.Call(ast.Name("len"), [ast.Name() | ast.Attribute()]):
            return True
    return False


def _unpacked(target: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        yield from (one for part in target.elts for one in _unpacked(part))
    else:
        yield target.value if isinstance(target, ast.Starred) else target


def looked_up(node: ast.expr, variables: dict[str, Any], frame: FrameType) -> Any:
    """None if it would take the script's own code to tell."""
    match node:
        case ast.Name(name):
            return variables[name] if name in variables else frame.f_globals.get(name)
        case ast.Constant(constant):
            return constant
        case ast.Attribute(whole, name):
            try:
                return object.__getattribute__(looked_up(whole, variables, frame), "__dict__")[name]
            except (AttributeError, KeyError):
                return None
        case ast.Subscript(whole, index):
            holder, key = looked_up(whole, variables, frame), looked_up(index, variables, frame)
            if type(holder) is dict and type(key) in (str, int):
                return holder.get(key)
            if type(holder) in (list, tuple) and type(key) is int:
                return next(iter(holder[key:][:1]), None)
    return None


@cache
def fixed_words(span: Span) -> list[str]:
    """The pieces of text that the call at `span` writes out itself."""
    parts = ast.walk(node) if (node := node_at(span)) else ()
    texts = [one for one in parts if isinstance(one, ast.Constant) and isinstance(one.value, str)]
    texts.sort(key=lambda one: -len(str(one.value)))
    pieces = (re.split(r"\{[^}]*\}|%[-\d.]*[dfegsr]", str(one.value)) for one in texts)
    return [one for part in pieces for one in part if re.search(r"[^\W\d]{2}", one)]


@cache
def clocks_in(stack: tuple[Span, ...]) -> int:
    """How many of the things that the call at `stack` prints come from a clock."""
    call = node_at(stack[0])
    if not isinstance(call, ast.Call):
        return 0
    fields = [one.value for one in ast.walk(call) if isinstance(one, ast.FormattedValue)]
    parts = [*fields, *(one for one in call.args if not isinstance(one, ast.JoinedStr))]
    made = (
        [one for one in Search().behind([part], stack) if one.kind != "passed"] for part in parts
    )
    return sum(any(_CLOCK.search(text_of(one.span)) for one in sources) for sources in made)
