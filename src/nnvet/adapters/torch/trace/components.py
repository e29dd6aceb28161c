"""The Component of each module, and the owner of each parameter."""

import sys
from itertools import islice
from traceback import walk_stack
from typing import Any

from torch import nn

from nnvet.adapters.torch.trace.values import Values
from nnvet.hooks.identity import IdentityMap
from nnvet.model.graph import Component, Role
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import is_users

_FRAMES_TO_COPY = 10  # nnvet's hook, and each `__setstate__` of the module's classes

_IRREPS = ("irreps_in", "irreps_in1", "irreps_in2", "irreps_out")  # as e3nn's layers declare them


class Components:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._known: IdentityMap[nn.Module, Component] = IdentityMap()

    def of(self, module: nn.Module) -> Component:
        return self._known.get(module) or self.built(module, NOWHERE)

    def built(self, module: nn.Module, site: Site) -> Component:
        code = getattr(type(module).forward, "__code__", None) if _is_plain(module) else None
        is_own = code is not None and is_users(code.co_filename)
        component = Component(type(module).__name__, site, is_users=is_own)
        if (original := _being_copied_to(module)) is not None:
            component.copy_of = self.of(original).copy_of or self.of(original)
        self._known[module] = component
        return component

    def alias(self, copy: nn.Module, module: nn.Module) -> None:
        self._known[copy] = self.of(module)

    def describe(self, model: nn.Module) -> None:
        """Give each part of `model` its path and settings, and each parameter its owner."""
        prefix = self.of(model).path
        for path, module in model.named_modules(prefix=prefix):
            component = self.of(module)
            component.path = path
            component.settings = _plain_settings(module)
            component.parts = list(map(self.of, module.children()))
            component.weights = weights = []
            # Keras overrides this method with one that changes the layer.
            for name, parameter in nn.Module.named_parameters(module, recurse=False):
                weights.append(value := self._values.of(parameter, component.built))
                if value.owner is None:
                    value.name, value.owner = name, component
                    if hasattr(parameter, "device_mesh"):  # sharding made it, but set no size
                        value.op, value.site = None, component.built
            for name, buffer in module.named_buffers(recurse=False):
                value = self._values.of(buffer, component.built)
                value.name, value.owner, value.role = name, component, Role.BUFFER


def _being_copied_to(module: nn.Module) -> nn.Module | None:
    """The module that `copy.deepcopy` is making `module` from, if it is."""
    for frame, _ in islice(walk_stack(sys._getframe(1)), _FRAMES_TO_COPY):
        if frame.f_code.co_name == "_reconstruct" and frame.f_locals.get("y") is module:
            original: nn.Module | None = frame.f_locals.get("x")
            return original
    return None


def _is_plain(module: nn.Module) -> bool:
    """A scripted module's class raises when it is asked for `forward`."""
    return not type(module).__module__.startswith("torch.jit")


def _plain_settings(module: nn.Module) -> dict[str, Any]:
    irreps = {name: str(getattr(module, name)) for name in _IRREPS if hasattr(module, name)}
    return irreps | {
        name: setting
        for name, setting in vars(module).items()
        if not name.startswith("_") and name != "training" and _is_setting(setting)
    }


def _is_setting(thing: Any) -> bool:
    if isinstance(thing, tuple):
        return all(isinstance(part, int | float) for part in thing)
    return isinstance(thing, int | float | str)
