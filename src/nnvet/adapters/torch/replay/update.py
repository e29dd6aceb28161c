"""Looks inside an optimizer of the script's own, by repeating a bad update on a copy of it."""

import copy
import inspect
import sys
from collections.abc import Sequence
from contextlib import suppress

from torch import Tensor
from torch.optim import Optimizer

from nnvet.adapters.torch.hooks.loop import Update, parameters_of
from nnvet.adapters.torch.replay.step import Replay
from nnvet.adapters.torch.trace.contents import address_of, is_readable
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.recorder import TorchOp
from nnvet.adapters.torch.trace.tape import Tape
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.engine.capture import run
from nnvet.model.graph import Op
from nnvet.source.frames import is_users


def writes_that_spoil(
    tracer: Tracer, optimizer: Optimizer, update: Update, weight: Tensor
) -> list[Op]:
    """The traced writes to `weight`; none unless the copy spoils the very same elements."""
    code = getattr(inspect.unwrap(type(optimizer).step), "__code__", None)
    if code is None or not is_users(code.co_filename) or not is_readable(weight):
        return []
    # The state from before the update is gone. As a rule, a first update begins with none.
    for keeps_state in (False, True) if update.step == 0 else (True,):
        with suppress(Exception):
            replay = Replay(tracer, Tape())
            twin, its_weight = _mended_copy(optimizer, weight, keeps_state, replay)
            writes = _traced_update(tracer, twin, update, its_weight, replay)
            if its_weight.isfinite().equal(weight.isfinite()):
                return writes
    return []


def _mended_copy(
    optimizer: Optimizer, weight: Tensor, keeps_state: bool, replay: Replay
) -> tuple[Optimizer, Tensor]:
    twin = object.__new__(type(optimizer))  # its own way of copying drops a subclass's attributes
    copies: dict[int, object] = {}
    attributes, its_weight = copy.deepcopy((vars(optimizer), weight), copies)
    replay.protection.adopt(one for one in copies.values() if isinstance(one, Tensor))
    vars(twin).update(attributes)
    for original, copied in zip(parameters_of(optimizer), parameters_of(twin), strict=True):
        copied.grad = None if original.grad is None else original.grad.clone()
    if not keeps_state:
        twin.state.clear()
    for tensor in (its_weight, *tensors_in(twin.state.get(its_weight))):
        tensor.detach().nan_to_num_(0.0, 0.0, 0.0)
    return twin, its_weight


def _traced_update(
    tracer: Tracer, twin: Optimizer, update: Update, weight: Tensor, replay: Replay
) -> list[Op]:
    own = address_of(weight)
    writes: list[Op] = []

    def note(op: Op, tensors: Sequence[Tensor]) -> None:
        is_write = isinstance(op, TorchOp) and op.spec.in_place and tensors
        if is_write and address_of(tensors[0]) == own:
            writes.append(op)

    replay.recorder.before_op = note
    step = type(twin).step.__wrapped__  # type: ignore[attr-defined]  # past the script's hooks

    def play() -> None:
        tracer.splice = (sys._getframe(), update.site)
        tracer.aloud(step, twin)

    run(replay.capture(play))
    return writes
