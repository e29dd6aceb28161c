"""PyTorch's part in keeping a run from leaving a trace: tensors, generators and other ranks."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.replay.other_ranks import protect_fsdp
from nnvet.adapters.torch.trace.contents import address_of, is_readable
from nnvet.adapters.torch.trace.devices import random_state, set_random_state
from nnvet.adapters.torch.trace.recorder import TorchOp
from nnvet.adapters.torch.trace.values import Values
from nnvet.engine.isolation import Guard, Isolation, Refused
from nnvet.engine.isolation.effects import Effects
from nnvet.model.graph import Value

# The code is given a copy of each tensor that it can reach, up to this size in all. It may not
# write to the others, nor to weights.
MOST_COPIED_BYTES = 64 << 20

_OTHER_RANKS = "the step talks to other ranks"  # which are not replaying, so the job would hang
_COLLECTIVES = ("all", "reduce", "broadcast", "gather", "scatter", "send", "recv", "barrier")
_FORBIDDEN = {
    "torch.serialization.save": "the model saves a file as it runs",
    # The older kinds of sharding and replication.
    "torch.distributed.fsdp._runtime_utils.": _OTHER_RANKS,
    "torch.distributed._composable.fsdp.": _OTHER_RANKS,
    "torch.nn.parallel.distributed.DistributedDataParallel._pre_forward": _OTHER_RANKS,
}
_WITH_OTHER_RANKS = ("torch.distributed._functional_collectives.", "torch.distributed.fsdp.")


class Protection:
    """For a replay, which hears every op and so can spare itself a copy of the weights."""

    forbidden: Mapping[str, str] = {
        **_FORBIDDEN,
        "torch.autograd.backward": "the model runs a backward pass of its own",
    }

    def __init__(self, values: Values, isolate: Callable[[Guard], Isolation] = Isolation) -> None:
        self._values = values
        self._isolation = isolate(self._guard)
        self._scripts: set[Value] = set()  # the Values that there were before the replay
        self._copies: dict[int, Tensor] = {}
        self._read_only: set[int | None] = set()  # addresses of memory
        self._bytes = 0
        self.may_talk = False  # whether the other ranks' part in each collective is played

    @contextmanager
    def on(self) -> Iterator[Effects]:
        self._scripts = {value for _, value in self._values.live()}
        with self._isolation as isolation, ExitStack() as stack:
            stack.callback(self._copies.clear)
            stack.callback(set_random_state, random_state())
            stack.enter_context(torch.autograd.set_detect_anomaly(False))
            # Otherwise a device's backward pass runs on a thread where nothing is seen or undone.
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
            if isolation.is_strict:
                self._hold_back(isolation.effects)
            yield isolation.effects

    def _hold_back(self, effects: Effects) -> None:
        effects.forbidden.update(self.forbidden)
        effects.drop(torch, "save")
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            effects.replace(nn.parallel.DistributedDataParallel, "forward", _without_wrapper)
        if torch.distributed.is_available() and not self.may_talk:
            effects.forbidden.update(dict.fromkeys(_WITH_OTHER_RANKS, _OTHER_RANKS))
            for name in dir(torch.distributed.ProcessGroup):
                if name.lstrip("_").startswith(_COLLECTIVES):
                    effects.refuse(torch.distributed.ProcessGroup, name, _OTHER_RANKS)
        if checkpointing := sys.modules.get("torch.utils.checkpoint"):
            effects.replace(checkpointing.CheckpointFunction, "apply", _without_reentry)

    def protect(self, callee: Any, *arguments: object) -> None:
        modules = list(callee.modules()) if isinstance(callee, nn.Module) else []
        for module in modules:
            self._protect_script_module(module)
        # The modules come first, so that a tensor is known for a buffer when it is met.
        self._isolation.protect(*modules, *chain(*map(_tables, modules)), callee, *arguments)

    def _protect_script_module(self, module: nn.Module) -> None:
        """TorchScript keeps its state, and runs its ops, out of Python's sight."""
        if not isinstance(module, torch.jit.ScriptModule):
            return
        is_judged = self._isolation.is_strict and self._isolation.follows
        if is_judged and "prim::SetAttr" in str(getattr(module, "inlined_graph", "")):
            raise Refused("a TorchScript module changes its own attributes")
        for name, buffer in list(module.named_buffers(recurse=False)):
            self._isolation.on_exit(_compat.set_buffer, module, name, buffer)
            _compat.set_buffer(module, name, self.copy(buffer, self._values.of(buffer)))

    def on_exit(self, action: Callable[..., object], *args: Any) -> None:
        self._isolation.on_exit(action, *args)

    def adopt(self, tensors: Iterable[Tensor]) -> None:
        """These are the replay's own, to do with as it likes."""
        self._copies.update((id(tensor), tensor) for tensor in tensors)

    def copy(self, tensor: Tensor, value: Value) -> Tensor:
        self._refuse_sharded(tensor)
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

    def _refuse_sharded(self, tensor: Tensor) -> None:
        """Any op on a DTensor may be a collective."""
        if not self.may_talk and type(tensor) is not Tensor and hasattr(tensor, "device_mesh"):
            raise Refused(_OTHER_RANKS)

    def _guard(self, thing: Any, undo: ExitStack) -> object | None:
        if type(thing) is torch.Generator:
            undo.callback(thing.set_state, thing.get_state())
            return thing
        if not issubclass(type(thing), Tensor):
            return thing if protect_fsdp(thing, undo) else None
        with _compat.without_modes():
            return self._stand_in(thing, undo)

    def _stand_in(self, tensor: Tensor, undo: ExitStack) -> Tensor:
        self._refuse_sharded(tensor)
        known = self._values.known(tensor)
        is_new = known is not None and known.op is not None and known not in self._scripts
        if is_new or id(tensor) in self._copies:
            return tensor
        self._read_only.add(address_of(tensor))
        if not is_readable(tensor):
            return tensor
        is_weight = isinstance(tensor, nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)
        if is_weight or self._bytes + tensor.nbytes > MOST_COPIED_BYTES:
            undo.callback(_put_back, tensor, tensor.detach(), tensor.requires_grad)
            return tensor
        self._bytes += tensor.nbytes
        with torch.enable_grad():
            source = tensor.detach().requires_grad_() if tensor.requires_grad else tensor
            return self.copy(source, self._values.of(tensor))


class ProtectionByCopies(Protection):
    """For a step that runs unheard, may be converted, and may be trained.

    `memory_for` gives what each weight and buffer is to hold for this run.
    """

    forbidden = _FORBIDDEN

    def __init__(
        self, isolate: Callable[[Guard], Isolation], memory_for: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(Values(), isolate)
        self._memory_for = memory_for
        self._buffers: dict[int, Tensor] = {}

    def copy(self, tensor: Tensor, value: Value) -> Tensor:
        self.adopt([twin := self._memory_for(tensor)])
        return twin

    def _guard(self, thing: Any, undo: ExitStack) -> object | None:
        if not issubclass(type(thing), nn.Module):
            return super()._guard(thing, undo)
        module: nn.Module = thing
        self._buffers.update((id(one), one) for one in buffers_of(module).values())
        if is_lazy(module):
            return module
        if self._isolation.follows or not _is_stock(module):
            return None
        undo.callback(vars(module).update, dict(vars(module)))
        undo.callback(module._parameters.update, dict(module._parameters))
        return module

    def _stand_in(self, tensor: Tensor, undo: ExitStack) -> Tensor:
        self._refuse_sharded(tensor)
        if id(tensor) in self._copies or nn.parameter.is_lazy(tensor):
            return tensor
        if id(tensor) in self._buffers:  # a write could tie the buffer itself into a graph
            self.adopt([twin := self._memory_for(tensor)])
            return twin
        is_weight = isinstance(tensor, nn.Parameter)
        # Any other may be one that the run has just made, whose views must stay its views.
        if not (is_weight or (is_readable(tensor) and tensor.grad_fn is None)):
            return tensor
        version = None if tensor.is_inference() else _compat.version_of(tensor)
        memory, gradient = tensor.data, tensor.grad
        undo.callback(_give_back, tensor, memory, tensor.requires_grad, gradient, version)
        if gradient is not None:
            tensor.grad = None
        if is_weight:
            tensor.data = self._memory_for(tensor)
        else:
            undo.callback(_refill, tensor, memory, memory.clone())
        return tensor


def is_lazy(module: nn.Module) -> bool:
    """Such a layer makes its weights in its first call, and has to keep them."""
    weights = vars(module).get("_parameters", {}).values()
    makes_weights = nn.UninitializedParameter in map(type, weights)
    makes_weights |= "_initialize_hook" in vars(module)  # of a lazy layer with buffers alone
    return makes_weights or vars(module).get("built") is False  # as Keras says it


def _is_stock(module: nn.Module) -> bool:
    """Most layers are PyTorch's own, which hold nothing but their tensors and their settings."""
    is_own = type(module).__module__.startswith("torch.nn.modules.")
    is_hooked = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return is_own and not (is_hooked or module._modules or isinstance(module, nn.RNNBase))


def buffers_of(module: nn.Module) -> dict[str, Tensor]:
    """The public generator costs more than a small layer's forward pass."""
    buffers = vars(module).get("_buffers", {})
    return {name: buffer for name, buffer in buffers.items() if buffer is not None}


def _tables(module: nn.Module) -> list[object]:
    """Its code reads these by a name that no function of the user's need have."""
    is_scripted = isinstance(module, torch.jit.ScriptModule)
    return [*module._parameters.values(), None if is_scripted else module._buffers]


def _give_back(
    tensor: Tensor, memory: Tensor, requires_grad: bool, gradient: Tensor | None, version: Any
) -> None:
    tensor.data = memory
    if tensor.grad is not gradient:
        tensor.grad = gradient
    if tensor.requires_grad != requires_grad and tensor.is_leaf:
        tensor.requires_grad_(requires_grad)
    # The script's own graph may have saved the tensor, and would refuse it after a write.
    if version is not None and _compat.version_of(tensor) != version:
        _compat.set_version(tensor, version)


def _refill(tensor: Tensor, memory: Tensor, before: Tensor) -> None:
    if memory.shape == before.shape and not (0 in memory.stride() or memory.equal(before)):
        with torch.inference_mode(memory.is_inference()):
            memory.copy_(before)
    if tensor.grad_fn is not None and _compat.base_of(tensor) is None:
        tensor.detach_()


def _put_back(tensor: Tensor, memory: Tensor, requires_grad: bool) -> None:
    """Undoes `weight.data = ...`, which writes to no memory."""
    if tensor.data_ptr() != memory.data_ptr():
        tensor.data = memory
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad_(requires_grad)


def _without_wrapper(original: object, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    return wrapper.module(*args, **kwargs)


def _without_reentry(original: object, function: Any, keeps_random: bool, *args: Any) -> Any:
    """A reentrant checkpoint refuses `autograd.grad`, so its function is simply called."""
    return function(*args)
