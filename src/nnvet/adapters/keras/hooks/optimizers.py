"""Tells the back end's adapter about Keras's optimizers, and spares it their inner workings."""

import weakref
from collections import deque
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import CHECK, KerasHooks
from nnvet.adapters.keras.trace.backends import BACKEND, Backend
from nnvet.adapters.threads import BUILDS
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.model.events import NonFinite, Step
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Built, Optimizer, Scheduled, Updated, WeightsChanged
from nnvet.model.updates import Updates
from nnvet.source.frames import constructor_site, current_site

RATE_STRIDE = 16  # steps between readings of the learning rate, since a schedule is slow to ask
MOST_COMING = 100  # rates wait here only for as long as the steps' results lag


class Optimizers:
    def __init__(self, hooks: KerasHooks, backend: Backend) -> None:
        self._backend = backend
        self._quietly = backend.quietly
        self._optimizers: IdentityMap[Any, Optimizer] = IdentityMap()
        self._lists: IdentityMap[Any, set[tuple[int, ...]]] = IdentityMap()  # that each was handed
        self._record = hooks.record
        # The line that sets the rate of each optimizer, and that made each schedule.
        self._sites: IdentityMap[Any, Site] = IdentityMap()
        self._latest: weakref.ref[Any] | None = None
        self._rate: float | None = None
        self._first_steps: IdentityMap[Any, int] = IdentityMap()
        self._coming: deque[tuple[int, float]] = deque(maxlen=MOST_COMING)  # a step, and its rate
        with hooks.record.shield(f"{CHECK}-optimizers"):
            hooks.after(_compat.BaseOptimizer, "__init__", self._made, BUILDS)
            hooks.around(_compat.BaseOptimizer, "apply", self._apply)
        hooks.around(keras.Model, "get_metrics_result", backend.quietly)
        schedules = keras.optimizers.schedules.LearningRateSchedule.__subclasses__()
        for kind in (*schedules, keras.callbacks.LearningRateScheduler):
            hooks.after(kind, "__init__", self._schedule_made, BUILDS)
        hooks.after(keras.callbacks.LearningRateScheduler, "on_train_begin", self._paced)
        hooks.after(keras.callbacks.ReduceLROnPlateau, "on_train_begin", self._paced_by_metric)
        if BACKEND == "jax":
            hooks.around(keras.Model, _compat.PURGE, self._purge)
        hooks.record.listen(Step, self._add_to_step, first=True)
        hooks.record.listen(NonFinite, self._add_rate, first=True)

    def _made(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        rate = kwargs.get("learning_rate")
        schedule = self._sites.get(rate) if hasattr(rate, "get_config") else None
        self._sites[optimizer] = schedule or constructor_site(optimizer)
        self._latest, self._rate = weakref.ref(optimizer), None
        self._coming.clear()
        self._optimizers[optimizer] = Optimizer(constructor_site(optimizer), holds_weights=False)
        self._record.emit(Built(self._optimizers[optimizer]))

    def _introduce(self, optimizer: Any) -> None:
        """Of the optimizer that is in use. One that scales the loss has another do the update."""
        if not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            updates = self._record.state(Updates)
            updates.optimizer = type(optimizer).__name__
            updates.epsilon = getattr(optimizer, "epsilon", None)
            known = self._optimizers.get(optimizer)
            updates.built = known.built if known else NOWHERE

    def _schedule_made(self, schedule: Any, *args: Any, **kwargs: Any) -> None:
        self._sites[schedule] = constructor_site(schedule)

    def _paced(self, callback: Any, *args: Any, **kwargs: Any) -> None:
        self._sites[callback.model.optimizer] = self._sites.get(callback, NOWHERE)

    def _paced_by_metric(self, callback: Any, *args: Any, **kwargs: Any) -> None:
        site = self._sites.get(callback.model.optimizer, NOWHERE)
        self._record.emit(Scheduled(site, site, peak=0.0, follows_metric=True, updates=1))

    def _apply(self, proceed: Proceed, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        self._latest = weakref.ref(optimizer)
        self._introduce(optimizer)
        self._quietly(proceed, optimizer, *args, **kwargs)
        handed = args[1] if len(args) > 1 else kwargs.get("trainable_variables")
        if known := self._optimizers.get(optimizer):
            variables = handed if isinstance(handed, list | tuple) else ()
            self._backend.updated(known, self._new_weights(optimizer, known, variables))

    def _new_weights(self, optimizer: Any, known: Optimizer, variables: Any) -> list[Any]:
        """Tells of the first update of each list of variables. Its ends stand for the list."""
        lists = self._lists.setdefault(optimizer, set())
        key = (len(variables), *map(id, (*variables[:1], *variables[-1:])))
        if key in lists:
            return []
        lists.add(key)
        arrays = _compat.arrays_of(variables or _compat.weights_of(optimizer))
        weights = self._quietly(list, filter(None, map(self._record.value_of, arrays)))
        self._record.emit(WeightsChanged(weights, "updated"))
        self._record.emit(Updated(known, current_site()))
        return arrays

    def _purge(self, proceed: Proceed, model: Any, /, *args: Any, **kwargs: Any) -> None:
        """On JAX, `fit` empties the optimizer's variables until the epoch ends."""
        if kwargs.get("optimizer_variables"):
            self._read_ahead(model.optimizer)

    def _read_ahead(self, optimizer: Any) -> None:
        """The record hears of JAX's steps only once their results are ready."""
        done = int(optimizer.iterations) * (optimizer.gradient_accumulation_steps or 1)
        first = self._first_steps.setdefault(optimizer, self._record.step - done)
        rate, self._latest = _rate_of(optimizer), weakref.ref(optimizer)
        # A schedule's warm-up starts an epoch at 0, and does not stay there.
        if rate or self._rate or not _compat.has_schedule(optimizer):
            self._coming.append((first + done, rate))

    def _add_to_step(self, step: Step) -> None:
        """The back end's adapter knows nothing of Keras's optimizers, but PyTorch has its own."""
        if BACKEND != "torch" or not step.optimizer.frames:
            rate, built = self._describe()
            if built.frames or step.learning_rate is None:
                step.learning_rate, step.optimizer = rate, built if built.frames else step.optimizer

    def _add_rate(self, event: NonFinite) -> None:
        if event.learning_rate is None:
            event.learning_rate = self._describe()[0]

    def _describe(self) -> tuple[float | None, Site]:
        optimizer = self._latest() if self._latest else None
        if optimizer is None:
            return None, NOWHERE
        while self._coming and self._coming[0][0] <= self._record.step:
            self._rate = self._coming.popleft()[1]
        if BACKEND != "jax" and (not self._rate or self._record.step % RATE_STRIDE == 0):
            self._rate = self._quietly(_rate_of, optimizer)
        return self._rate, self._sites.get(optimizer, NOWHERE)


def _rate_of(optimizer: Any) -> float:
    return float(keras.ops.convert_to_numpy(optimizer.learning_rate))
