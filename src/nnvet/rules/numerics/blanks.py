"""Finds where a mask first shut out a whole row, and where the last label was lost."""

from collections.abc import Iterator

import numpy as np

from nnvet.analysis.lineage import parents
from nnvet.analysis.origin import MOVING
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind

# A value, and the element of it that stands for "masked": -inf, or for a mask True or False.
_Mask = tuple[Value, float]


def first_without_labels(labels: Value, ignored: int) -> Value:
    while labels.op is not None and labels.op.kind in MOVING:
        given = labels.op.inputs[0] if labels.op.inputs else None
        if given is None or given.array is None or not (given.array == ignored).all():
            break
        labels = given
    return labels


def first_with_blank_row(op: Op) -> Value | None:
    """The earliest value behind a softmax or an attention in which some row is wholly masked."""
    if op.kind is Kind.ATTENTION:
        starts = [(value, 1.0 if value.dtype == "bool" else -np.inf) for value in op.inputs]
    elif "softmax" in op.name or op.name == "cross_entropy":
        starts = [(value, -np.inf) for value in op.inputs[:1]]
    else:
        return None
    axis = op.args.get("axis", op.args.get("class_axis", -1))
    rank = len(op.inputs[0].shape)
    from_end = axis % rank - rank if isinstance(axis, int) and rank else -1
    found, candidates = None, iter(starts)
    while blank := next((mask for mask in candidates if _has_blank_row(*mask, from_end)), None):
        found, candidates = blank[0], _sources(*blank)
    return found


def _has_blank_row(value: Value, masked: float, axis: int) -> bool:
    array = value.array
    if array is None or array.ndim < -axis or array.shape[axis] < 2:
        return False
    is_binary = not np.isfinite(masked) or bool(np.isin(array, (0, 1)).all())
    return is_binary and bool((array == masked).all(axis).any())


def _sources(value: Value, masked: float) -> Iterator[_Mask]:
    op = value.op
    for parent in parents(value):
        assert op is not None
        if not np.isfinite(masked) and parent.dtype == "bool":
            fills_if_false = op.name == "where" and _is_minus_infinity(op.operands[-1])
            yield parent, float(not fills_if_false)
        elif np.isfinite(masked) and _negates(op):
            yield parent, 1.0 - masked
        # A constant that is later written over, such as `full(-inf)`, is not yet the mask.
        elif parent.op is None or parent.op.kind not in (Kind.CREATE, Kind.LIKE):
            yield parent, masked


def _negates(op: Op) -> bool:
    other = next((given for given in op.operands if not isinstance(given, Value)), None)
    return op.name == "not" or (op.name, other) in (("eq", 0), ("ne", 1), ("sub", 1))


def _is_minus_infinity(given: object) -> bool:
    if isinstance(given, Value):
        return given.array is not None and bool(np.isneginf(given.array).all())
    return given == -np.inf
