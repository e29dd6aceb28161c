"""Remembers where modules are built while no watch is on, for the watches that follow."""

from typing import Any

from torch import nn
from torch.compiler import is_dynamo_compiling

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.tracer import live_tracers
from nnvet.hooks.around import Hooks, after
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import constructor_site


class ConstructionSites:
    def __init__(self, patches: Patches) -> None:
        self._sites: IdentityMap[nn.Module, Site] = IdentityMap()
        self._failures = Record()
        make = Hooks(self._failures).around("earlier-layers", after(self._built), _is_running)
        patches.wrap(nn.Module, "__init__", make)
        _compat.hide_from_dynamo(nn.Module.__init__)
        _compat.hide_from_dynamo(_is_running)

    def _built(self, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        self._sites[module] = constructor_site(module)

    def hand_over(self) -> None:
        """Tell the watch that has just begun."""
        for tracer in live_tracers():
            tracer.record.checks.update(self._failures.checks)
            for module in self._sites:
                tracer.components.built(module, self._sites[module])


def _is_running() -> bool:
    return not (is_dynamo_compiling() or _compat.dynamo_callback())
