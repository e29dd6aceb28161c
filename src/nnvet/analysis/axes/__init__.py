"""Follows an axis through ops: which input axes it comes from, and where it ends up.

Everything is worked out on demand from `Op.kind`, `Op.args` and shapes.
"""

from collections import deque
from collections.abc import Iterator

from nnvet.analysis.axes.axis import Axis, Descent, Relation, axes_of, chosen_axes
from nnvet.analysis.axes.by_kind import descents_of
from nnvet.analysis.axes.reshapes import reshape_groups
from nnvet.model.graph import Op, Value

__all__ = [
    "Axis",
    "Descent",
    "Relation",
    "axes_of",
    "chosen_axes",
    "descent",
    "onward",
    "reshape_groups",
    "upstream",
]


def descent(axis: Axis) -> Descent:
    """How `axis` came of the inputs of the op that made it."""
    op = axis.value.op
    if op is None or not op.inputs:
        return Descent(Relation.NEW)
    return descents_of(op, axis.value)[axis.position]


def onward(axis: Axis, op: Op, only: Value | None = None) -> list[tuple[Axis, Descent]]:
    """The axes of `op`'s outputs, or of `only` one, that `axis` of one of its inputs goes into."""
    return [
        (Axis(output, position), how)
        for output in ([only] if only else op.outputs)
        for position, how in enumerate(descents_of(op, output))
        if axis in how.sources
    ]


def upstream(axis: Axis) -> Iterator[Axis]:
    """`axis` and every axis that it comes from, nearest first."""
    seen, queue = {axis}, deque([axis])
    while queue:
        current = queue.popleft()
        yield current
        fresh = [source for source in descent(current).sources if source not in seen]
        seen.update(fresh)
        queue.extend(dict.fromkeys(fresh))
