"""How closely to watch: in detail while something is new, and never beyond a share of the work.

Nothing here reads a clock, so two runs of one script record the same ops.
"""

import math
from collections.abc import Hashable, Sequence
from enum import Enum

from torch import nn

from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind


class Level(Enum):
    """What is recorded. docs/performance.md says when each applies."""

    OFF = "nothing: the watch has ended, or this process was forked"
    MODELS = "calls of outermost modules, while the budget is spent"
    FAST = "a note of each call outside modules, which is written out only if it comes to matter"
    OUTLINE = "the ops outside modules; an outermost module is one op, which a replay can open"
    DETAIL = "every op, with copies of small tensors"


OFF, MODELS, FAST, OUTLINE, DETAIL = Level  # looking up an enum's member is slow

FIRST_PASSES = 3  # forward and backward passes that are traced in detail
FIRST_VISITS = 2  # likewise, calls of one model from one place in one mode
MOST_SHAPES = 3  # further input shapes of such a call that are traced in detail
MOST_PLACES = 10_000  # more than a script has lines; it only bounds memory

# The unit of work is an op on a tiny tensor, about 3 microseconds. These are from a CPU's one core.
ELEMENTS_PER_UNIT = 8192
PRODUCTS_PER_UNIT = 50_000
WORK_OF_LAYER = 3  # to call a module, whatever it computes
WORK_OF_PASS = 50  # to start a backward pass and an update
DEVICE_SPEED = 64  # how much faster an accelerator goes through elements

# To trace an op takes about 10 units, so at this price tracing adds 2% to a long run.
PRICE_OF_OP = 512
RESERVE_OPS = 75_000  # 3 to 5 seconds of tracing, which covers a short run whole
ADVANCE_OPS = 5000  # lent to see something new, or to finish a segment: a large model's pass
RESUMES_AT = 1000 * PRICE_OF_OP  # in hand before tracing starts again, so that it sees whole turns
_VIEWS = frozenset([Kind.RESHAPE, Kind.TRANSPOSE, Kind.EXPAND, Kind.SPLIT])


class Novelty:
    def __init__(self) -> None:
        self._passes, self._spot_check = 0, 16  # and then ever rarer: 64, 256 and so on
        self._visits: dict[Hashable, int] = {}
        self._shapes: dict[Hashable, set[Hashable]] = {}

    def next_pass(self) -> bool:
        """Count a backward pass, and say whether the next deserves detail."""
        self._passes += 1
        if self._passes < self._spot_check:
            return self._passes < FIRST_PASSES
        self._spot_check *= 4
        return True

    def is_new(self, place: Hashable, shapes: Hashable = None) -> bool:
        visits = self._visits.get(place, 0)
        if visits < FIRST_VISITS:
            if len(self._visits) >= MOST_PLACES:
                return False
            self._visits[place] = visits + 1
            self._shapes.setdefault(place, set()).add(shapes)
            return True
        known = self._shapes[place]
        if shapes in known or len(known) > MOST_SHAPES:
            return False
        known.add(shapes)
        return True


class Budget:
    """The script's work fills it, and traced ops drain it. A hot path adds to `left` itself."""

    def __init__(self) -> None:
        self.left: float = RESERVE_OPS * PRICE_OF_OP

    def pay(self, ops: int, work: float) -> bool:
        """Whether tracing may go on within this segment."""
        self.left = min(self.left + work, RESERVE_OPS * PRICE_OF_OP) - ops * PRICE_OF_OP
        return self.left > -ADVANCE_OPS * PRICE_OF_OP

    def allows_segment(self, is_tracing: bool) -> bool:
        return self.left >= (0 if is_tracing else RESUMES_AT)

    def advance(self) -> None:
        self.left = max(self.left, ADVANCE_OPS * PRICE_OF_OP)


def work_of_op(op: Op) -> float:
    if not op.outputs or op.kind in _VIEWS:
        return 1
    made = op.outputs[0]
    work = math.prod(made.shape) / ELEMENTS_PER_UNIT
    if op.kind is Kind.MATMUL or op.kind is Kind.LINEAR:
        work += math.prod(made.shape + op.inputs[0].shape[-1:]) / PRODUCTS_PER_UNIT
    return 1 + (work if made.device == "cpu" else work / DEVICE_SPEED)


def size_of(model: nn.Module) -> tuple[int, int]:
    """How many layers it has, and how many weights that each row of a batch meets."""
    layers = list(model.modules())
    dense = (one for one in layers if not isinstance(one, nn.Embedding | nn.EmbeddingBag))
    # Keras overrides this method with one that changes the layer.
    weights = (p for one in dense for _, p in nn.Module.named_parameters(one, recurse=False))
    return len(layers), sum(p.numel() for p in weights if not nn.parameter.is_lazy(p))


def work_of_call(
    size: tuple[int, int], inputs: Sequence[Value], outputs: Sequence[Value], is_cpu: bool
) -> float:
    """Of a model whose ops are not seen, with its backward pass if it will have one."""
    layers, weights = size
    ends = (*inputs[:1], *outputs[:2])  # a loss may come before the logits
    rows = max([math.prod(v.shape[:-1] if v.is_float else v.shape) for v in ends], default=1)
    elements = sum(math.prod(value.shape) for value in outputs)
    work = weights * rows / PRODUCTS_PER_UNIT + elements / ELEMENTS_PER_UNIT
    work = layers * WORK_OF_LAYER + (work if is_cpu else work / DEVICE_SPEED)
    return 3 * work if any(value.tracks_gradient for value in outputs) else work
