"""Ops in the tail of a loss that pair every sample with every other, and what is done with that."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations, islice

from nnvet.analysis.axes import Axis, axes_of, onward
from nnvet.analysis.lineage import ancestors
from nnvet.model.graph import Op, Role, Shape, Value
from nnvet.model.kinds import Kind

MOST_VALUES = 300
POINTWISE = (Kind.ELEMENTWISE, Kind.CAST, Kind.COPY, Kind.LOSS)
VIEWS = (Kind.RESHAPE, Kind.INDEX, Kind.TRANSPOSE, Kind.COPY, Kind.CAST)
AVERAGES = ("mean", "sum")


@dataclass(frozen=True)
class Outer:
    """An op whose operands differ only in axes of size 1, and so were spread over each other."""

    op: Op
    samples: tuple[Axis, Axis]  # the axis of each operand that should have met the other's
    shape: Shape  # of the broadcast

    @property
    def column(self) -> Value:
        return self.samples[0].value

    @property
    def row(self) -> Value:
        return self.samples[1].value

    @property
    def places(self) -> frozenset[int]:
        """Where the two axes lie in the broadcast, from its end."""
        return frozenset(map(_from_end, self.samples))

    @property
    def unit(self) -> Axis:
        """The column's axis of size 1 that the row's samples met."""
        return Axis.at(self.column, _from_end(self.samples[1]))


class Tail:
    """The ops that lead to a scalar and treat all elements alike."""

    def __init__(self, scalar: Value) -> None:
        summed = set(islice(ancestors(scalar, through=_is_gathered), MOST_VALUES))

        def belongs(value: Value) -> bool:
            return _is_transparent(value) or (value in summed and _is_gathered(value))

        values = islice(ancestors(scalar, through=belongs), MOST_VALUES)
        ops = {value.op for value in values if value.op and belongs(value)}
        self.ops = sorted(ops, key=lambda op: op.number)
        self.outers = list(filter(None, map(_outer, self.ops)))
        self._users: dict[Value, list[Op]] = defaultdict(list)
        for op in self.ops:
            for value in dict.fromkeys(op.inputs):
                self._users[value].append(op)

    def collapses(self, op: Op) -> bool:
        """Whether the pairs go straight into a mean error or a mean product.

        Taken over all pairs, that sees only how each side is spread, not which goes with which.
        """
        users = self._users[op.outputs[0]]
        if op.name == "sub" and users and all(map(_is_distance, users)):
            users = [later for distance in users for later in self._users[distance.outputs[0]]]
        elif op.name != "mul":
            return False
        return bool(users) and all(u.name in AVERAGES and not u.outputs[0].shape for u in users)

    def later(self, outer: Outer) -> list[Op]:
        """The ops that are applied to each of the pairs."""
        ops = [outer.op]
        for op in ops:
            users = self._users[op.outputs[0]]
            ops += [u for u in users if u not in ops and _spans(u.inputs, op.outputs, outer)]
        return ops[1:]

    def is_only_averaged(self, outer: Outer, suspects: Collection[Op]) -> bool:
        """Whether the pairs are averaged alike, as opposed to masked or used as a matrix."""
        if outer.op.kind is Kind.LOSS:
            return True
        later = self.later(outer)
        own = {op.outputs[0] for op in (outer.op, *later)}
        for op in later:
            others = (v for v in op.inputs if v not in own and _has_pairs(v, outer))
            if not all(_stems_from(other, suspects, outer) for other in others):
                return False
            if op.kind is Kind.REDUCE and self._works_on_partial_sum(op, outer):
                return False
        # The mean of a sum over all pairs is the mean that was meant.
        return not all(map(_is_linear, (outer.op, *later)))

    def _works_on_partial_sum(self, reduction: Op, outer: Outer) -> bool:
        axes = (Axis.at(reduction.inputs[0], place) for place in outer.places)
        left = any(onward(axis, reduction) for axis in axes)
        users = self._users[reduction.outputs[0]]
        return left and any(user.kind in POINTWISE and not _is_scaling(user) for user in users)


def _is_transparent(value: Value) -> bool:
    op = value.op
    if op is None or value.role is Role.PARAMETER:
        return False
    if op.kind is Kind.REDUCE:
        return op.name in (*AVERAGES, "norm")
    is_list = op.kind in (Kind.STACK, Kind.CONCAT, Kind.RESHAPE) and len(value.shape) == 1
    return op.kind in POINTWISE or is_list


def _is_gathered(value: Value) -> bool:
    """Whether its op only adds terms up, regroups them, or keeps some rows of them."""
    op = value.op
    if op is None or value.role is Role.PARAMETER:
        return False
    if op.kind is Kind.INDEX:
        masks = [(mask.dtype, len(mask.shape)) for mask in op.inputs[1:]]
        return masks == [("bool", 1)] and len(op.args.get("index", ())) == 1
    is_regrouping = op.kind in (Kind.RESHAPE, Kind.STACK, Kind.CONCAT)
    return is_regrouping or op.name in ("add", *AVERAGES) or _is_scaling(op)


def _outer(op: Op) -> Outer | None:
    if op.kind not in (Kind.ELEMENTWISE, Kind.LOSS) or op.args.get("class_axis") is not None:
        return None
    for pair in combinations(op.inputs, 2):
        first, second = ([axis for axis in axes_of(value) if axis.size != 1] for value in pair)
        if [axis.size for axis in first] != [axis.size for axis in second]:
            continue
        for axes in zip(first, second, strict=True):
            column, row = sorted(axes, key=_from_end)
            meets_unit = _size_at(column.value, _from_end(row)) == 1
            if meets_unit and _size_at(row.value, _from_end(column)) == 1:
                places = range(-max(len(value.shape) for value in pair), 0)
                shape = tuple(max(_size_at(value, place) for value in pair) for place in places)
                return Outer(op, (column, row), shape)
    return None


def _from_end(axis: Axis) -> int:
    return axis.position - len(axis.value.shape)


def _size_at(value: Value, place: int) -> int:
    return value.shape[place] if len(value.shape) >= -place else 1


def _has_pairs(value: Value, outer: Outer) -> bool:
    return all(_size_at(value, place) == outer.samples[0].size for place in outer.places)


def _spans(inputs: Collection[Value], made: Collection[Value], outer: Outer) -> bool:
    return any(value in made and _has_pairs(value, outer) for value in inputs)


def _stems_from(value: Value, suspects: Collection[Op], outer: Outer) -> bool:
    def is_paired(other: Value) -> bool:
        return _has_pairs(other, outer) and _is_transparent(other)

    return any(source.op in suspects for source in ancestors(value, through=is_paired))


def _is_distance(op: Op) -> bool:
    if op.name == "pow":
        return op.operands[1:] == (2,)
    return op.name in ("square", "abs") or (op.name == "mul" and len(set(op.operands)) == 1)


def _is_scaling(op: Op) -> bool:
    return op.name in ("mul", "div", "neg") and sum(bool(value.shape) for value in op.inputs) == 1


def _is_linear(op: Op) -> bool:
    return _is_scaling(op) or op.name in ("add", "sub", *AVERAGES) or op.kind in VIEWS
