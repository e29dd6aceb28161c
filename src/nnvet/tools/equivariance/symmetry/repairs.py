"""Interventions that test a blame: if the error falls to noise, the op was the cause."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, permutations

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.model.changes import ReplaceOp
from nnvet.model.graph import Op, Shape, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.symmetry import measures
from nnvet.tools.equivariance.symmetry.comparison import Comparison

_REORDERING = (Kind.ALONG, Kind.INDEX, Kind.GATHER, Kind.TRANSPOSE, Kind.ELEMENTWISE, Kind.MATMUL)


@dataclass(frozen=True)
class Repair:
    value: Value  # whose op is edited
    edit: ReplaceOp  # with no keys as yet
    words: str  # "with ...": what was done

    def change(self, comparison: Comparison) -> ReplaceOp:
        """The edit, also where a loop or a like layer runs the same code again."""
        op = self.value.op
        ops = comparison.trace.ops.items()
        again = op is not None and op.site.direct and self.edit.shift is None
        keys = (key for key, other in ops if other is op or (again and _same(op, other)))
        return replace(self.edit, keys=tuple(keys))


def _same(first: Op | None, second: Op) -> bool:
    def traits(op: Op) -> tuple[object, ...]:
        return op.name, op.site.frames[:1], [value.shape for value in (*op.inputs, *op.outputs)]

    return first is not None and traits(first) == traits(second)


def removals(value: Value, comparison: Comparison) -> Iterator[Repair]:
    """Ways to take the op of `value` out of the model."""
    op = value.op
    if op is None or len(op.outputs) != 1:
        return
    if (bias := harmful_bias(value, comparison)) is not None:
        yield Repair(value, ReplaceOp(shift=-bias), "without its bias")
    if op.kind is Kind.MATMUL and all(map(comparison.moves, op.inputs)):
        return  # dropping a factor would confirm only that one of the two is involved
    for position, operand in enumerate(op.inputs):
        fits = operand.shape == value.shape and operand.is_float == value.is_float
        if fits and comparison.moves(operand):
            yield Repair(
                value, ReplaceOp(source=position), f"with {op.name} replaced by the identity"
            )


def harmful_bias(value: Value, comparison: Comparison) -> Array | None:
    """The bias of a linear op whose output would be sound without it."""
    op, runs = value.op, comparison.runs(value)
    bias = op.args.get("bias") if op and op.kind is Kind.LINEAR else None
    if runs is None or not isinstance(bias, Value) or bias.array is None:
        return None
    error = measures.unsoundness([run - bias.array for run in runs], comparison.transform)
    return bias.array if error < comparison.limit(comparison.error(value)) else None


def negation(value: Value) -> Repair:
    return Repair(value, ReplaceOp(factor=-1), "with its sign reversed")


def rearrangements(value: Value, comparison: Comparison) -> Iterator[Repair]:
    """Other orders for the elements of `value`, if its op only moved them about."""
    op, runs = value.op, comparison.runs(value)
    if op is None or runs is None or not op.inputs:
        return
    positions = np.arange(runs[0].size)
    if op.kind is Kind.RESHAPE:
        yield from _transpositions(value, positions, op.inputs[0].shape)
    elif op.kind in (Kind.CONCAT, Kind.STACK):
        yield from _reorderings(value, positions.reshape(value.shape), op)
    elif op.kind in _REORDERING and sum(map(comparison.moves, op.inputs)) == 1:
        for repair in removals(value, comparison):
            before = op.inputs[repair.edit.source or 0].array
            if before is not None and np.isclose(np.linalg.norm(before), np.linalg.norm(runs[0])):
                yield repair


def _transpositions(value: Value, positions: Array, before: Shape) -> Iterator[Repair]:
    shape = value.shape
    if [size for size in before if size > 1] == [size for size in shape if size > 1]:
        return
    splits = len(shape) > len(before)
    for source, place in _moves(shape if splits else before):
        if splits:
            stored = np.moveaxis(np.empty(shape, bool), place, source).shape
            order = np.moveaxis(positions.reshape(stored), source, place)
            words = f"reshaped to {stored}, and then with axis {source} moved to {place}"
        else:
            order = np.moveaxis(positions.reshape(before), source, place).reshape(shape)
            words = f"with axis {source} moved to {place} before the reshape"
        yield Repair(value, ReplaceOp(order=order), words)


def _moves(shape: Shape) -> list[tuple[int, int]]:
    """The last axes first. Moving an axis down by one is the same as moving the other up."""
    axes = [axis for axis, size in enumerate(shape) if size > 1][::-1]
    moves = [move for move in permutations(axes, 2) if move[0] != move[1] + 1]
    return sorted(moves, key=min, reverse=True)


def _reorderings(value: Value, positions: Array, op: Op) -> Iterator[Repair]:
    axis, count = op.args.get("axis", 0), len(op.inputs)
    sizes = [1 if op.kind is Kind.STACK else part.shape[axis] for part in op.inputs]
    parts = np.split(positions, np.cumsum(sizes)[:-1], axis)
    for order in islice(permutations(range(count)), 1, None) if count <= 3 else ():
        words = f"with its parts in the order {', '.join(str(part + 1) for part in order)}"
        yield Repair(value, ReplaceOp(order=np.concatenate([parts[i] for i in order], axis)), words)
    if op.kind is Kind.STACK:
        yield from map(negation, op.inputs[:9])
        if len(value.shape) > 1 and axis % len(value.shape) < len(value.shape) - 1:
            moved = np.moveaxis(positions, axis, -1).reshape(value.shape)
            yield Repair(value, ReplaceOp(order=moved), "stacked along the last axis")
