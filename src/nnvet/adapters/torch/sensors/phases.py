"""Ends the tracer's rest when the script turns from training to something else."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import nn

from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.model.location import Site
from nnvet.source.frames import current_site


class Phases(Sensor):
    """Validation, sampling and a short last batch come after the budget has been spent."""

    name = "phases"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        tracer.hook(torch.no_grad, "__enter__", self._turn)
        tracer.hook(torch.inference_mode, "__enter__", self._turn)
        tracer.hook(nn.Module, "eval", self._turn)

    def _turn(self, proceed: Proceed, owner: Any) -> None:
        tracer = self._tracer
        if tracer.over_budget and not tracer.muted:
            self._wake_if_new(current_site(), None)

    def batch_loaded(self, iterator: Any, batch: Any, site: Site) -> None:
        if self._tracer.over_budget:
            self._wake_if_new(site, tuple(tensor.shape[:1] for tensor in tensors_in(batch)[:1]))

    def _wake_if_new(self, site: Site, sizes: Hashable) -> None:
        tracer = self._tracer
        if tracer.novelty.is_new((self.name, site), sizes):
            tracer.extend_budget()
