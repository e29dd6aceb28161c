"""Tells which part of a step a line of the user's belongs to, where no framework call says so.

The statements under which training ran are known. Another statement of the same function is
placed by what ran under it, and by whether its results flow into those statements or out of them.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from nnvet.model.location import Site, Span
from nnvet.model.profile import TRAINING, Part
from nnvet.source.bindings import Function, function_at
from nnvet.source.text import arguments_at, nodes_around, tree_of

_FILLS = ("append", "extend", "add", "put")


@dataclass(eq=False)
class _Unit:
    """A statement, or the head of one that has training inside it."""

    nodes: list[ast.AST]
    lines: range
    loop: ast.stmt | None  # the innermost one around it
    seen: set[Part] = field(default_factory=set)

    def __post_init__(self) -> None:
        parts = [part for node in self.nodes for part in ast.walk(node)]
        self.returns = any(isinstance(part, ast.Return) for part in parts)
        self.binds = {name for part in parts for name in _bound_by(part)}
        named = (part for part in parts if isinstance(part, ast.Name | ast.Attribute))
        self.reads = {ast.unparse(part) for part in named if isinstance(part.ctx, ast.Load)}

    @property
    def trains(self) -> bool:
        return not self.seen.isdisjoint(TRAINING)


class Placement:
    """`marks` are the places from which each part was entered."""

    def __init__(self, marks: Iterable[tuple[Part, Site]]) -> None:
        self._seen: dict[Span, set[Part]] = defaultdict(set)
        for part, site in marks:
            for span in site.spans:
                self._seen[span].add(part)
        self._places = cache(self._places_in)

    def part_of(self, timed: Part, site: Site) -> Part:
        """`timed` is what the stopwatch said."""
        if timed in (*TRAINING, Part.COMPILING):
            return timed
        seen: set[Part] = set()
        for span in reversed(site.spans):
            outer, seen = seen, self._seen.get(span, set())
            if seen.isdisjoint(TRAINING):
                placed = self._place(span)
                if timed is placed is Part.OTHER and outer == {Part.FORWARD}:
                    return Part.FORWARD
                is_own = timed is Part.DATA and placed is not Part.EVALUATION
                return timed if is_own or placed is Part.OTHER else placed
        if timed is not Part.OTHER or Part.DATA in seen:
            return timed
        return next((part for part in TRAINING if part in seen), timed)

    def _place(self, span: Span) -> Part:
        if any(isinstance(node, ast.Lambda) for node in nodes_around(span)):
            return Part.OTHER  # it runs when it is called, not with the statement that holds it
        for call, seen in self._seen.items():
            if seen & {Part.FORWARD, Part.COMPILED} and _is_argument(span, call):
                return Part.DATA
        scope = function_at(span) or tree_of(span.file)
        places = self._places(span.file, scope) if scope else {}
        return next((part for unit, part in places.items() if span.line in unit.lines), Part.OTHER)

    def _places_in(self, file: str, scope: ast.Module | Function) -> dict[_Unit, Part]:
        seen: dict[int, set[Part]] = defaultdict(set)
        inner = {line for node in scope.body for line in _defined_lines(node)}
        for span, parts in self._seen.items():
            if span.file == file and span.line not in inner:
                seen[span.line] |= parts
        units = list(_units(scope.body, seen, None))
        if any(unit.trains for unit in units):
            return dict(_placed(units))
        # A library called this function, as a callback: it is placed as a whole.
        parts = {part for unit in units for part in unit.seen}
        whole = next((part for part in (Part.EVALUATION, Part.LOGGING) if part in parts), None)
        return dict.fromkeys(units, whole or Part.OTHER)


def _is_argument(span: Span, call: Span) -> bool:
    nodes = nodes_around(span) if span.file == call.file and span != call else []
    return bool(nodes) and any(one in nodes for one in arguments_at(call))


def _lines(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _defined_lines(statement: ast.stmt) -> Iterator[int]:
    for node in ast.walk(statement):
        if isinstance(node, Function):
            yield from _lines(node)


def _units(
    body: list[ast.stmt], seen: dict[int, set[Part]], loop: ast.stmt | None
) -> Iterator[_Unit]:
    def unit(nodes: list[ast.AST], lines: range, loop: ast.stmt | None) -> _Unit:
        return _Unit(nodes, lines, loop, {part for line in lines for part in seen.get(line, ())})

    for statement in body:
        if isinstance(statement, Function | ast.ClassDef):
            continue
        whole, children = unit([statement], _lines(statement), loop), _children(statement)
        inner = [child for child in children if isinstance(child, ast.stmt)]
        if not (inner and whole.trains):
            yield whole
            continue
        within = statement if isinstance(statement, ast.For | ast.While) else loop
        head = [child for child in children if not isinstance(child, ast.stmt)]
        yield unit(head, range(statement.lineno, inner[0].lineno), within)
        yield from _units(inner, seen, within)


def _children(node: ast.AST) -> list[ast.AST]:
    return [
        part
        for child in ast.iter_child_nodes(node)
        for part in (
            _children(child) if isinstance(child, ast.ExceptHandler | ast.match_case) else [child]
        )
    ]


def _bound_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            yield ast.unparse(node)
        case ast.Subscript(holder, ctx=ast.Store()):
            yield ast.unparse(holder)
        case ast.Call(ast.Attribute(holder, method)) if method in _FILLS:
            yield ast.unparse(holder)


def _placed(units: list[_Unit]) -> Iterator[tuple[_Unit, Part]]:
    feeding = _feeding(units)
    loops = {unit.loop for unit in units if unit.trains}
    origins: dict[str, Part] = {}  # of the names that hold a result of this step
    for unit in units:
        sources = {origins[name] for name in unit.reads & origins.keys()}
        if unit.trains:
            part = next(part for part in TRAINING if part in unit.seen)
            origin = Part.FORWARD if unit.seen & {*TRAINING} == {Part.FORWARD} else Part.OPTIMIZER
        else:
            part = origin = _place(unit, sources, unit in feeding, unit.loop in loops)
        for name in unit.binds:
            origins.pop(name, None)
            if origin in (Part.FORWARD, Part.OPTIMIZER, Part.LOGGING):
                origins[name] = origin
        yield unit, part


def _place(unit: _Unit, sources: set[Part], feeds: bool, is_in_step: bool) -> Part:
    if Part.EVALUATION in unit.seen and not (feeds and is_in_step):
        return Part.EVALUATION
    is_logging = Part.LOGGING in unit.seen or Part.LOGGING in sources
    if is_logging and (sources or not feeds):
        return Part.LOGGING
    if not feeds:
        # What takes a step's results and gives nothing back is recording them.
        return Part.LOGGING if sources and is_in_step else Part.OTHER
    if Part.OPTIMIZER in sources:
        return Part.OPTIMIZER
    # A model that is called without gradients for the step's sake is a teacher or a target.
    return Part.FORWARD if sources or Part.EVALUATION in unit.seen else Part.DATA


def _feeding(units: list[_Unit]) -> set[_Unit]:
    """The units that train or return, and those whose results reach them."""
    found = {unit for unit in units if unit.trains or unit.returns}
    while True:
        needed = {name for unit in found for name in unit.reads}
        more = {unit for unit in units if unit.binds & needed} - found
        if not more:
            return found
        found |= more
