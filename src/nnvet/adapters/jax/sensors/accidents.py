"""Tells a result that arithmetic spoilt from one that is NaN or infinite by the script's design."""

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.origin import Origin, has_nan
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind

_SKIPPING = ("nanmean", "nanstd", "nanvar", "nanmax", "nanmin")
_VANISHING = ("add", "sub", "mul", "div", "pow", "prod", "exp", "sigmoid", "softmax")


def is_accident(result: Value, origin: Origin | None) -> bool:
    """Whether arithmetic went wrong, as opposed to a value that is missing or out of reach."""
    if origin is None or origin.op is None or origin.is_written_out:
        return False
    op = origin.op
    if any(map(_is_placeholder, op.inputs)):
        return False
    if op.name in _SKIPPING or all(map(_is_count, op.inputs)) or _is_table_of_shares(op, result):
        return False  # a share of no cases, such as the recall of a class that is absent
    if op.name == "div" and not op.site.direct and _is_count(op.inputs[-1]):
        return False  # a library's running average that is read before it has a value
    # The log of a probability that was 0 from the start is how a likelihood says "impossible".
    return has_nan(result) or not op.name.startswith("log") or _has_vanished(op)


def _is_placeholder(value: Value) -> bool:
    return value.op is None and not value.shape and bool(value.stats and not value.stats.finite)


def _is_count(value: Value) -> bool:
    sources = list(ancestors(value, through=lambda one: one.is_float))
    made_up = (Kind.CREATE, Kind.LIKE)
    roots = [
        v for v in sources if v.is_float and not (v.op and (v.op.inputs or v.op.kind in made_up))
    ]
    return not roots and any(not one.is_float for one in sources)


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
