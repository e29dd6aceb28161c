"""An op's operands, in the record and in the source."""

import ast
from collections.abc import Callable
from typing import Any

from nnvet.model.graph import Op, Value
from nnvet.model.location import Span
from nnvet.source.names import last_name
from nnvet.source.text import node_at, span_of


def operand(op: Op, position: int) -> Value | None:
    given = op.operands[position] if position < len(op.operands) else None
    return given if isinstance(given, Value) else None


def count_where(value: Value | None, test: Callable[[Any], Any]) -> int:
    return int(test(value.contents.array).sum()) if value and value.contents else 0


def zeros_in(value: Value | None) -> int:
    return count_where(value, lambda elements: elements == 0)


def written(op: Op, which: Value | int | None) -> Span | None:
    """Where the script's own line writes out an operand, or the operand at a position."""
    span = op.site.span
    if isinstance(which, Value):
        which = next((n for n, given in enumerate(op.operands) if given is which), None)
    if span is None or which is None:
        return None
    parts: list[ast.expr] = []
    match node_at(span):
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            parts = [left, right]
        # Keras's functions call those of the back end that have the same name.
        case ast.Call(function, given) if (
            op.site.direct or last_name(function, span.file) == op.name
        ):
            is_method = isinstance(function, ast.Attribute) and len(given) < len(op.operands)
            parts = [function.value, *given] if is_method else given  # type: ignore[attr-defined]
    return span_of(parts[which], span) if len(parts) >= len(op.operands) > which else None
