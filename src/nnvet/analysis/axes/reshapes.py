"""Which axes a reshape keeps, merges, splits or cuts across."""

from math import prod

from nnvet.analysis.axes.axis import Axis, Descent, Relation, axes_of, chosen_axes, kept
from nnvet.model.graph import UNKNOWN, Op, Shape, Value

_OPEN = 1_000_003  # a prime that stands in for an unknown size


def reshape_groups(before: Shape, after: Shape) -> list[tuple[range, range]]:
    """The shortest runs of axes, in order, that hold the same elements in both shapes."""
    before = tuple(_OPEN if size == UNKNOWN else size for size in before)
    known = prod(size for size in after if size != UNKNOWN) or 1
    after = tuple(prod(before) // known if size == UNKNOWN else size for size in after)
    if prod(before) != prod(after) or 0 in before:
        return [(range(len(before)), range(len(after)))]
    groups, start, new_start = [], 0, 0
    while start < len(before) or new_start < len(after):
        end, new_end = _group_ends(before, after, start, new_start)
        groups.append((range(start, end), range(new_start, new_end)))
        start, new_start = end, new_end
    return groups


def _group_ends(before: Shape, after: Shape, start: int, new_start: int) -> tuple[int, int]:
    old_unit, new_unit = before[start : start + 1] == (1,), after[new_start : new_start + 1] == (1,)
    if old_unit or new_unit:
        return start + old_unit, new_start + new_unit
    end, new_end = start + 1, new_start + 1
    while (old := prod(before[start:end])) != (new := prod(after[new_start:new_end])):
        end, new_end = end + (old < new), new_end + (new < old)
    return end, new_end


def reshaped(op: Op, output: Value) -> list[Descent]:
    source = op.inputs[0]
    axes, axis = axes_of(source), op.args.get("axis")
    if op.name == "unsqueeze" and axis is not None:
        added, old = chosen_axes(axis, len(output.shape)), iter(axes)
        return [kept() if n in added else kept(next(old)) for n in range(len(output.shape))]
    if op.name == "squeeze":
        named = chosen_axes(axis, len(axes))
        return [kept(one) for one in axes if one.size != 1 or one.position not in named]
    descents = []
    for old_run, new_run in reshape_groups(source.shape, output.shape):
        sources = tuple(Axis(source, position) for position in old_run)
        descents += [Descent(_relation(len(old_run), len(new_run)), sources)] * len(new_run)
    return descents


def _relation(old_count: int, new_count: int) -> Relation:
    if old_count == 0:
        return Relation.NEW
    if old_count == 1:
        return Relation.KEPT if new_count == 1 else Relation.SPLIT
    return Relation.MERGED if new_count == 1 else Relation.REGROUPED
