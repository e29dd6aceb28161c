"""What the rest of the run shows to be usual: its shapes, sizes, batch and earlier passes."""

from collections import Counter
from contextlib import suppress
from functools import cached_property

from nnvet.analysis.axes import Axis, Relation, descent
from nnvet.analysis.lineage import enclosing_calls, ops_behind
from nnvet.analysis.shapes.history import is_held
from nnvet.analysis.shapes.places import sized_at
from nnvet.analysis.slices.lines import Slice
from nnvet.model.graph import Call, Component, Op, Shape, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span

WITH_WEIGHTS = (Kind.LINEAR, Kind.CONV, Kind.NORM)


class Context:
    def __init__(self, found: Slice) -> None:
        self.found, self.failure = found, found.failure
        self._origins: dict[Axis, Axis] = {}

    def origin(self, axis: Axis) -> Axis:
        """Where its size was set. Two axes with one origin agree, whatever that size is."""
        way = {axis}
        while axis not in self._origins:
            how = descent(axis)
            if how.relation is not Relation.KEPT or is_held(axis.value) or how.sources[0] in way:
                break
            way.add(axis := how.sources[0])
        self._origins |= dict.fromkeys(way, self._origins.get(axis, axis))
        return self._origins[axis]

    @cached_property
    def readers(self) -> dict[Value, list[Op]]:
        readers: dict[Value, list[Op]] = {}
        for reader in self.found.ops:
            for value in reader.inputs:
                readers.setdefault(value, []).append(reader)
        return readers

    @cached_property
    def makers(self) -> Counter[Shape]:
        """For each shape, how many lines made it out of another."""
        made = {
            (value.shape, op.site.span)
            for op in self.found.ops
            for value in op.outputs
            if all(value.shape != one.shape for one in op.inputs)
        }
        return Counter(shape for shape, _ in made)

    def is_usual(self, value: Value) -> bool:
        return self.makers[value.shape] > 1

    @cached_property
    def _model(self) -> list[Call]:
        """The outermost call that failed or, if that is a loss, the one before it. Or none."""
        op, calls = self.failure.op, list(enclosing_calls(self.failure.crash.call))
        if op and op.kind is Kind.LOSS and not any(call.component.is_users for call in calls):
            made = (one.call for one in ops_behind(*op.inputs)[::-1] if one.call)
            calls = list(enclosing_calls(next(made, None))) or calls
        return calls[-1:]

    @cached_property
    def _components(self) -> list[Component]:
        found = [call.component for call in self._model]
        for component in found:
            found += component.parts
        return found

    @cached_property
    def _weights(self) -> set[Value]:
        used = (one for op in self.found.ops for one in op.inputs if is_held(one))
        return {*used, *(weight for one in self._components for weight in one.weights)}

    @cached_property
    def builders(self) -> Counter[int]:
        """For each size, how many lines build a weight with it."""
        built = {(size, sized_at(one).span) for one in self._weights for size in one.shape}
        return Counter(size for size, _ in built)

    @cached_property
    def _inputs(self) -> list[Value]:
        calls = self._model or self.failure.calls[:0:-1]
        given = [one for call in calls[-1:] for one in call.inputs.values()]
        # A step of JAX is also given the weights, and an optimizer's state in their shapes.
        weights = {one.shape for one in given if is_held(one)}
        return [one for one in given if len(one.shape) > 1 and one.shape not in weights]

    @cached_property
    def known(self) -> set[int]:
        settings = (n for one in self._components for n in one.settings.values() if type(n) is int)
        return {1, *settings, *self.builders, *(n for one in self._inputs for n in one.shape)}

    @cached_property
    def batch(self) -> int:
        return self._inputs[0].shape[0] if self._inputs else 1

    def loses_batch(self, op: Op, value: Value) -> bool:
        batch, first = self.batch, value.shape[0] if value.shape else 0
        if batch <= 1 or first == batch:
            return False
        is_cut = first % batch or (first and descent(Axis(value, 0)).relation is Relation.REGROUPED)
        if is_cut and any(one.shape[:1] == (batch,) for one in op.inputs):
            return True
        had_it = (batch in v.shape[1:] or is_held(v) or v.shape == (batch,) for v in op.inputs)
        return batch in value.shape[1:] and not any(had_it)

    @cached_property
    def fitted(self) -> set[Axis]:
        """The axes that a layer has taken."""
        fitted = set()
        for op in self.found.ops:
            if op.kind in WITH_WEIGHTS and len(op.inputs) > 1:
                with suppress(IndexError, TypeError):
                    fitted.add(Axis.at(op.inputs[0], op.args.get("channel_axis", -1)))
        return fitted

    def builders_of(self, weight: Value) -> list[Site]:
        """The line that was told its size; then, if that is a caller, the line that built it."""
        spans = whole = sized_at(weight).spans
        others = [sized_at(one).spans for one in self._weights if one.shape != weight.shape]
        while len(spans) > 1 and any(one[:1] == spans[:1] for one in others):
            others = [one[1:] for one in others if one[:1] == spans[:1]]
            if all(one[:1] == spans[1:2] for one in others):
                break
            spans = spans[1:]
        return [Site(one) for one in dict.fromkeys((spans, whole))]

    def keeps_shape(self, call: Call) -> bool:
        """Whether a block of the user's has returned, with the shape that it was given."""
        given, made = (next(iter(part.values()), None) for part in (call.inputs, call.outputs))
        return bool(call.component.is_users and given and made and given.shape == made.shape)

    @cached_property
    def _by_site(self) -> dict[tuple[Span | None, str], list[Op]]:
        by_site: dict[tuple[Span | None, str], list[Op]] = {}
        for op in self.found.ops:
            by_site.setdefault((op.site.span, op.name), []).append(op)
        return by_site

    def earlier(self, op: Op) -> Op | None:
        twins = self._by_site.get((op.site.span, op.name), ())
        return next((one for one in twins if one.number < op.number or not op.outputs), None)

    @cached_property
    def passed_before(self) -> bool:
        return bool(self.failure.op and self.earlier(self.failure.op))
