"""Follows the operands of a crash back through the record, and notes what each op did to them."""

import ast
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from nnvet.analysis.axes import Axis, Relation, axes_of, descent
from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.history import AxisHistory, is_held
from nnvet.analysis.shapes.places import (
    constructor_of,
    is_in_constructor,
    is_users_op,
    layer_around,
)
from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.context import WITH_WEIGHTS, Context
from nnvet.analysis.slices.lines import MOST_OPS, Line, Slice
from nnvet.analysis.slices.mends import Mends
from nnvet.analysis.slices.others import Others
from nnvet.analysis.wording import shape_text
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site

_PRODUCTS = (Kind.MATMUL, Kind.EINSUM, Kind.ATTENTION, Kind.RECURRENT)
_ODD = {Clue.SETTING, Clue.OWN_SETTING, Clue.REGROUPS, Clue.BATCH, Clue.NO_EFFECT, Clue.OUTER}
_MOST_CHECKS = 3  # a wrong shape seldom gets past more
# These are told an axis or a shape.
_TOLD = (
    *(Kind.RESHAPE, Kind.TRANSPOSE, Kind.EXPAND, Kind.REPEAT, Kind.CONCAT, Kind.STACK),
    *(Kind.SPLIT, Kind.INDEX, Kind.REDUCE, Kind.ALONG, Kind.PAD, Kind.CREATE),
)


@dataclass(frozen=True)
class _Way:
    """How `value` reaches one operand of the failed op."""

    value: Value
    side: int
    axes: frozenset[int]  # its axes that the refused size comes from
    changes: int = 0  # lines on the way that gave another shape
    checks: int = 0  # ops on the way that would have refused most other shapes
    is_confirmed: bool = False  # whether the size agreed with another on the way
    line: Line | None = None  # the last of those that gave another shape


def follow_arrays(found: Slice) -> None:
    _Walk(found).run()


class _Walk:
    def __init__(self, found: Slice) -> None:
        self.found, self.failure = found, found.failure
        conflict = [one.axis for one in self.failure.conflict or ()]
        self.conflict, self.context = conflict, Context(found)
        self.mends = Mends(self.context)
        self.others = Others(self.context, self.mends)
        self.operands = list(dict.fromkeys((*(a.value for a in conflict), *self.failure.operands)))

    def run(self) -> None:
        self._note_failure()
        starts = [_Way(v, side, self._refused(v)) for side, v in enumerate(self.operands)]
        queue = deque(starts)
        visited: set[tuple[Value, int, frozenset[int]]] = set()
        while queue and len(visited) < MOST_OPS:
            way = queue.popleft()
            if (key := (way.value, way.side, way.axes)) not in visited:
                visited.add(key)
                queue += self._step(way)
        for line in self.found.lines.values():
            if len(line.sides) > 1:
                line.note(Clue.BOTH_SIDES)
        self._note_order()

    def _note_order(self) -> None:
        """Once a shape is wrong, the lines that come after it look wrong too."""
        odd = [line for line in self.found.lines.values() if not _ODD.isdisjoint(line.clues)]
        odd.sort(key=lambda line: line.first_op)
        for place, line in enumerate(odd):
            is_later = any(one.sides & line.sides or not line.sides for one in odd[:place])
            line.note(Clue.LATER_ODD if is_later else Clue.FIRST_ODD)

    def _refused(self, value: Value) -> frozenset[int]:
        if not self.conflict:
            return frozenset(range(len(value.shape)))
        return frozenset(axis.position for axis in self.conflict if axis.value is value)

    def _note_failure(self) -> None:
        failure, op = self.failure, self.failure.op
        site = op.site if op and op.site.frames else failure.crash.site
        for depth, span in enumerate(site.spans):
            line = self.found.at(span)
            line.sites.append(Site(site.spans[depth:]))
            if depth:
                line.callees.add(site.spans[depth - 1])
                line.note(Clue.CALLS, "makes the call that fails", 1 / depth)
                continue
            line.note(Clue.FAILS, "the error is raised here")
            line.note(Clue.GUARD, amount=isinstance(line.statement, ast.Raise | ast.Assert))
            line.note(Clue.GIVEN_EMPTY, amount=bool(op and any(0 in v.shape for v in op.inputs)))
            line.note(Clue.RAISES, amount=op is None and site.direct)
            line.note(Clue.HAS_WORKED, amount=self.context.passed_before)
            self.mends.note_failure(line)
            if op and op.inputs and is_users_op(op) and _lacks_axis(op):
                line.note(Clue.OWN_SETTING, f"{op.name} is told an axis that its input lacks")
            if self.conflict and all(map(self.context.is_usual, self.operands[:2])):
                line.note(Clue.BOTH_USUAL, "what it is given has the shapes that other lines use")

        for value in self.operands[:1]:
            if op and (builder := self._layer_of(_Way(value, 0, frozenset()), op)):
                builder.note(Clue.TAKES, "builds the layer that refuses")
        if op:
            self.others.note(op)

    def _layer_of(self, way: _Way, op: Op) -> Line | None:
        """The constructor of a library's layer whose weights the record does not show."""
        layer = layer_around(op.call)
        if (
            layer is None
            or op.kind not in (Kind.OTHER, *WITH_WEIGHTS)
            or any(map(is_held, op.inputs))
        ):
            return None
        site = constructor_of(layer.component)
        if line := self._line(way, site, alone=True):
            line.sites += [site] if site not in line.sites else []
            line.note(Clue.BUILDS, f"builds {layer.component.type}")
            line.note(Clue.SETS)
        return line

    def _step(self, way: _Way) -> Iterator[_Way]:
        value, op = way.value, way.value.op
        if is_held(value) or op is None or not op.inputs:
            self._note_start(way)
        if op is None or not op.inputs or (value.role is Role.PARAMETER and not op.site.direct):
            return
        descents = [descent(Axis(value, position)) for position in way.axes]
        sources = {source for how in descents for source in how.sources}
        agreed = any(
            how.relation is Relation.KEPT and len(set(map(self.context.origin, how.sources))) > 1
            for how in descents
        )
        has_fitted = any(Axis(value, position) in self.context.fitted for position in way.axes)
        way = replace(way, is_confirmed=way.is_confirmed or has_fitted)
        carriers = [one for one in op.inputs if any(axis.value is one for axis in sources)]
        given = next((one for one in (*carriers, *op.inputs) if not is_held(one)), op.inputs[0])
        line = self._note_op(way, op, given)
        is_change = given.shape != value.shape and line is not way.line
        onward = replace(
            way,
            changes=way.changes + is_change,
            checks=way.checks + self._is_check(op),
            is_confirmed=way.is_confirmed or agreed,
            line=line if is_change else way.line,
        )
        for source in op.inputs:
            axes = frozenset(axis.position for axis in sources if axis.value is source)
            # An axis that is new here has its place from all those that were there.
            if (
                way.axes
                and not axes
                and (op.kind is Kind.REDUCE or (op.kind in _TOLD and not sources))
            ):
                axes = frozenset(range(len(source.shape)))
            # What a layer gives is set by its weight, which that layer does not check.
            yield replace(
                way if is_held(source) and op.kind in WITH_WEIGHTS else onward,
                value=source,
                axes=axes,
            )

    def _is_check(self, op: Op) -> bool:
        if op.kind is Kind.ELEMENTWISE:
            whole = (one for one in op.inputs if one.shape == op.outputs[0].shape)
            return len({tuple(map(self.context.origin, axes_of(one))) for one in whole}) > 1
        return op.kind in _PRODUCTS or (op.kind in WITH_WEIGHTS and len(op.inputs) > 1)

    def _line(self, way: _Way, site: Site, alone: bool = False) -> Line | None:
        """The line at `site`. Those that called it are part of the slice too."""
        running = self.failure.crash.site.spans
        for depth, span in enumerate(site.spans[1:], 1):
            if span not in running:
                caller = self.found.at(span, alone)
                caller.callees.add(site.spans[depth - 1])
                caller.note(Clue.PASSES, "an operand comes out of this call")
                if way.axes:
                    caller.note(Clue.CALLED_NEAR, amount=self._nearness(way) / depth)
                    caller.sites.append(Site(site.spans[depth:]))
        if site.span is None:
            return None
        line = self.found.at(site.span, alone)
        line.note(Clue.PASSES, f"{self._name(way)} comes through here")
        if way.axes:
            line.sides.add(way.side)
            line.first_op = min(line.first_op, way.value.op.number if way.value.op else 0)
            if site not in line.sites:
                line.sites.append(site)
            line.note(Clue.NEAR, amount=self._nearness(way))
            line.note(Clue.UNCONFIRMED, amount=not way.is_confirmed)
        return line

    def _nearness(self, way: _Way) -> float:
        return 1 / (1 + way.changes + way.checks)

    def _name(self, way: _Way) -> str:
        return self.failure.noun_for(self.operands[way.side])

    def _note_start(self, way: _Way) -> None:
        value = way.value
        if not way.axes or (not value.dtype and not is_held(value)):
            if not is_held(value):
                self._line(way, value.site)
            return
        if is_held(value):
            for place, site in enumerate(self.context.builders_of(value)):
                if line := self._line(way, site, alone=True):
                    line.note(Clue.ALSO_RIGHT, amount=place)
                    self._note_weight(line, way)
            return
        imported, shape = self.failure.import_of(value), shape_text(value.shape)
        if line := self._line(way, imported or value.site):
            line.note(Clue.CREATES, f"makes {shape}", self._nearness(way))
            if imported and self.context.passed_before:
                line.note(Clue.DIFFERS, f"brings in {shape}, unlike the samples before")
            self.mends.note(line, value)
            self._note_oddities(line, way)

    def _note_weight(self, line: Line, way: _Way) -> None:
        value = way.value
        size = value.shape[min(way.axes)]
        self.mends.note(line, value)
        line.note(
            Clue.BUILDS,
            f"builds {value.full_name} as {shape_text(value.shape)}",
            self._nearness(way),
        )
        if not self.conflict or way.side > 1 or self.conflict[0].value is self.conflict[1].value:
            return
        other = self.conflict[1 - way.side]
        if value is self.operands[way.side]:
            line.note(Clue.TAKES, f"is built for {size}, and is given {other.size}")
        if size == self.conflict[way.side].size:
            line.note(Clue.SETS, f"sets the {size} that meets {other.size}")
        if size == self.conflict[way.side].size and not way.is_confirmed:
            mine, theirs = (self.context.builders[one] for one in (size, other.size))
            if mine < theirs:
                line.note(
                    Clue.OUTVOTED,
                    f"more layers are built for {other.size} than for {size}",
                    math.log(theirs / max(mine, 1)),
                )

    def _note_op(self, way: _Way, op: Op, given: Value) -> Line | None:
        line, value = self._line(way, op.site), way.value
        if line is None or value.role is Role.PARAMETER:
            return line
        if any(self.context.keeps_shape(call) for call in enclosing_calls(op.call)):
            line.note(Clue.IN_FINISHED)
        descents = [descent(Axis(value, position)) for position in way.axes]
        changed = [how for how in descents if how.relation is not Relation.KEPT]
        if way.axes and given.shape != value.shape and (builder := self._layer_of(way, op)):
            self.mends.note_layer(builder, value)
        self.others.note(op)
        if way.checks <= _MOST_CHECKS:
            self.mends.note(line, value)
            _note_habits(line, op, value)
        if not (way.axes and is_users_op(op)) or given.shape == value.shape:
            return line
        change = f"{op.name} takes {shape_text(given.shape)} to {shape_text(value.shape)}"
        line.note(Clue.SHAPES, change, self._nearness(way))
        if op.kind is Kind.RESHAPE and any(
            descent(a).relation is Relation.REGROUPED for a in axes_of(value)
        ):
            line.note(Clue.REGROUPS, f"{change}, which cuts across its axes")
        needed = self.conflict[1 - way.side].size if self.conflict and way.side < 2 else None
        for axis in (axis for how in changed for axis in how.sources[:1] if axis.size == needed):
            reason = f"{change}, and so loses the {needed} that is needed"
            line.note(Clue.PARTS, reason, not way.is_confirmed)
            if op.kind is Kind.INDEX and not way.checks and AxisHistory(axis).held:
                line.note(Clue.CUTS, reason)
        self._note_oddities(line, way)
        return line

    def _note_oddities(self, line: Line, way: _Way) -> None:
        value, op, operand = way.value, way.value.op, self.operands[way.side]
        shape = shape_text(value.shape)
        if op and self.context.loses_batch(op, value):
            checks = way.checks if way.is_confirmed or 0 not in way.axes else 0
            line.note(Clue.BATCH, f"takes the batch off the first axis: {shape}", 1 / (1 + checks))
        fresh = set(value.shape).difference(*(one.shape for one in (op.inputs if op else ())))
        refused = {value.shape[n] for n in way.axes} & {axis.size for axis in self.conflict}
        if fresh & refused and not way.is_confirmed:
            line.note(Clue.SETS)
        if strange := [n for n in fresh if n in operand.shape and n not in self.context.known]:
            line.note(
                Clue.STRANGE,
                f"gives a size of {strange[0]}, which nothing else has",
                1 / (1 + way.checks),
            )
        is_repeated = self.context.passed_before and not is_in_constructor(value.site)
        if op and is_repeated and (earlier := self.context.earlier(op)):
            before, now = (one.outputs[0].shape for one in (earlier, op))
            if before != now and [v.shape for v in earlier.inputs] == [v.shape for v in op.inputs]:
                line.note(
                    Clue.DIFFERS, f"gave {shape_text(before)} when this worked, and now {shape}"
                )


def _lacks_axis(op: Op) -> bool:
    axis, rank = op.args.get("axis"), len(op.inputs[0].shape)
    return isinstance(axis, int) and op.kind is not Kind.STACK and not -rank <= axis < rank


def _note_habits(line: Line, op: Op, value: Value) -> None:
    """What working code seldom does."""
    if op.kind is Kind.TRANSPOSE and is_users_op(op):
        is_idle = [*op.args.get("permutation", ())] == [*range(len(value.shape))]
        line.note(Clue.NO_EFFECT, f"{op.name} moves no axis", is_idle)
    elif op.kind is Kind.ELEMENTWISE and all(one.shape != value.shape for one in op.inputs):
        ranks = {len(one.shape) for one in op.inputs} - {0, 1}
        line.note(Clue.OUTER, f"stretches both sides to {shape_text(value.shape)}", len(ranks) > 1)
