"""Whether a NaN or an infinity is an accident, in any framework.

A loss that is trained on, and a weight, must be finite, and guards report those without asking.
All else may be non-finite by design: a mask, a missing value, the recall of an absent class, a
perplexity. When in doubt the answer here is "by design", since a healthy script gets silence.
"""

import math

from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.origin import has_nan, is_bad, origin_of
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind

_LINEAR = ("add", "sub", "neg", "detach", "clone", "cast")
_SKIPPING = ("nanmean", "nanstd", "nanvar", "nanmax", "nanmin")
_VANISHING = ("add", "sub", "mul", "div", "pow", "prod", "exp", "sigmoid", "softmax")
_VARIABLES = (Role.PARAMETER, Role.BUFFER)


def is_harmful(number: float, score: Value) -> bool:
    """Of a model's scalar score. It needs no elements, so it can be asked before a replay.

    A perplexity, or the least of masked scores, may well be infinite; an average may not.
    """
    if math.isfinite(number) or not is_models(score):
        return False
    terms = ancestors(score, through=lambda v: not v.shape and bool(v.op and v.op.name in _LINEAR))
    return math.isnan(number) or any(
        op.kind in (Kind.LOSS, Kind.OPAQUE) or op.name in ("mean", "sum")
        for term in terms
        if (op := term.op)
    )


def is_models(score: Value) -> bool:
    """Whether it is a smooth function of a model's output: not a count, nor a gradient's norm."""
    sources = [one for one in ancestors(score, through=_is_float) if one.is_float]
    # A lone scalar variable may well be infinite, as the best loss so far is at first.
    if not any(one.shape for one in sources) and any(one.role in _VARIABLES for one in sources):
        return False
    return any(map(_is_from_model, sources)) and not is_from_gradient(score)


def is_from_gradient(value: Value) -> bool:
    """A script may read a bad gradient's norm in order to skip the step."""
    sources = ancestors(value, through=_is_float)
    return any(one.op and one.op.name.endswith("_backward") for one in sources)


def is_unasked(value: Value) -> bool:
    """Whether it holds a NaN, or an infinity other than one that the script wrote, as in a mask."""
    return is_bad(value) and not origin_of(value).is_written_out


def is_accident(result: Value) -> bool:
    """Whether arithmetic went wrong, as opposed to a value that is missing or out of reach."""
    op = origin_of(result).op if is_unasked(result) else None
    if op is None or _writes_nan(op) or op.name in _SKIPPING or _is_of_nothing(op):
        return False
    if all(map(_is_count, op.inputs)) or _is_table_of_shares(op, result):
        return False  # a share of no cases, such as the recall of a class that is absent
    if op.name == "div" and not op.site.direct and _is_count(op.inputs[-1]):
        return False  # a library's running average that is read before it has a value
    # The log of a probability that was 0 from the start is how a likelihood says "impossible".
    return has_nan(result) or not op.name.startswith("log") or _has_vanished(op)


def _is_float(value: Value) -> bool:
    return value.is_float


def _is_from_model(value: Value) -> bool:
    is_inside = value.op is not None and (value.op.kind is Kind.OPAQUE or value.op.call is not None)
    return is_inside or value.tracks_gradient or value.role is Role.PARAMETER


def _writes_nan(op: Op) -> bool:
    """JAX hands a plain number to its own functions as a scalar array."""
    given = (*op.operands, *op.args.values())
    return any(isinstance(one, float) and math.isnan(one) for one in given) or any(
        one.op is None and not one.shape and is_bad(one) for one in op.inputs
    )


def _is_of_nothing(op: Op) -> bool:
    """The mean of an empty selection, as one op or as a sum and a division."""
    sums = (one.op for one in op.inputs if one.op and one.op.kind is Kind.REDUCE)
    return any(0 in one.shape for part in (op, *sums) for one in part.inputs)


def _is_count(value: Value) -> bool:
    """Whether it is made of whole numbers and truth values, with at most some constants."""
    starts = [v for v in ancestors(value, through=_is_float) if not (v.is_float and parents(v))]
    tallies = [v for v in starts if not v.is_float or (v.role is Role.BUFFER and not v.shape)]
    return bool(tallies) and all(one in tallies or _is_constant(one) for one in starts)


def _is_constant(value: Value) -> bool:
    op = value.op
    if op and op.kind in (Kind.CREATE, Kind.LIKE):
        return not op.name.startswith("rand")
    return not value.shape and value.role is not Role.PARAMETER


def _is_table_of_shares(op: Op, result: Value) -> bool:
    """One ratio for each class, of tallies that were kept as floats."""
    tallies = [one.array for one in op.inputs if one.shape == result.shape]
    is_table = op.name == "div" and len(result.shape) == 1 and len(tallies) == 2
    return is_table and all(t is not None and t.any() and not (t % 1).any() for t in tallies)


def _has_vanished(log: Op) -> bool:
    """Whether all the zeros that `log` met were computed from numbers that were not zero."""
    zeros = filter(_has_zero, ancestors(*log.inputs, through=_has_zero))
    firsts = [one.op for one in zeros if not (one.op and any(map(_has_zero, one.op.inputs)))]
    return bool(firsts) and all(
        op and op.name in _VANISHING and 0 not in op.operands for op in firsts
    )


def _has_zero(value: Value) -> bool:
    return value.array is not None and not value.array.all()
