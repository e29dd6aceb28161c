"""Hears the outermost calls of modules."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer

from nnvet.adapters.calls import CHECK, Calls, ModelCall
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.tools.subject import TorchSubject
from nnvet.adapters.torch.trace.tracer import live_tracers
from nnvet.hooks.around import after
from nnvet.hooks.patches import Patches


def listen(calls: Calls, patches: Patches) -> None:
    def describe(module: nn.Module, /, *args: Any, **kwargs: Any) -> ModelCall:
        model = _compat.unwrapped(module)
        weights = [weight for weight in nn.Module.parameters(model) if weight.requires_grad]
        return calls.new("model", TorchSubject, model, args, kwargs, model.training, weights)

    def added(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
        calls.note_optimizer(optimizer, optimizer.param_groups[-1]["params"])

    calls.pauses.append(_muted)
    patches.wrap(Optimizer, "add_param_group", calls.hooks.around(CHECK, after(added)))
    patches.wrap(nn.Module, "__call__", calls.hook(describe, is_eager))
    _compat.hide_from_dynamo(nn.Module.__call__)


def is_eager() -> bool:
    """A checkpoint calls its layers again in the backward pass."""
    return not (is_dynamo_compiling() or _compat.dynamo_callback() or _compat.in_backward())


@contextmanager
def _muted() -> Iterator[None]:
    with ExitStack() as stack:
        for tracer in live_tracers():
            stack.callback(tracer.unmute, tracer.mute())
        yield
