"""The test on which Python code decided to raise.

An error's words may mention a shape in passing. The test says what was really amiss.
"""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from nnvet.analysis.axes import Axis, axes_of
from nnvet.analysis.shapes.conflicts import Pair, asked_for
from nnvet.analysis.shapes.variables import assigned, assignments
from nnvet.model.events import Crash
from nnvet.model.graph import Value
from nnvet.model.location import Site, Span
from nnvet.source.bindings import Function
from nnvet.source.frames import is_users, was_raised_on_purpose
from nnvet.source.text import nodes_around

MOST_HOPS = 3
_MEASURES = ("shape", "size", "ndim", "dim", "numel", "rank")
_PASSING_ON = ("len", "tuple", "list", "set", "int", "min", "max", "all", "any")
_LIBRARY_SHAPE_NAMES = "shape|size|dim|len|rank|axis|axes|channel"


@dataclass(frozen=True)
class Guard:
    test: ast.expr | None  # None if the `raise` stands under no condition
    span: Span
    arrays: Mapping[str, Value]  # the frame's, by name

    @property
    def measures(self) -> bool:
        """Whether the test compares shapes, as opposed to elements or anything else."""
        return self.test is not None and self._measures(self.test, MOST_HOPS)

    @property
    def may_measure(self) -> bool:
        """A library's test is often handed sizes that were measured elsewhere."""
        return not is_users(self.span.file) and self.reads(_LIBRARY_SHAPE_NAMES)

    def reads(self, pattern: str) -> bool:
        """Whether the test rests on such a name. With no test, a library gets the benefit."""
        if self.test is None:
            return not is_users(self.span.file)
        return any(re.search(pattern, name) for name in self._names(self.test, MOST_HOPS))

    def conflict(self) -> Pair | None:
        """Two axes, or an axis and a number, that the test needs to be equal and that are not."""
        equations = [
            [self._axes(side) for side in (node.left, *node.comparators)]
            for node in self._nodes()
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq)
        ]
        pairs = [
            (first, second)
            for sides in equations
            for left, right in pairwise(sides)
            if len(left) == len(right)
            for first, second in zip(left, right, strict=True)
            if first and second and first.size != second.size
        ]
        return min(pairs, key=lambda pair: not all(a.value.dtype for a in pair), default=None)

    def arrays_read(self, trait: str) -> list[Value]:
        """The arrays of which the test reads this attribute."""
        owners = (
            n.value for n in self._nodes() if isinstance(n, ast.Attribute) and n.attr == trait
        )
        return list(filter(None, (self.arrays.get(ast.unparse(owner)) for owner in owners)))

    def sizes(self, settings: Mapping[str, object]) -> list[int]:
        """The sizes of the single axes, and the layer's settings, that the test compares."""
        sizes = []
        for node in self._nodes():
            for side in (node.left, *node.comparators) if isinstance(node, ast.Compare) else ():
                axes, setting = self._axes(side), settings.get(getattr(side, "attr", ""))
                if len(axes) == 1 and axes[0]:
                    sizes.append(axes[0].size)
                elif type(setting) is int:
                    sizes.append(setting)
        return sizes

    def _nodes(self) -> Iterable[ast.AST]:
        return ast.walk(self.test) if self.test else ()

    def _names(self, expression: ast.expr, hops: int) -> Iterator[str]:
        for node in ast.walk(expression):
            if isinstance(node, ast.Attribute):
                yield node.attr
            elif isinstance(node, ast.Name):
                # What the user calls a variable says nothing.
                if hasattr(builtins, node.id) or not is_users(self.span.file):
                    yield node.id
                if hops and node.id not in self.arrays:
                    for source in filter(None, assignments(node.id, self.span)):
                        yield from self._names(source, hops - 1)

    def _measures(self, node: ast.AST, hops: int) -> bool:
        match node:
            case ast.Attribute(attr=name) | ast.Call(ast.Attribute(attr=name)):
                return name in _MEASURES
            case ast.Call(ast.Name("len"), [array]) if ast.unparse(array) in self.arrays:
                return True
            case ast.Call(ast.Name(name), arguments) if name in _PASSING_ON:
                return any(self._measures(argument, hops) for argument in arguments)
            case ast.Call():
                return False
            case ast.Subscript(whole):
                return self._measures(whole, hops)
            case ast.Name(name) if hops and name not in self.arrays:
                sources = filter(None, assignments(name, self.span))
                return any(self._measures(source, hops - 1) for source in sources)
            case ast.BinOp(op=ast.Div()):
                return False  # a mean
        return any(self._measures(part, hops) for part in ast.iter_child_nodes(node))

    def _axes(self, node: ast.expr, hops: int = MOST_HOPS) -> list[Axis | None]:
        """The axes whose sizes `node` holds, with None for any other number."""
        match node:
            case ast.Attribute(array, "shape") | ast.Call(ast.Attribute(array, "size"), []):
                value = self.arrays.get(ast.unparse(array))
                return [*axes_of(value)] if value else [None]
            case ast.Call(ast.Attribute(array, "size"), [position]):
                return _part(self._axes(ast.Attribute(array, "shape")), position)
            case ast.Call(ast.Name("len"), [array]):
                return self._axes(ast.Attribute(array, "shape"))[:1]
            case ast.Call(ast.Name("tuple" | "list"), [whole]):
                return self._axes(whole, hops)
            case ast.Subscript(whole, position):
                return _part(self._axes(whole, hops), position)
            case ast.Constant(int(size)) if size > 0:
                return [Axis(asked_for((size,), Site((self.span,))), 0)]
            case ast.Tuple(parts) | ast.List(parts):
                return [axis for part in parts for axis in self._axes(part, hops)]
            case ast.Name(name) if hops and (source := assigned(name, self.span)):
                return self._axes(source, hops - 1)
        return [None]


def _part(axes: list[Axis | None], index: ast.expr) -> list[Axis | None]:
    with suppress(ValueError, TypeError, IndexError):  # not a literal, or out of range
        if isinstance(index, ast.Slice):
            parts = (index.lower, index.upper, index.step)
            ends = [ast.literal_eval(part) if part else None for part in parts]
            return axes[slice(*ends)]
        return [axes[ast.literal_eval(index)]]
    return [None]


def guard_of(crash: Crash) -> Guard | None:
    """None if an op raised, and not a `raise` or an `assert`."""
    entry = crash.error.__traceback__
    if crash.op or entry is None or not crash.frames or not was_raised_on_purpose(crash.error):
        return None
    while entry.tb_next:
        entry = entry.tb_next
    span = Span.of_instruction(entry.tb_frame.f_code, entry.tb_lasti)
    arrays = {**crash.frames[0].outputs, **crash.frames[0].inputs}
    # Inside a model that was not being traced, only the replayed call's inputs have a history.
    for name, value in crash.call.inputs.items() if crash.call else ():
        if name in arrays and arrays[name].op is None and arrays[name].shape == value.shape:
            arrays[name] = value
    return Guard(_test_around(span), span, arrays)


def _test_around(span: Span) -> ast.expr | None:
    for node in nodes_around(span):
        if isinstance(node, ast.Assert | ast.If):
            return node.test
        if isinstance(node, Function | ast.Try):
            break
    return None
