"""An output or its gradient is not finite, which no comparison of two runs would show."""

from collections.abc import Iterator

import numpy as np

from nnvet.analysis.lineage import ops_behind
from nnvet.analysis.origin import has_nan, is_bad, origin_of, writes_non_finite
from nnvet.analysis.trees import Array
from nnvet.engine.trace import Trace
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import Op, Value
from nnvet.rules.numerics.operands import operand
from nnvet.rules.numerics.reasons import reason_for
from nnvet.tools.equivariance.rules._diagnosis import line_of

_ROOTS = ("sqrt", "rsqrt")
_ARCS = ("acos", "arccos", "asin", "arcsin", "acosh", "arccosh")
# PyTorch gives these a gradient of 0 at 0, though no second one. Other frameworks do not.
_LENGTHS = ("norm", "vector_norm", "cdist", "hypot", "std")
_GUARD_LENGTH = "add a small number to the sum of squares, or leave out pairs of a point and itself"
_MASK_BEFORE = "mask its operand, and not its result: a gradient of 0 times infinity is NaN"


def nan_output(trace: Trace) -> Finding | None:
    """An infinity may be a mask, but a NaN is never meant."""
    bad = next(filter(has_nan, trace.outputs.values()), None)
    if bad is None:
        return None
    origin = origin_of(bad)
    if origin.op is None:
        return None  # it was among the inputs, where it may mark what is missing
    reason = reason_for(origin.op, origin.value)
    return Finding(
        "non-finite-value",
        Severity.ERROR,
        f"the output holds NaN: {reason.words}",
        line_of(reason.culprit, trace, False),
        fix=reason.fix,
        evidence={"op": origin.op.name, "reason": reason.key},
    )


def non_finite_gradient(trace: Trace) -> Finding:
    """Names the op that ran at a point where it has no derivative."""
    found = sorted(_singular_ops(trace), key=lambda one: one[0].name in _LENGTHS)
    message = "the gradient with respect to the inputs is not finite"
    if not found:
        fix = "train one step under `nnvet run`, with inputs that require a gradient"
        return Finding("non-finite-gradient", Severity.WARNING, message, fix=fix)
    op, words, fix = found[0]
    cause = line_of(op, trace, False)
    return Finding(
        "non-finite-gradient",
        Severity.WARNING,
        f"{message}: {words}",
        cause,
        fix=fix,
        evidence={"op": op.name},
        labels=(Label(cause, "has no derivative here"),) if cause else (),
    )


def _singular_ops(trace: Trace) -> Iterator[tuple[Op, str, str]]:
    """Of the ops between the inputs and the outputs, in order: each with its words and its fix."""
    fed = {value for value in trace.inputs.values() if value.is_inexact}
    ops = ops_behind(*trace.outputs.values())
    # Inside a function transform, values have no maker, and may come from the inputs too.
    fed |= {one for op in ops for one in op.inputs if one.op is None and one.is_inexact}
    for op in ops:
        if fed.isdisjoint(op.inputs) or op.name == "detach" or not op.outputs:
            continue
        fed.update(value for value in op.outputs if value.is_inexact)
        given, made = _numbers(operand(op, 0)), _numbers(op.outputs[0])
        if (_is_root(op) and (given == 0).any()) or (op.name in _LENGTHS and (made == 0).any()):
            yield op, f"{op.name} has no derivative at a length of 0", _GUARD_LENGTH
        elif op.name in _ARCS and (abs(given) == 1).any():
            yield op, f"{op.name} has no derivative at 1 and -1", "clamp just short of 1 and -1"
        elif op.name in ("atan2", "arctan2") and _is_at_origin(op):
            yield op, f"{op.name} has no derivative at (0, 0)", _MASK_BEFORE
        elif is_bad(op.outputs[0]) and not (any(map(is_bad, op.inputs)) or writes_non_finite(op)):
            yield op, reason_for(op, op.outputs[0]).words, _MASK_BEFORE


def _is_root(op: Op) -> bool:
    exponent = op.operands[1] if op.name == "pow" and len(op.operands) > 1 else None
    exponent = exponent.array if isinstance(exponent, Value) else exponent
    return op.name in _ROOTS or (exponent is not None and bool(np.all(np.less(exponent, 1))))


def _is_at_origin(op: Op) -> bool:
    return bool(((_numbers(operand(op, 0)) == 0) & (_numbers(operand(op, 1)) == 0)).any())


def _numbers(value: Value | None) -> Array:
    array = value.array if value else None
    return np.full(1, np.nan) if array is None else array
