"""Gives a model copies of its state for one run, and then its own state back.

A deep copy could not reach the modules that a function closes over.
"""

from typing import Any

import torch
from torch import Tensor, nn

from nnvet.engine.subject import Setting, is_blank, shake
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import Site
from nnvet.source.frames import constructor_site

Weights = dict[tuple[int, bool, bool, bool], Tensor]  # the copy of each parameter, by setting

births: IdentityMap[nn.Module, Site] = IdentityMap()


def note_construction(patches: Patches) -> None:
    def noting(original: Function) -> Function:
        def note(module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
            original(module, *args, **kwargs)
            births[module] = constructor_site(module)

        return note

    patches.wrap(nn.Module, "__init__", noting)
    patches.wrap(nn.Module, "__setstate__", noting)


class Borrowing:
    def __init__(self, setting: Setting, device: torch.device | None, weights: Weights) -> None:
        self.setting = setting
        self._device = device
        self._weights = weights
        self._modules: dict[nn.Module, dict[str, Any]] = {}
        self._tensors: dict[int, tuple[Tensor, Tensor, Tensor | None]] = {}
        self._buffers: dict[Tensor, Tensor] = {}
        self.changed: set[str] = set()

    def __contains__(self, module: nn.Module) -> bool:
        return module in self._modules

    def convert(self, tensor: Tensor) -> Tensor:
        """`tensor` in this run's precision and on its device."""
        if self.setting.float64 and (tensor.is_floating_point() or tensor.is_complex()):
            tensor = tensor.to(torch.promote_types(tensor.dtype, torch.float64))
        return tensor if self._device is None else tensor.to(self._device)

    def take(self, model: nn.Module) -> bool:
        """Borrow `model` and its parts. False if that was done before."""
        # A lazy layer makes its weights in its first call, and keeps them.
        modules = [] if model in self._modules else list(model.modules())
        if not modules or any(map(_is_lazy, modules)):
            return False
        for module in modules:
            if module not in self._modules:
                self._take_module(module)
        if self.setting.other_mode:
            model.train(not model.training)
            self.changed.add("other_mode")
        return True

    def _take_module(self, module: nn.Module) -> None:
        state = vars(module)
        self._modules[module] = dict(state)
        # Its tables of buffers and parts, and the lists and dicts that it may use as caches.
        state.update({name: it.copy() for name, it in state.items() if type(it) in (dict, list)})
        # A write may tie a buffer into a graph, which swapping its data back would not undo.
        if type(module._buffers) is dict and module._buffers:
            buffers = {name: it for name, it in module._buffers.items() if it is not None}
            module._buffers.update({name: self._stand_in(it) for name, it in buffers.items()})
        for tensor in _own_tensors(module):
            if id(tensor) not in self._tensors and tensor.is_leaf:
                self._tensors[id(tensor)] = (tensor, tensor.data, tensor.grad)
                tensor.grad = None
                tensor.data = self._copy(tensor)

    def _stand_in(self, buffer: Tensor) -> Tensor:
        if buffer not in self._buffers:
            self._buffers[buffer] = buffer.detach()
        return self._buffers[buffer]

    def _copy(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, nn.Parameter):
            return self.convert(tensor.data).clone()
        shaken = self.setting.shaken and tensor.requires_grad and is_blank(tensor)
        if shaken:
            self.changed.add("shaken")
        key = (id(tensor), self.setting.float64, self.setting.gpu, shaken)
        if key not in self._weights:
            copy = self._weights[key] = self.convert(tensor.data).clone()
            if shaken:
                copy += torch.tensor(shake(tuple(copy.shape))).to(copy)
        return self._weights[key]

    def give_back(self) -> None:
        for tensor, data, gradient in self._tensors.values():
            tensor.grad = None
            tensor.data = data
            tensor.grad = gradient
        for module, state in self._modules.items():
            if self.setting.other_mode:  # a scripted module keeps its mode elsewhere
                module.training = state.get("training", module.training)
            vars(module).clear()
            vars(module).update(state)


def _is_lazy(module: nn.Module) -> bool:
    is_unbuilt_keras = vars(module).get("built") is False
    return is_unbuilt_keras or any(map(nn.parameter.is_lazy, _own_tensors(module)))


def _own_tensors(module: nn.Module) -> list[Tensor]:
    # The public generators cost more than a small layer's forward pass.
    tensors = (*module._parameters.values(), *module._buffers.values())
    return [tensor for tensor in tensors if tensor is not None]
