"""The text and syntax behind a span."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache

from nnvet.model.location import Span
from nnvet.source.frames import display_path

_trees: dict[str, tuple[list[str], ast.Module | None]] = {}


def line_at(file: str, line: int) -> str:
    return linecache.getline(file, line).rstrip("\r\n")


def character_at(file: str, line: int, offset: int) -> int:
    """A span's columns count UTF-8 bytes. Pages and SARIF count characters."""
    source = line_at(file, line).encode(errors="replace")
    return len(source[:offset].decode(errors="ignore")) if source else offset


def where(span: Span | None) -> str:
    """`train.py:12`, for use in a sentence."""
    return f"{display_path(span.file)}:{span.line}" if span else "library code"


def tree_of(file: str) -> ast.Module | None:
    """The same tree for as long as `linecache` holds the same lines."""
    lines = linecache.getlines(file)
    if file not in _trees or _trees[file][0] is not lines:
        _trees[file] = lines, _parse("".join(lines))
    return _trees[file][1]


@lru_cache(maxsize=32)
def _parse(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def nodes_in(file: str) -> Iterator[ast.AST]:
    """A file that cannot be parsed has none."""
    return ast.walk(tree) if (tree := tree_of(file)) else iter(())


def span_of(node: ast.expr | ast.stmt, within: Span) -> Span:
    """The span of `node`, which lies in the same file and function as `within`."""
    lines, columns = (node.lineno, node.end_lineno), (node.col_offset, node.end_col_offset)
    return Span(within.file, *lines, *columns, within.function)


def nodes_around(span: Span) -> list[ast.expr | ast.stmt]:
    """The expressions and statements that hold `span`, innermost first."""
    tree = tree_of(span.file)
    return list(_around(tree, span)) if tree else []


@lru_cache(maxsize=4096)
def _around(tree: ast.Module, span: Span) -> tuple[ast.expr | ast.stmt, ...]:
    return tuple(_holders(tree, span))[::-1]


def _holders(parent: ast.AST, span: Span) -> Iterator[ast.expr | ast.stmt]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, ast.expr | ast.stmt):
            yield from _holders(node, span)
        elif _holds(node, span):
            yield node
            yield from _holders(node, span)
            return


def _holds(node: ast.expr | ast.stmt, span: Span) -> bool:
    last = node.end_lineno or node.lineno
    if span.column is None or span.end_column is None:
        return isinstance(node, ast.stmt) and node.lineno <= span.line <= last
    starts_before = (node.lineno, node.col_offset) <= (span.line, span.column)
    end = (span.end_line or span.line, span.end_column)
    return starts_before and end <= (last, node.end_col_offset or 0)


def node_at(span: Span) -> ast.expr | ast.stmt | None:
    return next(iter(nodes_around(span)), None)


def statement_at(span: Span) -> ast.stmt | None:
    return next((node for node in nodes_around(span) if isinstance(node, ast.stmt)), None)


def arguments_at(span: Span) -> list[ast.expr]:
    """All that the call at `span` is given, by position or by keyword."""
    call = node_at(span)
    return [*call.args, *(one.value for one in call.keywords)] if isinstance(call, ast.Call) else []


def text_of(span: Span) -> str:
    """The code at `span`, on one line."""
    node = node_at(span)
    return (
        ast.unparse(node) if isinstance(node, ast.expr) else line_at(span.file, span.line).strip()
    )
