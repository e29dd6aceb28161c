"""Where a model's prediction meets its target."""

from collections.abc import Iterable
from dataclasses import dataclass

from nnvet.analysis.lineage import ops_behind, parents
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind

DISTANCES = ("mse", "l1", "huber", "sub")
BY_HAND = ("sub", "eq", "ne", "gather", "mul", "index")  # the ops with which one may compare
# These move elements about, and leave each as it is.
MOVING = (Kind.COPY, Kind.CAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.INDEX, Kind.SPLIT)
_WEIGHTED = (Kind.LINEAR, Kind.CONV, Kind.EMBEDDING, Kind.RECURRENT, Kind.OPAQUE)


@dataclass(frozen=True)
class Comparison:
    op: Op
    prediction: Value
    target: Value  # no weight had a part in it


class Pass:
    """The ops behind one score, and which of their values a model made."""

    def __init__(self, score: Value, weights: Iterable[Value] = ()) -> None:
        """Plain tensors that are trained by hand are known only as `weights`."""
        self.score = score
        self.ops = ops_behind(score)
        self.users: dict[Value, list[Op]] = {}
        self.learned = set(weights)
        for op in self.ops:
            for value in op.inputs:
                self.users.setdefault(value, []).append(op)
                if value.role is Role.PARAMETER:
                    self.learned.add(value)
            sources = parents(op.outputs[0]) if op.outputs else ()
            is_weighted = op.kind in _WEIGHTED and op.name != "one_hot"
            if is_weighted or not self.learned.isdisjoint(sources):
                self.learned.update(op.outputs)

    def comparisons(self) -> list[Comparison]:
        """By a stock loss, or by hand: a difference, a match of labels, a pick of scores."""
        return [found for op in self.ops if (found := self._comparison(op))]

    def _comparison(self, op: Op) -> Comparison | None:
        # scores[arange(n), labels]
        is_pick = op.kind is Kind.INDEX and len(op.inputs) == 3 and len(op.inputs[0].shape) == 2
        by_hand = is_pick if op.kind is Kind.INDEX else op.name in BY_HAND
        if len(op.inputs) < 2 or not (op.kind is Kind.LOSS or by_hand):
            return None
        pair = op.inputs[::2] if is_pick else op.inputs[:2]
        prediction, target = sorted(pair, key=lambda value: value not in self.learned)
        if prediction not in self.learned or target in self.learned or not target.shape:
            return None
        if prediction.role is Role.PARAMETER or target.role is Role.BUFFER:
            return None
        if op.kind is Kind.LOSS:
            return Comparison(op, prediction, target)
        is_paired = prediction.shape[:1] == target.shape[:1] and self._is_final(op)
        if is_pick or op.name in ("gather", "mul"):
            is_paired &= is_logarithm(prediction) or not target.is_float
        else:
            is_paired &= prediction.shape == target.shape
        return Comparison(op, prediction, target) if is_paired else None

    def _is_final(self, op: Op) -> bool:
        """Whether nothing follows but arithmetic and averages."""
        stack, seen = list(op.outputs), set(op.outputs)
        while stack:
            for user in self.users.get(stack.pop(), ()):
                if user.kind not in (*MOVING, Kind.ELEMENTWISE, Kind.REDUCE, Kind.STACK):
                    return False
                stack += [value for value in user.outputs if value not in seen]
                seen.update(user.outputs)
        return True


def is_logarithm(value: Value) -> bool:
    op = unmoved(value).op
    return op is not None and op.name in ("log", "log_softmax", "log_sigmoid")


def unmoved(value: Value) -> Value:
    """The value whose elements `value` holds, before they were picked, copied or rearranged."""
    while value.op and value.op.kind in MOVING and value.op.inputs:
        value = value.op.inputs[0]
    return value
