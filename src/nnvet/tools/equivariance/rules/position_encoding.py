"""Values that belong to a slot, not to what is in it."""

import numpy as np

from nnvet.model.findings import Label
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.natures import marks_places
from nnvet.tools.equivariance.symmetry.walks import JOINING


def match(breach: Breach) -> Diagnosis | None:
    if not breach.group.moves_elements:
        return None
    op, comparison = breach.op, breach.comparison
    code = None
    if op.kind in (Kind.ELEMENTWISE, *JOINING) and not breach.blame.mistyped:
        code = next(filter(_varies, breach.fixed), None)
    # A concatenation is sound itself, and breaks the first op that mixes its parts.
    for join in (one.op for one in map(breach.joined, breach.moving) if one and one.op):
        for part in join.inputs:
            is_still = part.array is not None and not comparison.moves(part)
            if not code and is_still and marks_places(np.asarray(part.array), comparison.transform):
                op, code = join, part
    if code is None:
        return None
    span = code.site.span
    return Diagnosis(
        "position-encoding",
        f"{op.name} gives each place a value of its own, from an array {code.shape} "
        "that does not move with the input",
        "remove it, share one value among all places, or pass it in as an input that moves too",
        op,
        labels=(Label(span, "stays in place"),) if span and span != op.site.span else (),
        is_extra=op is breach.op,
    )


def _varies(value: Value) -> bool:
    array = value.array
    return array is not None and array.size > 1 and bool(np.ptp(array.astype(float)) != 0)
