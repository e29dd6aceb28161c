"""Knows the optimizer in use: Optax's, Keras's, or an update that is written by hand."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from nnvet.adapters.jax.hooks.functions import wrap_exported
from nnvet.adapters.jax.sensors.schedules import Schedules
from nnvet.adapters.jax.trace.recorder import FIRST_STEPS, Recorder
from nnvet.adapters.threads import BUILDS
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Op, Value
from nnvet.model.jax_events import Copied
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.training_events import Built, Optimizer, Updated
from nnvet.source.arguments import bind
from nnvet.source.frames import current_site

OPTAX_OPTIMIZERS = "optax._src.alias"
_OPTAX = """adabelief adadelta adafactor adagrad adam adamax adamaxw adamw adan amsgrad fromage lamb
    lars lion nadam nadamw noisy_sgd novograd radam rmsprop sgd sign_sgd yogi"""
_MASKS = "masked partition multi_transform freeze selective_transform"
_USUAL_EPSILON = 1e-8  # Optax's default for Adam and its kin


@dataclass(frozen=True)
class _Built:
    name: str
    site: Site
    rate: Any  # a number or a schedule
    scheduled: Site | None  # where the rate was made, if it is one of Optax's schedules
    epsilon: Any


class Optimizers:
    def __init__(self, recorder: Recorder, schedules: Schedules) -> None:
        self._recorder = recorder
        self._schedules = schedules
        self._built: list[_Built] = []  # since the last step
        self._built_at_step = 0
        self.freezes = False  # whether the script keeps some weights from their updates
        # Nothing ties an update to one of Optax's optimizers, so the first stands for them all.
        self._first: Optimizer | None = None
        recorder.record.listen(Copied, self._copied)
        recorder.after_op.append(self._ran)

    def _copied(self, event: Copied) -> None:
        if self._first and event.subject == "model":
            self._recorder.record.emit(Updated(self._first, event.site))

    def _ran(self, op: Op) -> None:
        if self._first and self._recorder.update is op.site and self._recorder.step < FIRST_STEPS:
            self._recorder.record.emit(Updated(self._first, op.site))

    def watch_masks(self, patches: Patches) -> None:
        for name in _MASKS.split():
            wrap_exported(patches, "optax.transforms", name, self._recorder.hook(self._mask))

    def _mask(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        self.freezes |= current_site().direct

    def watch_optax(self, patches: Patches) -> None:
        claims = partial(self._recorder.threads.claims, BUILDS)
        for name in _OPTAX.split():
            make = self._recorder.hook(partial(self._build, name), claims)
            wrap_exported(patches, OPTAX_OPTIMIZERS, name, make)

    def _build(self, name: str, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        # `inject_hyperparams` builds it again inside every step.
        if self._recorder.is_on and (site := current_site()).direct:
            given = bind(proceed.original, args, kwargs)
            if self._built_at_step != self._recorder.step:
                self._built, self._built_at_step = [], self._recorder.step
            rate, epsilon = given.get("learning_rate"), given.get("eps", _USUAL_EPSILON)
            self._built.append(_Built(name, site, rate, self._schedules.site_of(rate), epsilon))
            if self._first is None:
                self._first = Optimizer(site, holds_weights=False)
                self._recorder.record.emit(Built(self._first))

    def _only(self) -> _Built | None:
        """With several, as in a GAN, nothing says which of them a step used."""
        is_only = len(self._built) == 1 or len({one.site.span for one in self._built}) == 1
        return self._built[-1] if is_only else None

    def describe(self) -> tuple[float | None, Site]:
        """The learning rate, if it is constant, and the line that sets the size of a step."""
        built = self._only()
        if built is None:
            return None, self._recorder.update
        rate = float(built.rate) if isinstance(built.rate, int | float) else None
        return rate, built.scheduled or built.site

    def finish(self) -> None:
        if (built := self._only()) and built.scheduled and len(self._built) == 1:
            self._schedules.fill_in(built.rate, self._built_at_step)

    def rate_at(self, step: int) -> float | None:
        built = self._only()
        if built and built.scheduled:
            return float(built.rate(step - self._built_at_step))
        return self.describe()[0]

    def update_at(self, op: Op, weight: Value) -> Op | None:
        """The library's whole update, of which `op` is a part that the user did not write."""
        built = self._only()
        if op.site.direct or built is None:
            return None
        args = {"optimizer": built.name, "eps": built.epsilon, "built": built.site}
        return Op("update", Kind.OTHER, (weight,), op.site, args=args)
