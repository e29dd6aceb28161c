"""Tells when each optimizer's gradients are made, applied and cleared.

After the first updates, one weight stands witness for all of an optimizer's, so that a step costs
a few attribute reads and no wait for the device.
"""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from torch import Tensor, nn, optim

from nnvet.adapters.torch._compat import version_of
from nnvet.adapters.torch.hooks.loop import Loop, parameters_of
from nnvet.adapters.torch.trace.contents import Fingerprint, is_readable
from nnvet.adapters.torch.trace.gradients import leaves_of, norms_of
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.identity import IdentityMap
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import (
    Built,
    Cleared,
    Differentiated,
    GradientsRead,
    Optimizer,
    Updated,
    WeightsChanged,
)
from nnvet.source.frames import current_site

FULL_UPDATES = 5  # in which every weight is looked at
MOST_READINGS = 64  # of elements, which a script that clears through `.data` makes necessary
FIRST_IDLE_REVIEW = 128  # passes in a run without any step; again each time that they double
# Of a loop with no optimizer. Each comparison of elements waits for the device.
PASSES_BY_HAND, WEIGHTS_BY_HAND = 12, 4

_Mark = tuple[int, int] | None  # a gradient's identity and version


def _mark(weight: Tensor) -> _Mark:
    gradient = weight.grad
    return None if gradient is None else (id(gradient), version_of(gradient))


@dataclass(eq=False)
class _Gradients:
    """Those of one optimizer's weights."""

    optimizer: Optimizer
    weights: Callable[[], list[Tensor]]
    passes: int = 0
    updates: int = 0
    witness: Tensor | None = None
    mark: _Mark = None  # of the witness, as last seen
    first_print: Fingerprint | None = None
    old: list[tuple[Tensor, _Mark]] = field(default_factory=list)  # due to be cleared
    is_cleared: bool = False  # since the latest pass
    is_waiting: bool = False  # reached by a pass since anything was updated, and not cleared
    update: Updated | None = None  # in progress
    readings: int = 0
    share_of: dict[int, float] = field(default_factory=dict)  # each module that is cleared


class Cycle(Sensor):
    name = "training-loop"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._emit = tracer.record.emit
        self._held: IdentityMap[object, _Gradients] = IdentityMap()
        self._by_hand = _ByHand(tracer)
        self._idle_passes, self._idle_review = 0, FIRST_IDLE_REVIEW
        self._set_at: Site | None = None  # where the script wrote over a gradient not yet applied

    def optimizer_built(self, optimizer: optim.Optimizer, site: Site) -> None:
        weights = partial(_weights_of, weakref.ref(optimizer))
        self._held[optimizer] = _Gradients(Optimizer(site), weights)
        self._emit(Built(self._held[optimizer].optimizer))

    def weights_handed(self, optimizer: Optimizer, weights: list[Tensor]) -> None:
        # A copy, since an entry that held its own key would never go.
        held = self._held.setdefault(optimizer, _Gradients(replace(optimizer), list))
        held.weights, held.share_of = lambda: weights, {}

    def weights_updated(self, optimizer: Optimizer, site: Site) -> None:
        """It leaves the gradients as they were, so one look serves for before and after."""
        self.before_update(optimizer, site)
        self.after_update(optimizer, site)

    def gradient_touched(self, is_write: bool) -> None:
        if not is_write:
            self._emit(GradientsRead(by_script=True))
        elif self._set_at is None and any(one.is_waiting for one in self._held.values()):
            self._set_at = current_site()

    def before_backward(self, loss: Tensor, site: Site) -> None:
        self._note_clearing_by_hand()
        if not self._held:
            self._by_hand.look_for_update()
        for held in self._held.values():
            if held.witness is not None:
                if held.update:  # the optimizer has used that pass, and asks for another
                    held.old, held.update = [(held.witness, held.mark)], None
                held.mark = _mark(held.witness)
            if held.old:
                _drop_cleared(held)

    def _note_clearing_by_hand(self) -> None:
        site, self._set_at = self._set_at, None
        for held in self._held.values() if site else ():
            if site and held.is_waiting and held.witness is not None and held.witness.grad is None:
                held.is_cleared, held.is_waiting = True, False
                self._emit(Cleared(held.optimizer, site, "hand"))

    def after_backward(self, loss: Tensor, site: Site) -> None:
        reached = {} if self._held else self._by_hand.reached(loss)
        for held in self._held.values():
            held.old = [(weight, _mark(weight)) for weight, _ in held.old]
            if _was_reached(held):
                reached[held.optimizer] = bool(held.old)
                held.passes, held.is_cleared, held.is_waiting = held.passes + 1, False, True
                if held.passes.bit_count() == 1:
                    self._look_for_movement(held)
        is_finite = math.isfinite(self._loop.gradient_norm or 0.0)
        self._emit(Differentiated(site, reached, is_finite, not self._tracer.over_budget))
        if reached and not self._tracer.record.step:
            # Reviews come at the ends of steps, and a loop that lacks its update ends none.
            self._idle_passes += 1
            if self._idle_passes == self._idle_review:
                self._idle_review *= 2
                self._tracer.record.review()

    def _look_for_movement(self, held: _Gradients) -> None:
        if held.witness is None or held.updates:
            return
        if held.first_print is None:
            held.first_print = Fingerprint(held.witness)
        elif held.first_print.differs(held.witness):
            self._emit(WeightsChanged((), "updated", held.optimizer))

    def before_zeroing(self, owner: optim.Optimizer | nn.Module, site: Site) -> None:
        own = self._held.get(owner)
        if own is not None:
            own.old, own.update = [], None
        for held in [own] if own else self._held.values():
            share = 1 if own else _share_of(owner, held)
            if share == 1:
                held.is_cleared, held.is_waiting = held.is_cleared or held.is_waiting, False
                self._emit(Cleared(held.optimizer, site, "optimizer" if own else "module"))
            elif share:
                self._emit(Cleared(held.optimizer, site, "part"))

    def before_update(self, optimizer: object, site: Site) -> None:
        held = self._held[optimizer]
        self._note_clearing_by_hand()
        self._emit(GradientsRead(by_script=False))  # L-BFGS makes use of every pass of its closure
        held.update = update = Updated(held.optimizer, site)
        if held.witness is not None:
            mark = _mark(held.witness)
            update.is_blank = held.is_cleared and _is_blank(held.witness.grad)
            update.is_replaced = not (mark and held.mark and mark[0] == held.mark[0])

    def after_update(self, optimizer: object, site: Site) -> None:
        held = self._held[optimizer]
        update, held.update = held.update or Updated(held.optimizer, site), None
        for other in self._held.values():
            if other.is_waiting and not other.old and other.witness is not None:
                other.old = [(other.witness, other.mark)] if other is not held else []
            other.is_waiting = False
        held.updates, held.is_cleared = held.updates + 1, False
        few: list[Tensor | None] = [weight for weight, _ in held.old[:1]]
        weights = held.weights() if held.updates <= FULL_UPDATES else few or [held.witness]
        held.old = [(p, mark) for p in weights if p is not None and (mark := _mark(p))]
        if not held.old and not update.is_blank:
            held.witness = None  # it has left the model, or is used only now and then
        update.has_gradients = bool(held.old)
        self._emit(update)
        if update.wants_next:
            self._tracer.fast_path.put_off()

    def report(self, is_final: bool) -> None:
        for held in self._held.values():
            self._look_for_movement(held)


class _ByHand:
    """Without an optimizer, an update shows only in the elements of the weights."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._optimizer = Optimizer(NOWHERE)
        self._passes = 0
        self._has_old = False
        # Some weights of the latest pass, each with its own print and its gradient's.
        self._prints: list[tuple[weakref.ref[Tensor], Fingerprint, Fingerprint]] = []

    def look_for_update(self) -> None:
        prints, self._prints, record = self._prints, [], self._tracer.record
        alive = [(one, own, old) for ref, own, old in prints if (one := ref()) is not None]
        if moved := [(weight.grad, old) for weight, own, old in alive if own.differs(weight)]:
            record.emit(Updated(self._optimizer, NOWHERE))
            kept = (new for new, old in moved if new is not None and not old.differs(new))
            self._has_old = any(gradient.any() for gradient in kept)

    def reached(self, loss: Tensor) -> dict[Optimizer, bool]:
        self._passes += 1
        if self._passes > PASSES_BY_HAND:
            return {}
        self._prints = [
            (weakref.ref(weight), Fingerprint(weight), Fingerprint(weight.grad))
            for weight in leaves_of(loss)[:WEIGHTS_BY_HAND]
            if weight.grad is not None
        ]
        return {self._optimizer: self._has_old}


def _weights_of(reference: weakref.ref[optim.Optimizer]) -> list[Tensor]:
    optimizer = reference()
    return [] if optimizer is None else parameters_of(optimizer)


def _drop_cleared(held: _Gradients) -> None:
    kept = [weight for weight, mark in held.old if mark and _mark(weight) == mark]
    if kept and held.readings < MOST_READINGS:
        # A write through `.data` leaves no trace but the zeros.
        kept = [weight for weight, norm in zip(kept, norms_of(kept), strict=True) if norm]
        held.readings += not kept
    elif kept:
        kept = []
    held.old = [(weight, None) for weight in kept]


def _was_reached(held: _Gradients) -> bool:
    if held.witness is None:
        weights = [p for p in held.weights()[::-1] if p.grad is not None]
        norms = zip(weights, norms_of(weights), strict=True)
        held.witness, held.mark = next((weight for weight, norm in norms if norm), None), None
    if held.witness is None:
        return False
    before, held.mark = held.mark, _mark(held.witness)
    return held.mark is not None and held.mark != before


def _share_of(module: optim.Optimizer | nn.Module, held: _Gradients) -> float:
    """Of the optimizer's weights, the share that `module` has."""
    if id(module) not in held.share_of and isinstance(module, nn.Module):
        weights = set(map(id, held.weights()))
        shared = weights.intersection(map(id, module.parameters()))
        held.share_of[id(module)] = len(shared) / len(weights) if weights else 1
    return held.share_of.get(id(module), 0)


def _is_blank(gradient: Tensor | None) -> bool:
    return gradient is None or (is_readable(gradient) and not gradient.any())
