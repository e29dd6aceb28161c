"""The tree as lines of text, and as a table for the JSON report."""

import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from typing import Any

from nnvet.analysis.wording import counted, shape_text
from nnvet.runner.trace.tree import Arrays, Node

MOST_LEAVES = 6  # of one argument; a larger one, such as a tree of weights, is only counted
_USUAL_DTYPE = "float32"


def as_lines(nodes: Iterable[Node], within: str = "", indent: str = "") -> Iterator[str]:
    """`within` is the path of the model that the nodes were called in."""
    for _, group in groupby(nodes, _likeness):
        first, *others = group
        name = _name(first, within)
        if last := next((n for n in reversed(others) if n.path != first.path), None):
            name = f"{name} to {_name(last, within).rpartition('.')[2]}"
        count = sum(node.count for node in (first, *others))
        if first.dropped:
            yield f"{indent}... {counted(first.dropped, 'call')} with other shapes"
        yield indent + _line(first, name, count)
        if first.folded and first.children:
            yield f"{indent}  ... {counted(first.folded, 'other call')}"
        yield from as_lines(first.children.values(), first.path or within, indent + "  ")


def _likeness(node: Node) -> Hashable:
    """The same for the blocks of a stack, whose paths differ only in their numbers."""
    inner = tuple((_likeness(child), child.count) for child in node.children.values())
    name = re.sub(r"\d+", "", node.path) if node.path else node.variable
    return node.type, name, node.inputs, node.outputs, node.raised, node.dropped, node.folded, inner


def _name(node: Node, within: str) -> str:
    name = node.path.removeprefix(f"{within}.") or node.variable
    return "" if name == node.type else name


def _line(node: Node, name: str, count: int) -> str:
    line = f"{name}: " * bool(name) + f"{node.type}({_arrays_text(node.inputs)})"
    if node.raised:
        line += " -> raised"
    elif node.outputs:
        unnamed = tuple(
            (n.removeprefix("output"), shape, dtype) for n, shape, dtype in node.outputs
        )
        line += f" -> {_arrays_text(unnamed)}"
    if count > 1:
        line += f"  x{count:,}"
    if node.folded and not node.children:
        line += f"  ({counted(node.folded, 'call')} inside)"
    return line + "".join(f"  [{mark}]" for mark in node.marks)


def _arrays_text(arrays: Arrays) -> str:
    parts = []
    for argument, group in groupby(arrays, lambda array: re.split(r"[.\[]", array[0])[0]):
        leaves = list(group)
        if len(leaves) > MOST_LEAVES:
            parts.append(f"{argument}=" * bool(argument) + f"<{len(leaves)} arrays>")
            continue
        for name, shape, dtype in leaves:
            label = "" if re.fullmatch(r"(\[\d+\])*", name) else f"{name.lstrip('.')}="
            parts.append(label + shape_text(shape) + f" {dtype}" * (dtype != _USUAL_DTYPE))
    return ", ".join(parts)


def as_table(nodes: Iterable[Node]) -> dict[str, list[dict[str, Any]]]:
    """Each component under the names of its callers, with each set of shapes that it had."""
    table: dict[str, list[dict[str, Any]]] = {}

    def visit(node: Node, callers: str, within: str) -> None:
        key = callers + (_name(node, within) or node.type)
        entry = {"inputs": _shapes(node.inputs), "outputs": _shapes(node.outputs)}
        if entry not in table.setdefault(key, []):
            table[key].append(entry)
        for child in node.children.values():
            visit(child, f"{key}/", node.path or within)

    for node in nodes:
        visit(node, "", "")
    return table


def _shapes(arrays: Arrays) -> dict[str, list[int]]:
    return {name: list(shape) for name, shape, _ in arrays}
