"""An op's operands: in the record, in the source, and in a table such as a noise schedule."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvet.analysis.lineage import parents
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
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


def end_behind(value: Value) -> tuple[Op, int] | None:
    """The `linspace` that alone made `value`, if a place at its end of 0 or 1 was picked.

    The number is the position of that end among its operands.
    """
    picked: list[int] = []
    while (op := value.op) and op.name != "linspace":
        is_lookup = op.kind in (Kind.INDEX, Kind.GATHER)
        sources = set(parents(value)[:1] if is_lookup else parents(value))
        if len(sources) != 1:
            return None
        picked += _places(op) if is_lookup else ()
        value = sources.pop()
    if op is None:
        return None
    ends = zip(op.operands, ({0}, {-1, value.shape[0] - 1}), strict=False)
    found = [n for n, (end, places) in enumerate(ends) if end in (0, 1) and places & {*picked}]
    return (op, found[0]) if len(found) == 1 else None


def _places(lookup: Op) -> list[int]:
    index = lookup.args.get("index")
    first = index[0] if isinstance(index, tuple) and index else index
    places = first.array if isinstance(first, Value) else first
    return np.ravel(places).tolist() if isinstance(places, int | np.ndarray) else []
