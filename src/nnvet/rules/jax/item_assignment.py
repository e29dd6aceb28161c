"""`x[i] = y` on a JAX array."""

import ast
from collections.abc import Collection

from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source import edits
from nnvet.source.text import node_at, statement_at

_METHODS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    if not isinstance(crash.error, TypeError) or "JAX arrays are immutable" not in str(crash.error):
        return None
    span = crash.site.span
    form = None
    if span and _is_written_at(span):
        frame = next((one for one in crash.frames if one.component.is_users), None)
        form = _rewritten(span, {*frame.inputs, *frame.outputs} if frame else ())
        words = "a JAX array cannot be written in place"
        fix = f"write `{form or 'x = x.at[index].set(value)'}`, which makes a changed copy"
    else:
        words = "a library writes in place into the JAX array that it is given here"
        fix = "pass it a NumPy copy, np.array(x), or use JAX's own form of the function"
    return Finding(
        "item-assignment",
        Severity.ERROR,
        f"{words}; use {form}" if form else words,
        span,
        span,
        fix,
        evidence={"rewritten": form},
        proposals=edits.propose(
            "it makes a changed copy",
            edits.replace(edits.statement_at(span), form) if form else None,
        ),
        labels=labelled((span, "writes in place")),
    )


def _is_written_at(span: Span) -> bool:
    """As opposed to inside a library function that is called there."""
    return not isinstance(node_at(span), ast.Call)


def _rewritten(span: Span, arrays: Collection[str]) -> str | None:
    match statement_at(span):
        case ast.Assign([ast.Subscript() as target], value):
            method = "set"
        case ast.AugAssign(ast.Subscript() as target, operator, value):
            method = _METHODS.get(type(operator), "set")
            value = ast.BinOp(target, operator, value) if method == "set" else value
        case _:
            return None
    array, indices = target.value, [target.slice]
    # In `grid[i][j] = v`, the row is a copy already.
    while isinstance(array, ast.Subscript) and _is_part_of_array(array, arrays):
        indices.insert(0, array.slice)
        array = array.value
    parts = [one for i in indices for one in (i.elts if isinstance(i, ast.Tuple) else [i])]
    name, index = ast.unparse(array), ", ".join(map(ast.unparse, parts))
    return f"{name} = {name}.at[{index}].{method}({ast.unparse(value)})"


def _is_part_of_array(node: ast.expr, arrays: Collection[str]) -> bool:
    return isinstance(node, ast.Subscript) and (
        ast.unparse(node.value) in arrays or _is_part_of_array(node.value, arrays)
    )
