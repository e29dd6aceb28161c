"""A sort, a top-k or a threshold has to choose among equal values."""

from itertools import islice

import numpy as np

from nnvet.analysis.lineage import ancestors
from nnvet.model.graph import Op, Value
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.natures import Nature
from nnvet.tools.equivariance.symmetry.walks import library_calls

CODE = "tied-selection"
_CHOOSING = ("topk", "sort", "argsort", "argmax", "argmin", "max", "min", "kthvalue")
_MOST_BACK = 40


def match(breach: Breach) -> Diagnosis | None:
    op = breach.op if _jumps(breach) else _tied_choice(breach)
    if op is None:
        return None
    judge = "the numbering" if breach.family is Family.PERMUTATION else "rounding or position"
    return Diagnosis(
        CODE,
        f"{op.name} meets ties, and {judge} decides them",
        "treat equal values alike: keep all that lie within a small margin of the cut, "
        "or weigh them with a smooth cutoff",
        op,
    )


def _jumps(breach: Breach) -> bool:
    """Inputs that agree up to rounding give different results only at a discontinuity."""
    is_rounded = any(value.is_float for value in breach.op.inputs)
    return is_rounded and not breach.moving and not breach.blame.mistyped


def _tied_choice(breach: Breach) -> Op | None:
    """An order that ties have decided is still an order, so it breaks a later op instead."""
    comparison = breach.comparison

    def is_unclear(value: Value) -> bool:
        """Under a permutation, indices that stay as they are have lost their meaning too."""
        nature = comparison.nature(value)
        is_stuck = nature is Nature.INVARIANT and breach.family is Family.PERMUTATION
        return value is breach.value or nature is Nature.OTHER or (is_stuck and not value.is_float)

    for value in filter(
        is_unclear, islice(ancestors(breach.value, through=is_unclear), _MOST_BACK)
    ):
        op = value.op
        is_choice = op and op.name in _CHOOSING and not value.is_float and _has_ties(op)
        # Sorting edges by their nodes' numbers only groups them.
        is_choice = op and is_choice and comparison.nature(op.inputs[0]) is not Nature.INDICES
        if op and is_choice and (value is breach.value or not library_calls(op)):
            return op
    return None


def _has_ties(op: Op) -> bool:
    keys, axis = op.inputs[0].array, op.args.get("axis", -1)
    if keys is None or not keys.ndim:
        return False
    axis = axis if isinstance(axis, int) else None
    gaps = np.diff(np.sort(keys.astype(float), axis), axis=-1 if axis is None else axis)
    return bool((gaps <= 1e-7 * np.median(abs(keys))).any())
