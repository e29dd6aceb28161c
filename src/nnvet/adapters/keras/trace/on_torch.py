"""Helps PyTorch's adapter, which runs most steps unseen and replays one that goes wrong."""

import weakref
from typing import Any

import keras
from torch import nn

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import CHECK, KerasHooks
from nnvet.adapters.keras.trace.backends import Backend, is_compiling
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function
from nnvet.model.events import Backward
from nnvet.model.graph import Component
from nnvet.model.training_events import Optimizer
from nnvet.source.frames import current_site

MOST_SEEDS = 1000  # of one step


class _Loss(nn.Module):
    """A module's call is taped whole, which costs far less than to tape each of its ops."""

    def __init__(self, model: Any, compute: Function) -> None:
        super().__init__()
        self._model, self._compute = weakref.ref(model), compute

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compute(self._model(), *args, **kwargs)


class OnTorch(Backend):
    def __init__(self, hooks: KerasHooks, tracer: Tracer) -> None:
        self._tracer = tracer
        self._losses: IdentityMap[Any, _Loss] = IdentityMap()
        self._seeds: list[tuple[int, Any]] = []  # drawn in this step, by their generator's `id`
        self._seeds_step = 0
        self._replayed: tuple[object, list[tuple[int, Any]]] = (None, [])
        self._scored: weakref.ref[Any] | None = None  # the model of the latest traced loss
        tracer.record.listen(Backward, self._add_starved, first=True)
        hooks.is_idle = lambda: (
            is_compiling() or (tracer.muted and tracer.is_fast and not tracer.splice)
        )
        hooks.around(keras.Model, "train_step", self._train_step)
        hooks.around(keras.Model, _compat.COMPUTE_LOSS, self._compute_loss)
        hooks.around(keras.Model, "compute_metrics", self._compute_metrics)
        hooks.around(keras.random.SeedGenerator, "next", self._next_seed)
        hooks.around(keras.Variable, "assign", self._assign, may_idle=True)

    def is_resting(self) -> bool:
        return not self._tracer.detailed

    def quietly(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self._tracer.quietly(function, *args, **kwargs)

    def introduce(self, layer: Any, component: Component) -> None:
        theirs = self._tracer.components.of(layer)
        theirs.is_users, theirs.built = component.is_users, component.built
        theirs.path = theirs.path or component.path

    def updated(self, optimizer: Optimizer, new_weights: list[Any]) -> None:
        tracer = self._tracer
        if new_weights:
            tracer.sensors.weights_handed(optimizer, new_weights)
        if not tracer.is_fast:
            tracer.quietly(tracer.sensors.weights_updated, optimizer, current_site())

    def _train_step(self, proceed: Proceed, model: Any, /, *args: Any, **kwargs: Any) -> None:
        """Keras's own step computes nothing outside the model and the loss, unless it scales."""
        if not _scales_loss(model.optimizer):
            self._tracer.skim(proceed, model, *args, **kwargs)

    def _compute_loss(self, proceed: Proceed, model: Any, /, *args: Any, **kwargs: Any) -> None:
        tracer = self._tracer
        self._scored = weakref.ref(model) if tracer.detailed else None
        if tracer.detailed or tracer.muted or _compat.in_symbolic_scope():
            return
        if model not in self._losses:
            self._losses[model] = _Loss(model, proceed.original)
        proceed.original = self._losses[model]
        proceed(*args, **kwargs)

    def _add_starved(self, event: Backward) -> None:
        """Without an optimizer of its own, PyTorch knows only the weights that got a gradient."""
        if self._scored and (model := self._scored()) is not None:
            self._scored = None
            with self._tracer.record.shield(CHECK):
                weights = (self._tracer.values.of(one.value) for one in model.trainable_weights)
                event.gradients = {**dict.fromkeys(weights), **event.gradients}

    def _compute_metrics(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        if not self._tracer.detailed:
            self._tracer.quietly(proceed, *args, **kwargs)

    def _assign(self, proceed: Proceed, variable: Any, /, value: Any) -> None:
        """A replay must leave moving averages, metrics and seeds as they are."""
        if self._tracer.splice:
            proceed.result = value

    def _next_seed(self, proceed: Proceed, generator: Any, /, *args: Any, **kwargs: Any) -> None:
        """A replay is given the seeds that its step drew."""
        tracer, seed = self._tracer, proceed(generator, *args, **kwargs)
        if self._seeds_step != tracer.record.step:
            self._seeds, self._seeds_step = [], tracer.record.step
        if not tracer.splice:
            if len(self._seeds) < MOST_SEEDS and not _compat.in_symbolic_scope():
                self._seeds.append((id(generator), seed))
            return
        if self._replayed[0] is not tracer.recorder:
            self._replayed = (tracer.recorder, list(self._seeds))
        unused = self._replayed[1]
        place = next((n for n, (owner, _) in enumerate(unused) if owner == id(generator)), None)
        proceed.result = seed if place is None else unused.pop(place)[1]


def _scales_loss(optimizer: Any) -> bool:
    has_factor = getattr(optimizer, "loss_scale_factor", None) is not None
    return has_factor or isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
