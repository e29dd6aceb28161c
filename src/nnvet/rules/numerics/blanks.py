"""Finds where a mask first shut out a whole row, and where the last label was lost."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.origin import MOVING
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind

# A value, and the element of it that stands for "masked": -inf, or for a mask True or False.
_Mask = tuple[Value, float]
_NEARBY = 12  # values between a loss, or a count of labels, and the division that averages it


def ignored_labels(op: Op) -> tuple[Value, int] | None:
    """If `op` averages a loss over no labels: the first labels with none left, and their filler."""
    # A sum over the labels may be divided by their count, as for accumulation.
    terms = ancestors(*op.inputs, through=_is_summed) if op.name == "div" else ()
    for part in (op, *(term.op for term in islice(terms, _NEARBY) if term.op)):
        labels, ignored = part.args.get("target"), part.args.get("ignore_index")
        if part.name == "ne" and isinstance(part.operands[-1], int) and part.operands[-1] < 0:
            labels, ignored = part.operands
        if isinstance(labels, Value) and ignored is not None and _is_all(labels, ignored):
            return _first_without_labels(labels, ignored), ignored
    return None


def _is_summed(value: Value) -> bool:
    return value.op is not None and (value.op.kind in MOVING or value.op.name in ("sum", "mul"))


def _is_all(labels: Value, ignored: int) -> bool:
    return labels.array is not None and labels.array.size > 0 and (labels.array == ignored).all()


def _first_without_labels(labels: Value, ignored: int) -> Value:
    while labels.op and labels.op.kind in MOVING and labels.op.inputs:
        if not _is_all(labels.op.inputs[0], ignored):
            break
        labels = labels.op.inputs[0]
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
