"""Tells a comparison of PyTorch's ops, steps and rates."""

import sys
import zlib
from contextlib import ExitStack
from functools import cache
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.optim.lr_scheduler import LRScheduler
from torch.overrides import TorchFunctionMode

from nnvet.adapters.taps import CHECK, Listener, Magnitudes, Tap
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.contents import address_of, is_readable, to_numpy
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.vocabulary import GRADIENT_READ, GRADIENT_SET, Spec, spec_of
from nnvet.analysis.trees import Array
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches, Setting
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE
from nnvet.source.frames import current_site

# These write over their first argument, whatever it held. The first is `weight.data = other`.
_FILLS = {"__set__", "copy_", "fill_", "zero_", "constant_", "uniform_", "normal_", "random_"}
_FILLS |= {"kaiming_uniform_", "bernoulli_", "_foreach_zero_"}
# In eval mode these take a fused path, unless there is a function mode.
_FUSED = (nn.TransformerEncoder, nn.TransformerEncoderLayer, nn.MultiheadAttention)


class TorchTap(Tap):
    def __init__(self, listener: Listener, patches: Patches) -> None:
        self._listener, self._mode = listener, _Mode(self)
        self._hear = listener.hooks.around(CHECK, self._op)(_call)
        self._weights: IdentityMap[Tensor, None] = IdentityMap()
        self._writes: dict[int | None, int] = {}  # the last to each piece of memory
        self._rates: list[int] = []  # while an optimizer works
        self._schedulers: IdentityMap[Any, Any] = IdentityMap()  # and their sites, by optimizer
        self._is_in_backward = False
        self._uncompiled = ExitStack()
        patches.wrap(Tensor, "backward", listener.hook(self._backward))
        patches.wrap(torch.autograd, "backward", listener.hook(self._backward))
        patches.wrap(LRScheduler, "step", listener.hook(after(self._scheduled)))
        patches.wrap(torch, "compile", listener.hook(after(lambda *_, **__: self._uncompile())))
        for kind in () if listener.may_interfere else _FUSED:
            patches.wrap(kind, "forward", listener.hook(self._fused))
        before = listener.hooks.callback(CHECK, self._updating, listener.is_heard)
        for handle in _compat.register_step_hooks(before, lambda *_: self._rates.clear()):
            patches.on_undo(handle.remove)
        listener.attach(self)

    def owns(self, thing: object) -> bool:
        return isinstance(thing, Tensor)

    def read(self, array: Tensor) -> Array | None:
        with _compat.without_modes():
            return to_numpy(array.detach().clone()) if is_readable(array) else None

    def state_of(self, generator: object | None) -> int | None:
        generator = torch.default_generator if generator is None else generator
        if not isinstance(generator, torch.Generator):
            return None
        with _compat.without_modes():
            return zlib.crc32(generator.get_state().numpy().data)

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def switch(self, is_on: bool) -> None:
        """The mode lies under all others, since each of those pops the top of the stack."""
        modes = [_compat.pop_top_mode() for _ in range(_compat.mode_count())]
        others = [mode for mode in reversed(modes) if mode is not self._mode]
        for mode in [self._mode] * is_on + others:
            _compat.push_mode(mode)
        self._uncompiled.close()
        self._uncompile()

    def _uncompile(self) -> None:
        listener = self._listener
        if listener.is_tracing and listener.may_interfere and "torch._dynamo" in sys.modules:
            self._uncompiled.enter_context(torch.compiler.set_stance("force_eager"))

    def _fused(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        if self._listener.is_tracing and not module.training:
            with ExitStack() as stack:
                self.switch(False)
                stack.callback(self.switch, True)
                stack.enter_context(self._listener.unheard())
                proceed(module, *args, **kwargs)

    def run(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return function(*args, **kwargs)
        spec = _spec(function)
        if spec is None or not (self._listener.is_tracing and self._listener.is_heard()):
            return function(*args, **kwargs)
        if spec.name == "multi_head_attention" and self._listener.may_interfere:
            with self._mode:
                return torch.overrides.redispatch_function(function, types, args, kwargs)
        return self._hear(function, spec, args, kwargs)

    def refresh(self, array: Tensor) -> None:
        """A write through a view, or through `.data`, changes this tensor too."""
        listener = self._listener
        with _compat.without_modes():
            if array.is_leaf and array.requires_grad:
                self._weights[array] = None
            node, write = listener.known(array), self._writes.get(address_of(array))
        if node is not None and write is not None and write > node:
            listener.bind(array, listener.add("view", Kind.COPY, array, [write, node]))

    def _op(self, proceed: Proceed, function: Any, spec: Spec, args: Any, kwargs: Any) -> None:
        listener = self._listener
        names = [*spec.parameters, *map(str, range(len(spec.parameters), len(args)))]
        given = dict(zip(names, args, strict=False)) | kwargs
        parts = [*given.values()]
        is_blind = spec.kind is Kind.LIKE or function.__name__ in _FILLS
        with listener.busy():
            inputs = [list(map(listener.node_of, _data_in(part))) for part in parts[is_blind:]]
        result = proceed(function, spec, args, kwargs)
        with listener.busy(), _compat.without_modes():
            written = tensors_in(parts[0] if spec.in_place else kwargs.get("out"))
            if spec.name == "batch_norm" and given.get("training"):
                written += tensors_in(args[1:3])
            made = [one for one in tensors_in(result) if not any(one is w for w in written)]
            if spec.kind is Kind.EXPORT:
                listener.bind(result, listener.add(spec.name, spec.kind, args[0], inputs[0]))
            elif spec.kind in (Kind.COPY, Kind.CAST, Kind.DROPOUT) and result is parts[0]:
                return
            is_cut = any(one.requires_grad for one in tensors_in(args[is_blind:])) and not written
            for place, tensor in enumerate(results := [*made, *written]):
                # One `_foreach` call is an op for each place in its lists.
                is_each = function.__name__.startswith("_foreach")
                own = (one[place:][:1] if is_each and len(one) > 1 else one for one in inputs)
                is_detached = is_cut and tensor.is_floating_point() and not tensor.requires_grad
                settings = given | {"detached": True} if is_detached else given
                shown = None if "empty" in spec.name else tensor
                node = listener.add(spec.name, spec.kind, shown, chain(*own, self._rates), settings)
                listener.bind(tensor, node)
                if place >= len(results) - len(written):
                    self._writes[address_of(tensor)] = node

    def _backward(self, proceed: Proceed, loss: Any = None, /, *args: Any, **kwargs: Any) -> None:
        listener = self._listener
        if self._is_in_backward or not isinstance(loss, Tensor):
            return
        weights = [one for one in self._weights if is_readable(one)]
        with listener.busy(), _compat.without_modes():
            magnitudes, number = _magnitudes(weights), loss.detach().sum().item()
        listener.begin_step(weights, magnitudes)
        listener.took_loss(loss, number)
        with Setting(self, "_is_in_backward", True):
            proceed(loss, *args, **kwargs)
        if listener.is_tracing:
            with listener.busy(), _compat.without_modes():
                listener.took_gradients([(w, w.grad) for w in weights if w.grad is not None], loss)

    def _scheduled(self, scheduler: Any, /, *args: Any, **kwargs: Any) -> None:
        self._schedulers[scheduler.optimizer] = scheduler, current_site()

    def _updating(self, optimizer: Any, *_: object) -> None:
        groups = optimizer.param_groups
        self._weights.update((weight, None) for group in groups for weight in group["params"])
        rates = [group["lr"] for group in groups if isinstance(group.get("lr"), float)]
        scheduled = self._schedulers.get(optimizer, (None, NOWHERE))
        self._rates[:] = self._listener.updating(rates, *scheduled)


class _Mode(TorchFunctionMode):
    stays_below = True

    def __init__(self, tap: TorchTap) -> None:
        self._tap = tap

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._tap.run(func, types, args, kwargs or {})


def _call(function: Any, spec: Spec, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


@cache
def _spec(function: Any) -> Spec | None:
    name = getattr(function, "__name__", "")
    if name.startswith("_foreach_"):
        return Spec(name[9:].strip("_"), Kind.ELEMENTWISE, in_place=name.endswith("_"))
    if name == "__set__" and getattr(function.__self__, "__name__", "") == "data":
        return Spec("set", Kind.COPY, in_place=True)
    spec = spec_of(function)
    return None if spec in (GRADIENT_READ, GRADIENT_SET) else spec


def _data_in(thing: Any) -> list[Any]:
    """Tensors, and what may be data of another sort. A number or a short tuple is a setting."""
    if isinstance(thing, int | float | str | slice | None):
        return []
    is_numbers = isinstance(thing, list) and not tensors_in(thing[:1])
    if isinstance(thing, tuple | list) and not is_numbers:
        return [one for part in thing for one in _data_in(part)]
    return [thing]


def _magnitudes(weights: list[Tensor]) -> Magnitudes:
    if not weights:
        return 0.0, 0.0
    wide = torch.float32 if weights[0].is_mps else torch.float64
    # An op costs more to call than to run on a small tensor, so those are joined.
    groups: dict[object, list[Tensor]] = {}
    for weight in weights:
        key = weight.device if weight.numel() <= 1 << 14 else id(weight)
        groups.setdefault(key, []).append(weight.detach().reshape(-1))
    parts = (torch.cat(group).abs().to(wide) for group in groups.values())
    sums = [torch.stack([one.sum(), one @ one]).to(weights[0].device) for one in parts]
    first, second = torch.stack(sums).sum(0).tolist()
    return first, second
