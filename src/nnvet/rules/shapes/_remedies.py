"""Edits that several rules propose. Where frameworks differ, a trial tells which form runs."""

import ast

from nnvet.model.changes import EditSource
from nnvet.model.findings import Proposal
from nnvet.model.graph import Shape
from nnvet.model.location import Span
from nnvet.source import edits
from nnvet.source.text import node_at

Proposals = tuple[Proposal, ...]


def resized(argument: Span | None, size: int | None) -> Proposals:
    """Nothing if all that is known is the call, and not which of its arguments is the size."""
    is_size = argument and isinstance(node_at(argument), ast.Constant | ast.Name | ast.BinOp)
    edit = edits.replace(argument, str(size)) if is_size and size else None
    return edits.propose(f"{size} is needed", edit)


def wrapped(span: Span | None, why: str, *forms: str) -> Proposals:
    return tuple(one for form in forms for one in edits.propose(why, edits.wrap(span, form)))


def with_keyword(span: Span | None, name: str, text: str) -> Proposals:
    return edits.propose(f"it needs {name}={text}", edits.set_keyword(span, name, text))


def renamed(call: Span | None, name: str, why: str) -> Proposals:
    """Another function or method, with the same arguments."""
    match call and node_at(call):
        case ast.Call(ast.Attribute() as callee) if call and callee.end_col_offset:
            line, end = callee.end_lineno or callee.lineno, callee.end_col_offset
            word = Span(call.file, line, line, end - len(callee.attr.encode()), end, call.function)
            return edits.propose(why, EditSource(word, name))
    return ()


def with_shape(span: Span | None, have: Shape, needed: Shape) -> Proposals:
    """By indexing or flattening, so that no size is written into the source."""
    why, left, index = f"{needed} is needed", list(have), []
    for size in needed:
        while left[:1] == [1] and size != 1:
            index.append(str(left.pop(0) - 1))
        index.append(":" if left[:1] == [size] and left.pop(0) else "None" if size == 1 else "")
    if all(index) and set(left) <= {1}:
        return wrapped(span, why, f"{{}}[{', '.join(index + ['0'] * len(left))}]")
    return wrapped(span, why, "{}.flatten(1)") if len(needed) == 2 < len(have) else ()
