"""The JAX adapter: puts the recorder, the tape and their listeners together."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
from jax.extend.source_info_util import register_exclusion

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.ahead_of_time import AheadOfTime
from nnvet.adapters.jax.hooks.devices import Devices
from nnvet.adapters.jax.hooks.functions import watch_aliases, watch_functions, watch_losses
from nnvet.adapters.jax.hooks.gradients import Gradients
from nnvet.adapters.jax.hooks.jits import Jits
from nnvet.adapters.jax.hooks.layers import ObjectLayers
from nnvet.adapters.jax.hooks.linen import Linen
from nnvet.adapters.jax.hooks.older_pmap import OlderPmap
from nnvet.adapters.jax.hooks.optimizers import OPTAX_OPTIMIZERS, Optimizers
from nnvet.adapters.jax.hooks.scopes import Scopes
from nnvet.adapters.jax.replay.examples import Examples
from nnvet.adapters.jax.sensors.ages import Ages
from nnvet.adapters.jax.sensors.compiles import Compiles
from nnvet.adapters.jax.sensors.feedback import Feedback
from nnvet.adapters.jax.sensors.guard import Guard
from nnvet.adapters.jax.sensors.keys import Keys
from nnvet.adapters.jax.sensors.schedules import Schedules
from nnvet.adapters.jax.sensors.scores import Scores
from nnvet.adapters.jax.sensors.updates import Updates
from nnvet.adapters.jax.trace.recorder import CHECK, Recorder
from nnvet.adapters.jax.trace.tape import Tape
from nnvet.adapters.loading import load_op
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches
from nnvet.model.events import Crash
from nnvet.model.graph import Value
from nnvet.model.record import Record
from nnvet.source.frames import error_chain, was_raised_on_purpose

Part = Callable[[Patches], None]

_TRAIN_STATE = "flax.training.train_state"


class JaxAdapter:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._patches = Patches()
        self._recorder = recorder = Recorder(record)
        self._tape = tape = Tape(recorder)
        scopes, gradients = Scopes(recorder), Gradients(recorder)
        jits, updates = Jits(recorder, scopes, tape), Updates(recorder)
        schedules = Schedules(recorder, tape)
        self._optimizers = optimizers = Optimizers(recorder, schedules)
        ages, scores = Ages(recorder), Scores(recorder, optimizers)
        self._feedback = Feedback(record, tape)
        jits.after_call += [ages.called, scores.called, self._feedback.called]
        scopes.after_scope.append(scores.scope_ended)
        gradients.after_eager += [ages.differentiated, scores.differentiated]
        self._guard = guard = Guard(recorder, tape, jits, gradients, optimizers)
        keys, self._compiles = Keys(recorder, tape), Compiles(recorder)
        jits.after_trace.append(self._compiles.traced)
        jits.before_call.append(keys.calling)
        jits.after_call += [keys.called, self._compiles.called]
        tape.after_loop.append(keys.looped)
        scopes.after_scope.append(keys.scope_ended)
        gradients.after_eager.append(keys.differentiated)
        self._linen, layers = Linen(recorder), ObjectLayers(recorder)
        self._examples = Examples(recorder)

        # JAX's own messages name the user's lines, and must not take nnvet's for them.
        register_exclusion(str(Path(__file__).parents[2]))
        self._install("jax-updates", updates.watch)
        dependent: dict[str, list[Part]] = {
            "jax-gradients": [gradients.watch],
            "jax-non-finite": [tape.watch, guard.watch, AheadOfTime(recorder, jits).watch],
            "jax-pmap": [OlderPmap(recorder, jits).watch],
            "jax-devices": [Devices(recorder).watch],
            "jax-keys": [keys.watch],
            "jax-recompilation": [self._compiles.watch],
        }
        if not self._install(CHECK, partial(watch_functions, recorder), scopes.watch, jits.watch):
            for check in dependent:
                record.not_checked(check, "it needs to see the calls of jitted functions")
            return
        for check, parts in dependent.items():
            self._install(check, *parts)
        # A library may be the one that imports JAX, so it is a part of it that is waited for.
        self._with("optax.losses", partial(watch_losses, recorder))
        self._with(OPTAX_OPTIMIZERS, optimizers.watch_optax)
        self._with("optax.schedules", schedules.watch)
        self._with("optax.transforms", schedules.watch_accumulation, optimizers.watch_masks)
        for library in ("optax._src.update", "equinox._update"):
            self._with(library, partial(updates.watch_library, library))
        self._with(_TRAIN_STATE, partial(updates.watch_train_state, _TRAIN_STATE))
        self._with("flax.linen", self._linen.watch, self._examples.watch)
        for library in ("flax.linen", "flax.nnx"):
            self._with(library, partial(watch_aliases, recorder, library))
        for library in ("flax.nnx", "equinox.nn"):
            self._with(library, partial(layers.watch, library))

    def _install(self, check: str, *parts: Part) -> bool:
        """All of `parts` or, if JAX's insides have moved, none of them."""
        patches = Patches()
        try:
            for part in parts:
                part(patches)
        except Exception as error:
            patches.undo()
            self._record.not_checked(check, f"nnvet does not know this version's insides: {error}")
            return False
        self._patches.on_undo(patches.undo)
        return True

    def _with(self, library: str, *parts: Part) -> None:
        def install() -> None:
            self._install(library, *parts)

        self._patches.on_undo(when_imported(library, install))

    def value_of(self, thing: object) -> Value | None:
        is_jaxs = isinstance(thing, jax.Array | jax.core.Tracer)
        return self._recorder.values.of(thing) if is_jaxs else self._recorder.values.known(thing)

    def explain(self, crash: Crash) -> None:
        self._guard.settle()
        if crash.site.direct and was_raised_on_purpose(crash.error):
            crash.verdict = crash.verdict or self._guard.refused()
        elif isinstance(crash.error, FloatingPointError):
            crash.verdict = self._guard.interrupted(crash.site)
        refusers = map(self._recorder.refuser, error_chain(crash.error))
        if op := next(filter(None, refusers), None):
            crash.op, crash.call = op, op.call
        elif call := self._recorder.layer_left_by(crash.error):
            crash.call = call
        weight, saved = _compat.refused_weight(crash.error)
        crash.op = crash.op or load_op(crash, self.value_of(weight), saved)
        if (misfit := self._linen.misfit) and misfit[0] in map(id, error_chain(crash.error)):
            crash.traps += (misfit[1],)
        if unbatched := self._examples.explain(crash.error):
            crash.traps += (unbatched,)

    def detach(self) -> None:
        try:
            self._compiles.finish()
            self._guard.finish()
            self._feedback.finish()
            self._optimizers.finish()
        finally:
            self._recorder.paused = True
            self._patches.undo()
            self._tape.clear()
