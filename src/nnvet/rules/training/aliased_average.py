"""A moving average of the weights is kept in those same weights."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from nnvet.model.findings import Finding, Proposal, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.model.training_events import Written
from nnvet.rules.registry import on
from nnvet.source import edits
from nnvet.source.text import nodes_in, span_of


@dataclass
class _Memory:
    # A weight keeps its Value through a write, so the factor of its `mul_` is not in its lineage.
    factors: dict[Value, float] = field(default_factory=dict)


@on(Written)
def check(event: Written, record: Record) -> Finding | None:
    op: Op | None = event.op
    factors = record.state(_Memory).factors
    if event.op.kind is Kind.ASSIGN:
        op = event.op.inputs[-1].op
    elif event.op.name == "mul" and event.op.inputs[0].role is Role.PARAMETER:
        factors[event.op.inputs[0]] = _number_of(event.op)
    if op is None or op.name not in ("lerp", "add") or len(op.inputs) != 2:
        return None
    (weight, first), (other, second) = map(_unscaled, op.inputs)
    first, second = first * factors.pop(weight, 1), second * op.args.get("alpha", 1)
    # Weight decay also adds a weight to itself, but with a negative factor.
    is_mean = op.name == "lerp" or (0 < first < 1 and 0 < second < 1)
    is_own = weight is other and weight.role is Role.PARAMETER
    return _finding(event.op, weight) if is_mean and is_own else None


def _unscaled(value: Value) -> tuple[Value, float]:
    """The tensor of which `value` is a view or a multiple, and the factor."""
    factor = 1.0
    while (op := value.op) and op.name in ("detach", "mul") and len(op.inputs) == 1:
        value, factor = op.inputs[0], factor * _number_of(op)
    return value, factor


def _number_of(op: Op) -> float:
    return next((one for one in op.operands if isinstance(one, float)), 1.0)


def _finding(op: Op, weight: Value) -> Finding:
    return Finding(
        "aliased-average",
        Severity.WARNING,
        f"the moving average is the model itself: {weight.full_name} is averaged with its own "
        "tensor, so what is scored as the average is the model that is being trained",
        op.site.span,
        op.site.span,
        "keep the average in a copy: copy.deepcopy(model), or a clone() of each tensor",
        evidence={"parameter": weight.full_name},
        labels=labelled((op.site.span, "both operands are one tensor")),
        explains=("wrong-mode",),
        proposals=tuple(one for file in {s.file for s in op.site.spans} for one in _copies(file)),
    )


def _copies(file: str) -> Iterator[Proposal]:
    """Of each assignment that shares tensors. A trial tells which of them is the average's."""
    for node in nodes_in(file):
        match node:
            case ast.Assign(value=ast.Name() as shared):
                template = "copy.deepcopy({}).eval()"
            case ast.Assign(value=ast.Call(ast.Attribute(attr="state_dict")) as shared):
                template = "copy.deepcopy({})"
            case _:
                continue
        edit = edits.wrap(span_of(shared, Span(file, 0)), template)
        yield from edits.propose("the average needs a copy", *edits.importing(file, "copy"), edit)
