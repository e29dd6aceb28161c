"""Hears the stock losses wherever they run, and keeps the operands of those written by hand."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader

from nnvet.adapters.batches import CHECK, MOST_ELEMENTS, Loss, Tap, as_numpy
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.tools.calls import is_eager
from nnvet.adapters.torch.trace.contents import Copier, is_readable
from nnvet.adapters.torch.trace.tracer import live_tracers
from nnvet.adapters.torch.trace.vocabulary import Spec, spec_of
from nnvet.analysis.training.comparisons import BY_HAND
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches, Setting
from nnvet.model.graph import Op, Role
from nnvet.model.kinds import Kind
from nnvet.source.frames import current_site


def listen(tap: Tap, patches: Patches) -> None:
    losses = _Losses(tap)
    for name, function in list(vars(functional).items()):
        spec = spec_of(function) if inspect.isfunction(function) else None
        if spec and spec.kind is Kind.LOSS:
            around = partial(losses.run, spec, inspect.signature(function))
            patches.wrap(functional, name, tap.calls.hooks.around(CHECK, around, losses.is_heard))
            _compat.script_as(getattr(functional, name), function)
    for tracer in live_tracers():
        tracer.recorder.before_op = partial(_keep_operands, tap)
        patches.on_undo(partial(setattr, tracer.recorder, "before_op", None))


def without_workers(patches: Patches) -> None:
    def make(original: Function) -> Function:
        def iterate(loader: Any) -> Any:
            vars(loader).update(num_workers=0, persistent_workers=False, timeout=0)
            return original(loader)

        return iterate

    patches.wrap(DataLoader, "__iter__", make)


class _Losses:
    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._is_running = False  # a function mode makes the same call again

    def is_heard(self) -> bool:
        return is_eager() and not self._is_running and self._tap.calls.is_here()

    def run(
        self, spec: Spec, signature: inspect.Signature, proceed: Proceed, /, *args: Any, **kw: Any
    ) -> None:
        with Setting(self, "_is_running", True):
            proceed(*args, **kw)
        given = signature.bind(*args, **kw)
        given.apply_defaults()
        with self._tap.calls.unwatched():
            prediction, target = map(_copy, given.args[:2])
            is_learned = given.args[1].requires_grad
        if target is not None and not is_learned:
            loss = Loss(spec.name, current_site(), target, prediction)
            loss.expects = (spec.defaults or {}).get("expects", "")
            loss.ignored = given.arguments.get("ignore_index")
            loss.reduction = given.arguments["reduction"]
            loss.is_masked = loss.reduction == "none" or given.arguments.get("weight") is not None
            self._tap.compared(loss)


def _copy(tensor: Tensor) -> Any:
    is_kept = is_readable(tensor) and tensor.numel() <= MOST_ELEMENTS
    return as_numpy(tensor.detach().clone()) if is_kept else None


def _keep_operands(tap: Tap, op: Op, tensors: Sequence[Tensor]) -> None:
    if op.name in BY_HAND and len(tensors) > 1 and op.call is None and tap.wants_targets():
        for value, tensor in zip(op.inputs, tensors, strict=True):
            if value.array is None and value.role is not Role.PARAMETER:
                value.contents = Copier(1 << 20, 1).copy(tensor)
