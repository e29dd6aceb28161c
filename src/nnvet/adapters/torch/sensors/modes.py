"""Tells when models are switched between training and evaluation, called, and updated."""

import sys
import weakref
from dataclasses import dataclass
from traceback import walk_stack
from typing import Any, Literal

import torch
from torch import nn
from torch.optim import Optimizer

from nnvet.adapters.torch.hooks.loop import parameters_of
from nnvet.adapters.torch.trace.contents import Fingerprint
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Called, ModelUpdated, ModeSet
from nnvet.source.frames import Author, author_of, current_site

MOST_LOOKS = 20  # at one switch; to go through a model's weights at every update would cost
MOST_PLACES = 256  # more than a script has lines that switch; it only bounds memory
MOST_COMPARISONS = 2000  # of batches, each of which waits for the device
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@dataclass
class _Switch:
    """A call of `eval`."""

    module: weakref.ref[nn.Module]
    event: ModeSet
    looks: int = 0


class Modes(Sensor):
    name = "train-eval-mode"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._is_inside = False
        self._switches: dict[int, _Switch] = {}  # of modules that are in evaluation mode
        self._switch_sites: set[Site] = set()
        self._is_switched = False  # whether no model has run in evaluation mode since a switch
        # Models that ran since the latest update; None for those in training mode.
        self._in_step: dict[int, tuple[weakref.ref[nn.Module], Site] | None] = {}
        self._trained_at = NOWHERE
        # The first batch of a step that each line ran without gradients.
        self._first_batches: dict[Site, tuple[int, Fingerprint]] = {}
        self._comparisons = 0
        tracer.hook(nn.Module, "train", self._train)

    def _train(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        if self._is_inside:
            return
        self._is_inside, was_training = True, getattr(module, "training", True)
        try:
            proceed(module, *args, **kwargs)
        finally:
            self._is_inside = False
        if module.training:
            self._switches.pop(id(module), None)
            if not was_training:
                self._tracer.record.emit(ModeSet(current_site(), training=True))
        elif len(self._switch_sites) < MOST_PLACES:
            self._tracer.fast_path.put_off()
            event = ModeSet(current_site(), training=False, is_scripts=_is_users_switch())
            self._switches[id(module)] = _Switch(weakref.ref(module), event)
            self._switch_sites.add(event.site)
            self._is_switched = True
            self._tracer.record.emit(event)
            if len(self._switches) > MOST_PLACES:
                del self._switches[next(iter(self._switches))]

    def model_called(self, model: nn.Module, given: object, site: Site) -> None:
        batch, has_gradients = None, torch.is_grad_enabled()
        if model.training:
            batch = self._batch_of(given, site)
            is_news = self._tracer.detailed or batch is not None
            if self._switches:
                self._in_step[id(model)], self._trained_at = None, site
        else:
            is_news, self._is_switched = self._is_switched, False
            if self._switches and has_gradients and self._in_step.get(id(model), True):
                self._in_step[id(model)] = (weakref.ref(model), site)
        if is_news:
            component = self._tracer.components.of(model)
            self._tracer.record.emit(Called(component, site, model.training, has_gradients, batch))

    def _batch_of(self, given: object, site: Site) -> Literal["trained", "repeated"] | None:
        if not isinstance(given, torch.Tensor):
            return None
        is_trained = self._tracer.detailed and given is self._tracer.fast_path.batch()
        if torch.is_grad_enabled():
            self._tracer.fast_path.batch = weakref.ref(given)
        elif self._comparisons < MOST_COMPARISONS and not self._tracer.is_fast:
            # Monte Carlo dropout may go through a whole data set before it comes round again.
            self._comparisons += 1
            step, first = self._first_batches.get(site, (-1, None))
            if first is None or step != self._tracer.record.step:
                self._first_batches[site] = (self._tracer.record.step, Fingerprint(given))
            elif not first.differs(given):
                return "repeated"
        return "trained" if is_trained else None

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        if not self._in_step:
            return
        calls, self._in_step = self._in_step, {}
        for reference, called in filter(None, calls.values()):
            if (model := reference()) is not None and not model.training:
                self._tell_update(model, optimizer, called, is_part=False)
        if None in calls.values():
            for key, switch in list(self._switches.items()):
                part = None if key in calls or switch.looks >= MOST_LOOKS else switch.module()
                if part is not None and not part.training and any(True for _ in part.children()):
                    self._tell_update(part, optimizer, self._trained_at, is_part=True)

    def _tell_update(
        self, model: nn.Module, optimizer: Optimizer, called: Site, is_part: bool
    ) -> None:
        switch = self._switch_of(model)
        if switch is None or switch.looks >= MOST_LOOKS:
            return
        switch.looks += 1
        if share := _held_share(model, optimizer):
            layers = _averaging_layers(model)
            has_statistics = not layers or any(layer.running_mean.any() for layer in layers)
            component, effects = self._tracer.components.of(model), _effects(model)
            event = ModelUpdated(
                component, switch.event, called, share, effects, has_statistics, is_part
            )
            self._tracer.record.emit(event)
            if event.wants_next:
                self._tracer.fast_path.put_off()

    def _switch_of(self, model: nn.Module) -> _Switch | None:
        if id(model) in self._switches:
            return self._switches[id(model)]
        for switch in reversed(self._switches.values()):
            module = switch.module()
            if module is not None and any(part is model for part in module.modules()):
                self._switches[id(model)] = switch
                return switch
        return None


def _is_users_switch() -> bool:
    """Whether the script itself switches the mode, and not a library that loads a trained model."""
    for frame, _ in walk_stack(sys._getframe()):
        author = author_of(frame.f_code.co_filename)
        if author is Author.USER:
            return True
        if author is Author.LIBRARY and frame.f_code.co_name not in ("train", "eval"):
            break
    return False


def _held_share(model: nn.Module, optimizer: Optimizer) -> float:
    """Of the model's weights, the share that the optimizer holds; 0 if it is updating none."""
    held, weights = set(map(id, parameters_of(optimizer))), list(model.parameters())
    own = [weight for weight in weights if id(weight) in held and weight.requires_grad]
    return len(own) / len(weights) if any(weight.grad is not None for weight in own) else 0


def _effects(model: nn.Module) -> set[str]:
    effects = {"batch normalisation"} if _averaging_layers(model) else set()
    for layer in model.modules():
        if (isinstance(layer, _DROPOUTS) and layer.p) or (
            isinstance(layer, nn.RNNBase) and layer.dropout and layer.num_layers > 1
        ):
            effects.add("dropout")
    return effects


def _averaging_layers(model: nn.Module) -> list[Any]:
    return [one for one in model.modules() if isinstance(one, _NORMS) and one.track_running_stats]
