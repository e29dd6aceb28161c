"""PyTorch's part in keeping a replay from leaving a trace: tensors, generators and other ranks."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.contents import address_of, is_readable
from nnvet.adapters.torch.trace.devices import random_state, set_random_state
from nnvet.adapters.torch.trace.recorder import TorchOp
from nnvet.adapters.torch.trace.values import Values
from nnvet.engine.isolation import Isolation, Refused
from nnvet.model.graph import Value

# The code is given a copy of each tensor that it can reach, up to this size in all. It may not
# write to the others, nor to weights.
MOST_COPIED_BYTES = 64 << 20

_OTHER_RANKS = "the step talks to other ranks"  # which are not replaying, so the job would hang
_COLLECTIVES = ("all", "reduce", "broadcast", "gather", "scatter", "send", "recv", "barrier")
_FORBIDDEN = {
    "torch.autograd.backward": "the model runs a backward pass of its own",
    "torch.serialization.save": "the model saves a file as it runs",
    "torch.distributed._functional_collectives.": _OTHER_RANKS,
    "torch.distributed.fsdp.": _OTHER_RANKS,
}


class Protection:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._isolation = Isolation(self._guard)
        self._scripts: set[Value] = set()  # the Values that there were before the replay
        self._copies: dict[int, Tensor] = {}
        self._read_only: set[int | None] = set()  # addresses of memory
        self._bytes = 0

    @contextmanager
    def on(self) -> Iterator[None]:
        self._scripts = {value for _, value in self._values.live()}
        with self._isolation as isolation, ExitStack() as stack:
            stack.callback(self._copies.clear)
            stack.callback(set_random_state, random_state())
            stack.enter_context(torch.autograd.set_detect_anomaly(False))
            # Otherwise a device's backward pass runs on a thread where nothing is seen or undone.
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
            effects = isolation.effects
            effects.forbidden.update(_FORBIDDEN)
            effects.drop(torch, "save")
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                for name in dir(torch.distributed.ProcessGroup):
                    if name.lstrip("_").startswith(_COLLECTIVES):
                        effects.refuse(torch.distributed.ProcessGroup, name, _OTHER_RANKS)
            if checkpointing := sys.modules.get("torch.utils.checkpoint"):
                effects.replace(checkpointing.CheckpointFunction, "apply", _without_reentry)
            yield

    def protect(self, callee: Any, *arguments: object) -> None:
        if isinstance(callee, nn.Module):
            for module in callee.modules():
                self._protect_script_module(module)
            arguments += tuple(callee.parameters())
        self._isolation.protect(callee, *arguments)

    def _protect_script_module(self, module: nn.Module) -> None:
        """TorchScript keeps its state, and runs its ops, out of Python's sight."""
        if not isinstance(module, torch.jit.ScriptModule):
            return
        if "prim::SetAttr" in str(getattr(module, "inlined_graph", "")):
            raise Refused("a TorchScript module changes its own attributes")
        for name, buffer in list(module.named_buffers(recurse=False)):
            self._isolation.on_exit(_compat.set_buffer, module, name, buffer)
            _compat.set_buffer(module, name, self.copy(buffer, self._values.of(buffer)))

    def adopt(self, tensors: Iterable[Tensor]) -> None:
        """These are the replay's own, to do with as it likes."""
        self._copies.update((id(tensor), tensor) for tensor in tensors)

    def copy(self, tensor: Tensor, value: Value) -> Tensor:
        refuse_sharded(tensor)
        twin = tensor.clone()
        self._values.bind(twin, value)
        self.adopt([twin])
        return twin

    def check(self, op: TorchOp, tensors: Sequence[Tensor]) -> None:
        """`op` is about to run."""
        if op.spec.in_place or op.keywords.get("inplace"):
            written = tensors[:1]
        elif op.keywords.get("out") is not None or op.keywords.get("max_norm") is not None:
            written = tensors[-1:]
        else:
            return
        if not self._read_only.isdisjoint(filter(None, map(address_of, written))):
            raise Refused("the step writes to weights, or to other tensors too large to copy")

    def _guard(self, thing: Any, undo: ExitStack) -> object | None:
        if type(thing) is torch.Generator:
            undo.callback(thing.set_state, thing.get_state())
            return thing
        if not issubclass(type(thing), Tensor):
            return None
        with _compat.without_modes():
            return self._stand_in(thing, undo)

    def _stand_in(self, tensor: Tensor, undo: ExitStack) -> Tensor:
        refuse_sharded(tensor)
        known = self._values.known(tensor)
        is_new = known is not None and known.op is not None and known not in self._scripts
        if is_new or id(tensor) in self._copies or not is_readable(tensor):
            return tensor
        self._read_only.add(address_of(tensor))
        is_weight = isinstance(tensor, nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)
        if is_weight or self._bytes + tensor.nbytes > MOST_COPIED_BYTES:
            undo.callback(_put_back, tensor, tensor.detach(), tensor.requires_grad)
            return tensor
        self._bytes += tensor.nbytes
        with torch.enable_grad():
            source = tensor.detach().requires_grad_() if tensor.requires_grad else tensor
            return self.copy(source, self._values.of(tensor))


def refuse_sharded(tensor: Tensor) -> None:
    """Any op on a DTensor may be a collective."""
    if type(tensor) is not Tensor and hasattr(tensor, "device_mesh"):
        raise Refused(_OTHER_RANKS)


def _put_back(tensor: Tensor, memory: Tensor, requires_grad: bool) -> None:
    """Undoes `weight.data = ...`, which writes to no memory."""
    if tensor.data_ptr() != memory.data_ptr():
        tensor.data = memory
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad_(requires_grad)


def _without_reentry(original: object, function: Any, keeps_random: bool, *args: Any) -> Any:
    """A reentrant checkpoint refuses `autograd.grad`, so its function is simply called."""
    return function(*args)
