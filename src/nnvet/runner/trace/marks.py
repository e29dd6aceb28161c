"""Tells where the batch size or the resolution changed, from the history of each axis."""

from collections.abc import Hashable, Iterable

from nnvet.analysis.axes import Axis, Relation, axes_of
from nnvet.analysis.shapes.history import AxisHistory, Link, is_held
from nnvet.model.graph import UNKNOWN, Call, Value

MOST_REMEMBERED = 20_000  # bounds memory; the values in use are recent ones
MOST_ARRAYS = 8  # of one call's inputs, or of its outputs


class Marker:
    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[str, ...]] = {}
        self._shown: set[int] = set()  # the numbers of ops whose change has a mark

    def marks(self, key: Hashable, call: Call, outer_start: int, start: int) -> tuple[str, ...]:
        """The changes on the way to `call` since its caller began, then those within it."""
        if key not in self._known:
            if len(self._known) >= MOST_REMEMBERED:
                self._known.clear()
                self._shown.clear()
            before = self._changes(call.inputs.values(), outer_start, self._shown.copy())
            within = self._changes(call.outputs.values(), start, set())
            self._known[key] = (*(f"{change} on the way in" for change in before), *within)
        return self._known[key]

    def _changes(self, values: Iterable[Value], start: int, shown: set[int]) -> Iterable[str]:
        changes: dict[str, None] = {}
        for value in [one for one in values if not is_held(one)][:MOST_ARRAYS]:
            scaled = []
            for axis in axes_of(value):
                links = _links_since(axis, start, shown)
                if any(link.how.relation is Relation.SCALED for link in links):
                    scaled.append((links[0].source.size, axis.size))
                elif links and axis.position == 0 == links[0].source.position and axis.size >= 0:
                    changes[f"batch {links[0].source.size} -> {axis.size}"] = None
                self._shown.update(link.op.number for link in links)
            if scaled:
                sides = ("x".join(map(str, sizes)) for sizes in zip(*scaled, strict=True))
                changes[f"resolution {' -> '.join(sides)}"] = None
        return changes


def _links_since(axis: Axis, start: int, shown: set[int]) -> list[Link]:
    """The steps that changed the axis's size, oldest first; none if they cancel out."""
    lineage = AxisHistory(axis)
    steps = [link for link in lineage.steps if link.op.number > start]
    last_shown = max((n for n, link in enumerate(steps) if link.op.number in shown), default=-1)
    steps = steps[last_shown + 1 :]
    if lineage.held or not steps or steps[0].source.size in (axis.size, UNKNOWN):
        return []
    return steps
