"""Ops that no gradient passes through."""

import ast
from collections.abc import Iterator
from itertools import chain, islice, takewhile

from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.shapes.places import is_users_op, place_of, same_line
from nnvet.analysis.training.statements import gradient_switch
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.source.text import arguments_at

FLAT = ("round", "floor", "ceil", "trunc", "sign", "sgn", "heaviside", "floor_divide")
DRAWS = ("normal", "bernoulli", "poisson")  # PyTorch gives these a gradient of 0
UNRECORDED = "running with gradients off"

_ENDING = ("detach", *FLAT, *DRAWS)
_KEEP = "keep the value as a tensor of the graph"
_SOFTEN = "use a smooth form in training, or a straight-through estimate: soft + (hard - soft)"


def cuts(op: Op) -> bool:
    """Whether no gradient comes back through `op`, though an input has one."""
    if op.kind in (Kind.EXPORT, Kind.IMPORT, Kind.PARAMETER) or op.name in _ENDING:
        return True
    return not any(value.is_inexact and value.tracks_gradient for value in op.outputs)


def name_of(cut: Op) -> str:
    if cut.kind is Kind.EXPORT:
        return "a trip through NumPy" if cut.name == "numpy" else f"{cut.name}()"
    if cut.kind in (Kind.IMPORT, Kind.PARAMETER):
        return "a copy into a new tensor"
    if cut.name in DRAWS:
        return f"a draw with {cut.name}"
    if cut.name == "grad":
        return "a derivative without create_graph"
    if cut.kind is Kind.CAST and not cut.outputs[0].is_inexact:
        return f"a cast to {cut.outputs[0].dtype}"
    if cut.kind is Kind.ELEMENTWISE and cut.outputs[0].dtype == "bool":
        return "a comparison"
    is_plain = cut.name in ("detach", *FLAT) or is_discrete(cut)
    return cut.name if is_plain else UNRECORDED


def line_of(cut: Op) -> Span | None:
    """Where gradients are off, the line to change is the one that switches them off."""
    switches = (gradient_switch(span) for span in cut.site.spans if name_of(cut) == UNRECORDED)
    is_inside = name_of(cut) == UNRECORDED and not is_users_op(cut)
    return next(filter(None, switches), None) or (cut.site.span if is_inside else place_of(cut))


def is_for_good(cut: Op) -> bool:
    """Whether no flag can lift the cut, short of a branch in the user's own code."""
    if name_of(cut) != UNRECORDED:
        return cut.site.direct or cut.name != "detach"
    switch = next(filter(None, map(gradient_switch, cut.site.spans)), None)
    return switch is not None and all(isinstance(one, ast.Constant) for one in arguments_at(switch))


def is_discrete(cut: Op) -> bool:
    """Whether the result moves in jumps, as opposed to being hidden from the gradient."""
    return cut.name in (*FLAT, "bernoulli", "poisson") or not all(
        value.is_inexact for value in cut.outputs
    )


def remedy(cut: Op) -> str:
    if is_discrete(cut):
        return f"{_SOFTEN}, with the bracket detached"
    if cut.kind is Kind.EXPORT:
        return f"{_KEEP}, and do this work with the framework's own ops"
    if cut.kind in (Kind.IMPORT, Kind.PARAMETER):
        return f"{_KEEP}; to join several, use stack or cat"
    if cut.name == "grad":
        return "pass create_graph=True"
    if cut.name == "normal":
        return "draw the noise apart: mean + std * randn_like(std), or a distribution's rsample()"
    return "drop the detach" if cut.name == "detach" else "run this with gradients on"


def ops_of_step(record: Record) -> list[Op]:
    """Those of the step in progress, in the order in which they ran."""
    latest = chain(reversed(record.recent_ops), reversed(record.lasting_ops))
    return list(takewhile(lambda op: op.step == record.step, latest))[::-1]


class Trips:
    """Links values that left the framework in this step to those that came back in."""

    def __init__(self, record: Record) -> None:
        self._step = record.step
        self.exports = [
            op
            for op in ops_of_step(record)
            if op.kind is Kind.EXPORT and op.name != "print" and self._is_learned(op)
        ]

    def _is_learned(self, export: Op) -> bool:
        """Whether it read out what weights computed in this step."""

        def is_fresh(value: Value) -> bool:
            return value.op is not None and value.op.step == self._step

        return any(
            value.tracks_gradient and (is_fresh(value) or value.role is Role.PARAMETER)
            for value in ancestors(*export.inputs[:1], through=is_fresh)
        )

    def export_behind(self, value: Value) -> Op | None:
        """The latest export before `value` came in, by the same function or by its helpers."""
        op = value.op
        is_import = op.kind is Kind.IMPORT and not op.inputs if op else value.role is Role.INPUT
        for export in reversed(self.exports) if is_import else ():
            if op and export.number > op.number:
                continue
            # Two helpers that one function calls are linked only if their arrays are alike.
            is_alike = op and value.shape and value.shape == export.inputs[0].shape
            for span in value.site.spans[: 2 if is_alike else 1]:
                if any(_precedes(outer, span) for outer in export.site.spans):
                    return export
        return None

    def numbers_behind(self, ops: list[Op]) -> list[Op]:
        """The exports that bear on `ops` through Python: as a plain number, or as a choice."""
        return [one for one in self.exports if any(_bears_on(one, op) for op in ops)]

    def ops_behind(self, *values: Value) -> list[Op]:
        """The ops that led to `values`, across trips, in the order in which they ran."""
        return sorted(set(self._walk(values)), key=lambda op: op.number)

    def _walk(self, values: tuple[Value, ...]) -> Iterator[Op]:
        seen, stack = set(values), list(values)
        while stack:
            value = stack.pop()
            is_wrapped = value.op and value.op.kind is Kind.PARAMETER and value.op.number
            earlier = value.op.inputs if value.op and is_wrapped else parents(value)
            if export := self.export_behind(value):
                earlier = export.inputs[:1]
                yield export
            elif value.op and earlier:
                yield value.op
            stack += [one for one in earlier if one not in seen]
            seen.update(earlier)


def _precedes(first: Span, second: Span) -> bool:
    is_near = (first.file, first.function) == (second.file, second.function)
    return is_near and first.line <= (second.end_line or second.line)


def _bears_on(export: Op, op: Op) -> bool:
    if op.number < export.number:
        return False
    if not export.inputs[0].is_inexact:  # a model picks one of its layers by it
        return export.call is not None and op.call is not None and op.call.parent is export.call
    numbers = [one for one in op.operands if isinstance(one, float)]
    if not numbers or "result" not in export.args:
        return False
    if export.args["result"] in numbers:
        return True
    # Python's own arithmetic may lie in between, as in `math.exp(self.scale)`.
    is_weight = any(one.role is Role.PARAMETER for one in islice(ancestors(*export.inputs), 2))
    is_setting = is_weight and export.call is not None and op.call is export.call
    return is_setting or same_line(op.site.span, export.site.span)


def outermost_cut(cut: Op, ops: list[Op]) -> Op:
    """In `x.detach().numpy()` the detach is only there because NumPy demands it."""
    reached = set(cut.outputs)
    for op in ops if cut.name == "detach" else ():
        if op.inputs and op.inputs[0] in reached:
            if op.kind is Kind.EXPORT:
                return op
            if op.kind in (Kind.CAST, Kind.COPY):
                reached.update(op.outputs)
    return cut
