"""Chooses what of a tree is shown. The path to a call that raised always is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from nnvet.model.errors import InputError
from nnvet.runner.trace.drawing import as_lines
from nnvet.runner.trace.tree import Node

SCREEN = 40  # lines, which leave room for a finding in a tall terminal
_HINT = "Libraries' insides are folded: --name TYPE or --depth N shows them."


@dataclass(frozen=True)
class Limits:
    depth: int | None = None
    names: tuple[str, ...] = ()  # shell-style patterns

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 1:
            raise InputError(f"the depth must be 1 or more, not {self.depth}")

    def applied_to(self, nodes: Sequence[Node]) -> list[Node]:
        chosen = [_cut(node, self.depth) for node in (self._named(nodes) if self.names else nodes)]
        if self.names and not any(node.raised for node in chosen):
            chosen += [_cut(node, 1) for node in nodes if node.raised]
        return chosen

    def lines_of(self, nodes: Sequence[Node]) -> list[str]:
        """With no limit given, a tree that overflows the screen shows the user's own code."""
        lines = list(as_lines(nodes))
        if self.depth or self.names or len(lines) <= SCREEN:
            return lines
        folded = list(as_lines(_folded(node, with_parts=True) for node in nodes))
        if len(folded) > SCREEN:
            folded = list(as_lines(_folded(node, with_parts=False) for node in nodes))
        return [*folded, _HINT] if len(folded) < len(lines) else lines

    def _named(self, nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            words = (node.type, node.path, node.path.rpartition(".")[2], node.variable)
            if any(fnmatchcase(word, name) for word in words if word for name in self.names):
                yield node
            else:
                for inner in self._named(node.children.values()):
                    yield replace(inner, count=inner.count * node.count)


def _cut(node: Node, depth: int | None) -> Node:
    if depth is None:
        return node
    return _with(node, lambda child: depth > 1 or child.raised, lambda one: _cut(one, depth - 1))


def _folded(node: Node, with_parts: bool, is_entry: bool = True) -> Node:
    """All that the user's code calls is kept, and within a library only the way to more of it.

    `with_parts` also keeps the first level within each of the library's models.
    """

    def is_kept(child: Node) -> bool:
        return node.is_users or (with_parts and is_entry) or child.raised or _holds_users(child)

    left_out = (child for child in node.children.values() if not is_kept(child))
    kept = _with(node, is_kept, lambda child: _folded(child, with_parts, node.is_users))
    return replace(kept, folded=sum(map(_calls, left_out)))


def _with(node: Node, is_kept: Callable[[Node], bool], change: Callable[[Node], Node]) -> Node:
    kept = {key: change(child) for key, child in node.children.items() if is_kept(child)}
    return replace(node, children=kept)


def _holds_users(node: Node) -> bool:
    return node.is_users or any(map(_holds_users, node.children.values()))


def _calls(node: Node) -> int:
    return node.count * (1 + sum(map(_calls, node.children.values())))
