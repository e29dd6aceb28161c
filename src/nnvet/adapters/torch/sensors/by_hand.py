"""Sees gradients that are never cleared in a loop that updates its weights without an optimizer."""

import weakref

from torch import Tensor

from nnvet.adapters.torch.hooks.loop import Loop
from nnvet.adapters.torch.sensors.fingerprints import Fingerprint
from nnvet.adapters.torch.trace.gradients import leaves_of
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Cycled

PASSES_WATCHED = 12
MOST_WEIGHTS = 4


class ByHand(Sensor):
    name = "training-loop"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._tally = Cycled(NOWHERE)
        # Some weights of the latest pass, each with its own print and its gradient's.
        self._prints: list[tuple[weakref.ref[Tensor], Fingerprint, Fingerprint]] = []

    def before_backward(self, loss: Tensor, site: Site) -> None:
        if not self._prints:
            return
        prints, self._prints, tally = self._prints, [], self._tally
        alive = [(one, own, old) for ref, own, old in prints if (one := ref()) is not None]
        moved = [(weight.grad, old) for weight, own, old in alive if own.differs(weight)]
        tally.updates += bool(moved)
        if any(new is not None and not old.differs(new) and new.any() for new, old in moved):
            tally.repeated.count += 1
            tally.repeated.backward = site

    def after_backward(self, loss: Tensor, site: Site) -> None:
        if self._tally.passes < PASSES_WATCHED and not self._loop.optimizers:
            self._tally.passes += 1
            self._prints = [
                (weakref.ref(weight), Fingerprint(weight), Fingerprint(weight.grad))
                for weight in leaves_of(loss)[:MOST_WEIGHTS]
                if weight.grad is not None
            ]

    def report(self, is_final: bool) -> None:
        if self._tally.updates:
            self._tally.is_final = is_final
            self._tracer.record.emit(self._tally)
