"""Walks back from a non-finite value to the op that made it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvet.analysis.lineage import parents
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind

# These only move elements about, so a NaN in the output was in an input.
MOVING = frozenset(
    {Kind.COPY, Kind.RESHAPE, Kind.TRANSPOSE, Kind.EXPAND, Kind.REPEAT, Kind.CONCAT, Kind.STACK}
    | {Kind.SPLIT, Kind.INDEX, Kind.GATHER, Kind.PAD, Kind.CAST}
)
_SOURCES = (Kind.CREATE, Kind.LIKE, Kind.IMPORT, Kind.OPAQUE, Kind.PARAMETER)


@dataclass(frozen=True)
class Origin:
    value: Value  # the first that was bad
    op: Op | None  # what computed it; None if it came in from outside like that

    @property
    def is_written_out(self) -> bool:
        """Whether it is an infinity that the program asked for, as a mask does."""
        stats = self.value.stats
        if stats and stats.nans:
            return False
        return self.op is None or writes_non_finite(self.op)


def is_bad(value: Value) -> bool:
    return value.stats is not None and not value.stats.finite


def has_nan(value: Value) -> bool:
    return value.stats is not None and value.stats.nans > 0


def writes_non_finite(op: Op) -> bool:
    """Whether NaN or an infinity is among the plain numbers that the op was given."""
    given = (*op.operands, *op.args.values())
    return any(isinstance(number, float) and not math.isfinite(number) for number in given)


def origin_of(value: Value) -> Origin:
    known: dict[Value, Origin] = {}
    pending = [value]  # each waits for the origin of the next: a loop can be too long to recurse
    while pending:
        found = _origin(pending[-1], known)
        if isinstance(found, Origin):
            known[pending.pop()] = found
        else:
            pending.append(found)
    return known[value]


def _origin(value: Value, known: dict[Value, Origin]) -> Origin | Value:
    """Or else the input whose origin must be known first."""
    op = value.op
    if op is None or value.role is Role.PARAMETER or op.kind in _SOURCES or not op.outputs:
        return Origin(value, None)
    if carrier := _carrier(op, value, known):
        return known.get(carrier, carrier)
    return Origin(value, op if _is_surely_maker(op) else None)


def _carrier(op: Op, output: Value, known: dict[Value, Origin]) -> Value | None:
    """The input that brought the fault in, for all that is known yet; None if the op made it."""
    floats = [value for value in parents(output) if value.is_inexact]
    bad = [value for value in floats if is_bad(value) and _reaches(op, value, output)]
    if carrier := next(filter(has_nan, bad), None):
        return carrier
    # Infinities that were asked for are harmless until an op makes NaN of them.
    accidents = [value for value in bad if value not in known or not known[value].is_written_out]
    if accidents or (bad and not has_nan(output)):
        return (accidents or bad)[0]
    unread = [value for value in floats if value.array is None]
    only_moves = op.kind in MOVING or (op.kind is Kind.ASSIGN and not writes_non_finite(op))
    return unread[0] if only_moves and len(unread) == 1 and not bad else None


def _is_surely_maker(op: Op) -> bool:
    given = (value.contents for value in op.inputs if value.is_inexact)
    return writes_non_finite(op) or all(contents and contents.screened for contents in given)


def _reaches(op: Op, value: Value, output: Value) -> bool:
    """Whether a bad element of `value` lies under a bad element of `output`."""
    given, made = value.array, output.array
    if op.kind is not Kind.ELEMENTWISE or given is None or made is None:
        return True
    try:
        return bool((~np.isfinite(given) & ~np.isfinite(made) & _chosen(op, value)).any())
    except ValueError:
        return True


def _chosen(op: Op, value: Value) -> NDArray[Any] | bool:
    if op.name != "where" or len(op.operands) != 3 or not isinstance(op.operands[0], Value):
        return True
    condition = op.operands[0].array
    if condition is None or op.operands[0] is value:
        return True
    return condition.astype(bool) if op.operands[1] is value else ~condition.astype(bool)


def bad_rows(value: Value) -> list[int]:
    """The positions along axis 0 that hold a NaN or, failing that, an infinity."""
    array = value.array
    if array is None or array.ndim == 0 or array.size == 0:
        return []
    bad = np.isnan(array) if has_nan(value) else ~np.isfinite(array)
    return [int(row) for row in np.flatnonzero(bad.reshape(len(array), -1).any(axis=1))]
