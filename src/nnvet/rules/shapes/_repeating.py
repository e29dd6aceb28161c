"""The edit that repeats the inputs which an expansion of the batch left behind."""

import ast
import re
from collections.abc import Collection, Iterator

from nnvet.analysis.shapes.expansions import Expansion
from nnvet.model.changes import EditSource
from nnvet.model.findings import Proposal
from nnvet.model.graph import Value
from nnvet.model.location import Span
from nnvet.source import edits
from nnvet.source.names import written_as
from nnvet.source.text import node_at, span_of

# For each framework: copies in blocks, a b a b, and copies side by side, a a b b.
_FUNCTIONS = (
    ("torch.cat", "torch.repeat_interleave"),
    ("jax.numpy.concatenate", "jax.numpy.repeat"),
    ("keras.ops.concatenate", "keras.ops.repeat"),
    ("tensorflow.concat", "tensorflow.repeat"),
)


def repeated(
    place: Span | None, behind: dict[str, Value], expansion: Expansion, line: Span | None
) -> Iterator[Proposal]:
    """`behind` are variables of the code at `place`. `line` is where `expansion` is written."""
    node = node_at(place) if place else None
    if place is None or node is None:
        return
    axes = {name: value.shape.index(expansion.before) for name, value in behind.items()}
    ways = [dict.fromkeys(axes, one) for one in _as_written(line, place) if not any(axes.values())]
    ways += (
        {name: one.replace("AXIS", str(axis)) for name, axis in axes.items()}
        for one in _by_library(expansion, place.file)
    )
    for way in ways:
        if found := list(_edits(node, place, way)):
            yield Proposal(tuple(found), "the other inputs have to be repeated too")


def _as_written(line: Span | None, place: Span) -> list[str]:
    """The user's own way keeps the variable that counts the copies."""
    call = line and (line.file, line.function) == (place.file, place.function) and node_at(line)
    match call:
        case (
            ast.Call(ast.Attribute(ast.Name(name), "repeat_interleave"))
            | ast.Call(_, [ast.Name(name), *_])
            | ast.Call(_, [ast.BinOp(ast.List([ast.Name(name)]) | ast.Tuple([ast.Name(name)])), *_])
        ):
            return [re.sub(rf"(?<![\w.]){name}\b(?!=)", "{}", ast.unparse(call))]
    return []


def _by_library(expansion: Expansion, file: str) -> Iterator[str]:
    in_blocks, count = expansion.is_in_blocks, expansion.after // expansion.before
    for join, interleave in _FUNCTIONS if in_blocks is not None else ():
        if "__import__" not in (name := written_as(join if in_blocks else interleave, file)):
            yield f"{name}([{{}}] * {count}, AXIS)" if in_blocks else f"{name}({{}}, {count}, AXIS)"


def _edits(node: ast.AST, place: Span, templates: dict[str, str]) -> Iterator[EditSource]:
    for part in ast.iter_child_nodes(node):
        text = ast.unparse(part.value if isinstance(part, ast.keyword) else part)
        if isinstance(part, ast.expr) and text in templates:
            yield from filter(None, [edits.wrap(span_of(part, place), templates[text])])
        elif isinstance(part, ast.expr | ast.keyword) and (keys := _keys_of(text, templates)):
            whole = part.value if isinstance(part, ast.keyword) else part
            items = (f"{key}: {templates[name].replace('{}', name)}" for name, key in keys.items())
            yield EditSource(span_of(whole, place), f"{{**{text}, {', '.join(items)}}}")
        elif not isinstance(part, ast.Attribute | ast.Subscript):
            yield from _edits(part, place, templates)


def _keys_of(holder: str, names: Collection[str]) -> dict[str, str]:
    """Of the names, those that are items of the dict `holder`, each with its key."""
    items = (re.fullmatch(rf"{re.escape(holder)}\[(['\"]\w+['\"])\]", name) for name in names)
    return {item[0]: item[1] for item in items if item}
