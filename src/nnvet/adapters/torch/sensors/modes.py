"""Sees models being switched between training and evaluation, and updated in the wrong mode."""

import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from traceback import walk_stack
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from nnvet.adapters.torch.hooks.loop import parameters_of
from nnvet.adapters.torch.sensors.fingerprints import Fingerprint
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.model.location import Site
from nnvet.model.training_events import BatchRepeated, ModeSet, SecondLook, UpdatedInEval
from nnvet.source.frames import Author, author_of, current_site

UPDATES_TOLD = 5
MOST_MISSES = 20
MOST_PLACES = 256
MOST_COMPARISONS = 2000  # of batches, each of which waits for the device
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@dataclass
class _Switch:
    """A call of `eval`."""

    module: weakref.ref[nn.Module]
    site: Site
    is_repeated: bool  # whether that line had run before
    is_before_training: bool
    first_call: Site | None = None  # of the model, afterwards
    updates: int = 0
    misses: int = 0

    @property
    def is_settled(self) -> bool:
        return self.updates >= UPDATES_TOLD or self.misses >= MOST_MISSES


class Modes(Sensor):
    name = "train-eval-mode"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._is_inside = False
        self._switches: dict[int, _Switch] = {}  # of modules that are in evaluation mode
        self._switch_sites: set[Site] = set()
        self._trained_at: set[tuple[int, Site]] = set()  # calls made in training mode
        self._learners: set[int] = set()  # models that made such calls with gradients on
        self._in_step: dict[int, tuple[weakref.ref[nn.Module], Site] | None] = {}
        self._batch: Callable[[], object] = lambda: None  # the latest that was trained on
        self._first_batches: dict[
            Site, tuple[int, Fingerprint]
        ] = {}  # of a step, without gradients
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
                self._tracer.record.emit(ModeSet())
        elif len(self._switch_sites) < MOST_PLACES:
            self._tracer.fast_path.put_off()
            site = current_site()
            is_repeated = site in self._switch_sites
            is_first = not self._tracer.record.step and _is_users_switch()
            switch = _Switch(weakref.ref(module), site, is_repeated, is_first)
            self._switches[id(module)] = switch
            self._switch_sites.add(site)
            if len(self._switches) > MOST_PLACES:
                del self._switches[next(iter(self._switches))]

    def model_called(
        self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], site: Site
    ) -> None:
        if model.training:
            self._note_input(model, args[0] if args else next(iter(kwargs.values()), None), site)
            if self._switches:
                self._in_step[id(model)] = None
            if self._tracer.detailed and len(self._trained_at) < MOST_PLACES:
                self._trained_at.add((id(model), site))
                self._learners.update([id(model)] * torch.is_grad_enabled())
            return
        for switch in self._switches.values():
            switch.first_call = switch.first_call or site
        if self._switches and torch.is_grad_enabled() and self._in_step.get(id(model), True):
            self._in_step[id(model)] = (weakref.ref(model), site)

    def _note_input(self, model: nn.Module, given: object, site: Site) -> None:
        if not isinstance(given, torch.Tensor):
            return
        if self._tracer.detailed and given is self._batch() and id(model) in self._learners:
            self._tracer.record.emit(SecondLook(site))
        if torch.is_grad_enabled():
            self._batch = weakref.ref(given)
        elif self._comparisons < MOST_COMPARISONS and not self._tracer.fast_path.on:
            self._look_for_redraw(given, site)

    def _look_for_redraw(self, batch: torch.Tensor, site: Site) -> None:
        """Monte Carlo dropout may go through a whole data set before it comes round again."""
        record = self._tracer.record
        self._comparisons += 1
        step, first = self._first_batches.get(site, (-1, None))
        if first is None or step != record.step:
            self._first_batches[site] = (record.step, Fingerprint(batch))
        elif not first.differs(batch):
            record.emit(BatchRepeated(site))

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        if not self._in_step:
            return
        calls, self._in_step = self._in_step, {}
        for reference, called in filter(None, calls.values()):
            model = reference()
            switch = model is not None and not model.training and self._switch_of(model)
            if model is None or not switch or switch.is_settled:
                continue
            held = _held_share(model, optimizer)
            if held and self._is_mistake(switch, model, called, is_whole=held == 1):
                switch.updates += 1
                self._tracer.fast_path.put_off()
                component, effects = self._tracer.components.of(model), _effects(model)
                event = UpdatedInEval(component, switch.site, called, switch.updates, effects)
                self._tracer.record.emit(event)
            else:  # looking again at every step would cost
                switch.misses += 1

    def _switch_of(self, model: nn.Module) -> _Switch | None:
        if id(model) in self._switches:
            return self._switches[id(model)]
        for switch in reversed(self._switches.values()):
            module = switch.module()
            if module is not None and any(part is model for part in module.modules()):
                self._switches[id(model)] = switch
                return switch
        return None

    def _is_mistake(self, switch: _Switch, model: nn.Module, called: Site, is_whole: bool) -> bool:
        """Training in evaluation mode is meant, unless the switch served something else."""
        if is_whole and _has_no_statistics(model):
            return True
        switched, first = switch.site.span, switch.first_call
        if first is None or first == called or switched is None:
            return False
        was_training = (id(model), called) in self._trained_at
        if not is_whole:  # that is also how a backbone is frozen
            return was_training and switch.is_repeated
        if was_training or switch.is_repeated or switch.is_before_training:
            return True
        is_apart = all(span.function != switched.function for span in called.spans)
        return is_apart and any(span.function == switched.function for span in first.spans)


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


def _has_no_statistics(model: nn.Module) -> bool:
    """Batch normalisation that has never seen a batch has nothing to freeze."""
    layers = _averaging_layers(model)
    return bool(layers) and not any(layer.running_mean.any() for layer in layers)
