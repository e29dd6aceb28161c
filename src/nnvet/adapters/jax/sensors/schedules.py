"""Fills in the learning rate of each step from an Optax schedule, once the run is over."""

import sys
from functools import partial
from typing import Any

import jax
import numpy as np

from nnvet.adapters.jax.hooks.functions import wrap_exported
from nnvet.adapters.jax.trace.arrays import is_readable
from nnvet.adapters.jax.trace.recorder import CHECK, Recorder
from nnvet.adapters.jax.trace.tape import Tape
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import Site
from nnvet.source.frames import current_site

_MAKERS = """cosine_decay_schedule cosine_onecycle_schedule exponential_decay linear_schedule
    linear_onecycle_schedule piecewise_constant_schedule piecewise_interpolate_schedule
    polynomial_schedule sgdr_schedule warmup_constant_schedule warmup_cosine_decay_schedule
    warmup_exponential_decay_schedule"""


class Schedules:
    """Only Optax's own are known: to call one that the script wrote might have side effects."""

    def __init__(self, recorder: Recorder, tape: Tape) -> None:
        self._recorder = recorder
        self._tape = tape
        self._sites: IdentityMap[object, Site] = IdentityMap()
        self._skips_steps = False

    def watch(self, patches: Patches) -> None:
        around = partial(self._recorder.hooks.around, CHECK)
        for name in _MAKERS.split():
            wrap_exported(patches, "optax.schedules", name, around(partial(self._make, False)))
        join = around(partial(self._make, True))
        wrap_exported(patches, "optax.schedules", "join_schedules", join)

    def watch_accumulation(self, patches: Patches) -> None:
        make = self._recorder.hooks.around(CHECK, self._accumulate)
        patches.wrap(sys.modules["optax.transforms"].MultiSteps, "__init__", make)

    def _make(self, joins: bool, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        schedule = proceed(*args, **kwargs)
        parts = filter(callable, jax.tree.leaves((args, kwargs))) if joins else ()
        if all(map(self.site_of, parts)):
            self._sites[schedule] = current_site()

    def _accumulate(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        self._skips_steps = True

    def site_of(self, rate: object) -> Site | None:
        """Where `rate` was made, if it is one of Optax's schedules."""
        site: Site | None = self._sites.get(rate)
        return site

    def fill_in(self, schedule: Function, first_step: int) -> None:
        record = self._recorder.record
        steps = [step for step in record.known_steps() if step.number >= first_step]
        steps += [step for step in record.curve if step.number >= first_step]
        with self._recorder.pause():
            if steps and not self._skips_steps and self._counted(record.step - first_step):
                counts = np.array([step.number - first_step for step in steps], np.int32)
                rates = np.asarray(jax.jit(jax.vmap(schedule))(counts)).tolist()
                for step, rate in zip(steps, rates, strict=True):
                    step.learning_rate = rate

    def _counted(self, steps: int) -> bool:
        """Whether the optimizer's own count agrees, as it would not after a scan or a restart."""
        results = (one for run in self._tape.last_calls() for one in run.outputs)
        counters = (one for one in results if is_readable(one) and not one.shape)
        return any(one.dtype == np.int32 and int(one) == steps for one in counters)
