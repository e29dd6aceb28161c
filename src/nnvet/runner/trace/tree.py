"""The calls of a run as a tree, folded as it grows so that a long run needs no more memory."""

import ast
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from threading import get_ident

from nnvet.model.graph import Call, Shape, Value
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.runner.trace.marks import Marker
from nnvet.source.text import node_at

CHECK = "trace"
MOST_VARIANTS = 4  # of the shapes at one call; the last place goes to the latest
MOST_CHILDREN = 1000  # nobody reads more, and equal calls are folded by then

Arrays = tuple[tuple[str, Shape, str], ...]  # the name, shape and dtype of each


@dataclass(eq=False)
class Node:
    """Calls that were alike, in their shapes and in all that they called."""

    type: str
    path: str = ""
    site: Site = field(default_factory=Site)
    inputs: Arrays = ()
    outputs: Arrays = ()
    raised: bool = False
    is_users: bool = False
    folded: int = 0  # calls inside it that are left out
    marks: tuple[str, ...] = ()
    count: int = 1  # for each call of the parent
    dropped: int = 0  # calls from the same place, with other shapes, that this one has replaced
    children: dict[Hashable, "Node"] = field(default_factory=dict)
    variants: dict[Hashable, list[Hashable]] = field(default_factory=dict)  # of each child

    @property
    def variable(self) -> str:
        """What the line that calls a model calls it."""
        call = node_at(self.site.spans[0]) if self.site.direct and self.site.frames else None
        is_named = isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
        return ast.unparse(call.func) if isinstance(call, ast.Call) and is_named else ""

    @property
    def form(self) -> Hashable:
        """All that two calls of one component must share to be folded."""
        inner = tuple([(key, child.count, child.dropped) for key, child in self.children.items()])
        return self.inputs, self.outputs, self.raised, hash(inner)

    def adopt(self, child: "Node") -> None:
        # The parts of a model are told apart by their paths, and models by where they are called.
        place = (child.type, child.path, None if child.path else child.site)
        key = (place, child.form)
        if key in self.children:
            self.children[key].count += child.count
            return
        variants = self.variants.get(place, [])
        if len(variants) >= MOST_VARIANTS:
            replaced = self.children.pop(variants.pop())
            child.dropped += replaced.count + replaced.dropped
        elif len(self.children) >= MOST_CHILDREN and not child.raised:
            raise OverflowError(f"{self.type} made more than {MOST_CHILDREN} different calls")
        self.variants[place] = [*variants, key]
        self.children[key] = child


@dataclass(eq=False)
class _Open:
    call: Call
    node: Node
    start: int  # the number of the last op before the call


class Tree:
    def __init__(self, record: Record) -> None:
        self.root = Node("the script")
        self._record = record
        self._marker = Marker()
        self._open: list[_Open] = []
        self._thread: int | None = get_ident()

    @property
    def innermost(self) -> Call | None:
        return self._open[-1].call if self._open else None

    def entered(self, call: Call) -> None:
        if self._thread == get_ident():
            self._open.append(_Open(call, Node(call.component.type), self._record.last_op))

    def left(self, call: Call) -> None:
        self.end(call, raised=not call.outputs and sys.exception() is not None)

    def end(self, call: Call, raised: bool) -> None:
        if self.innermost is not call:
            return
        ended = self._open.pop()
        parent = self._open[-1].node if self._open else self.root
        try:
            self._fill_in(ended, raised)
            node = ended.node
            if node.inputs or node.outputs or node.children:
                parent.adopt(node)
        except OverflowError as error:
            self._record.not_checked(CHECK, f"the tree is cut short: {error}")
        except Exception as error:
            self._record.failed_inside(CHECK, error)

    def close(self) -> None:
        """End the calls that are still going on, as after a signal, and take no more."""
        while self.innermost:
            self.end(self.innermost, raised=False)
        self._thread = None

    def _fill_in(self, ended: _Open, raised: bool) -> None:
        call, node = ended.call, ended.node
        node.path, node.raised = call.component.path, raised
        node.is_users = call.component.is_users
        node.site = Site(call.site.frames[:1], call.site.direct)
        node.inputs, node.outputs = _arrays(call.inputs), _arrays(call.outputs)
        key = (node.type, node.path, node.site, node.inputs, node.outputs)
        outer_start = self._open[-1].start if self._open else 0
        node.marks = self._marker.marks(key, call, outer_start, ended.start)


def _arrays(values: Mapping[str, Value]) -> Arrays:
    return tuple([(name, value.shape, value.dtype) for name, value in values.items()])
