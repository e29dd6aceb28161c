"""Notices a random key that is used again: by a sampler, a jitted call, or a compiled loop."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import jax
import numpy as np

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.sensors.draw_sites import (
    DrawSite,
    Training,
    first_in_loop,
    outside_layers,
    repeated_draws,
    stale_since,
)
from nnvet.adapters.jax.sensors.key_collisions import TURNS, KeyCollisions, Use
from nnvet.adapters.jax.sensors.key_flow import Found, KeyFlow
from nnvet.adapters.jax.trace.arrays import is_readable, to_numpy
from nnvet.adapters.jax.trace.programs import Program
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.tape import Run, Tape
from nnvet.adapters.jax.trace.values import Pass, Scope
from nnvet.adapters.jax.trace.vocabulary import SAMPLERS
from nnvet.analysis.lineage import ancestors
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Role, Value
from nnvet.model.jax_events import Draw, KeyReused
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.source.frames import current_site

CHECK = "jax-keys"
FIRST_TURNS = 6  # have their keys read at once; later ones a call late, so the device stays busy
PICKS = 12  # in a row with one key; fewer may be a comparison of settings
MOST_TOKENS = 16  # in one pick; more are a sample of a distribution
MOST_TURNS = 5000  # enough to see an epoch begin again, after which a step pays nothing
MOST_PLACES = 500  # more than a script has lines that draw; it only bounds memory
MOST_KEYS = 5000  # bounds memory; a key that is used twice is used twice soon
LARGEST_KEY = 4096  # elements, of a batch of keys
MOST_ANCESTORS = 2000  # about one step's values, so that the walk ends within it


class Keys:
    def __init__(self, recorder: Recorder, tape: Tape) -> None:
        self._recorder = recorder
        self._values = recorder.values
        self._meetings = KeyCollisions(recorder.record)
        self._training = Training(recorder.values, tape)
        self._habits: dict[object, DrawSite] = {}
        self._uses: dict[object, list[Use]] = {}  # by key
        self._unfed: set[DrawSite] = set()  # of samplers that have drawn since the last step
        self._repeated: list[tuple[DrawSite, Found]] = []  # in the call that is running
        self._told: set[Site] = set()
        recorder.after_op.append(self._meetings.ran)

    def watch(self, patches: Patches) -> None:
        hook = partial(self._recorder.hook, check=CHECK)
        for name in SAMPLERS & vars(jax.random).keys():
            patches.wrap(jax.random, name, hook(partial(self._sample, name)))
        patches.wrap(_compat.key_class(), "__iter__", hook(self._unpack, self._recorder.listens))

    def _unpack(self, proceed: Proceed, keys: Any) -> None:
        """`key, subkey = split(key)` binds no primitive that would tell where the two come from."""
        recorder = self._recorder

        def note(key: Any) -> None:
            meaning = "unbind", Kind.SPLIT
            recorder.add(recorder.describe("unstack", meaning, None, [keys], {}), [key])

        seen = recorder.hooks.callback(CHECK, note, recorder.listens)
        proceed.result = (seen(key) or key for key in proceed(keys))

    def _sample(self, name: str, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        recorder = self._recorder
        kind = Kind.OTHER if name in ("categorical", "choice", "permutation") else Kind.CREATE
        describe = partial(recorder.describe, name, (name, kind), proceed.original, args, kwargs)
        result = recorder.observe(partial(proceed, *args, **kwargs), describe, lambda one: one)
        recorder.record.passed(CHECK)
        self._drew(name, args[0] if args else kwargs["key"], result)

    def _drew(self, name: str, key: Any, result: Any) -> None:
        habit, value = self._habit(site := current_site()), self._values.known(result)
        if habit is None or (value is None and (not habit.feeds or habit.turns > FIRST_TURNS)):
            return
        given = self._values.known(key)
        with self._recorder.pause():
            identity = _bits([key]) or given
        if identity is None:
            return
        stale = self._turn(habit, identity, [given], site)
        scopes = self._values.scopes
        shares = self._values.gradient_depth > 0 and _compat.is_unmapped(key) and result.size > 1
        trace = scopes[0] if scopes else None
        values = [value] if value else []
        habit.use = Use(name, site, identity, values, stale, trace, is_unmapped=shares)
        if not scopes:
            self._unfed.add(habit)
            self._count_picks(habit, name == "categorical" and result.size <= MOST_TOKENS)
        elif self._values.gradient_depth and given and value and name != "bernoulli":
            scopes[-1].draws.append((given, value))  # a recurrent layer may hold its dropout mask
        # Keras makes its keys of seeds, which a script may give to several layers.
        if value and not sys._getframe(3).f_globals.get("__name__", "").startswith("keras."):
            self._used(habit.use)

    def _count_picks(self, habit: DrawSite, is_token: bool) -> None:
        """A generated token leaves as a Python number, so its turns are never seen to meet."""
        goes_on = habit.is_repeat and habit.step == self._recorder.step and is_token
        habit.picks, habit.step = habit.picks + 1 if goes_on else 1, self._recorder.step
        if habit.picks == PICKS and habit.use:
            self._tell(KeyReused(habit.use, "turns", habit.use.stale))

    def _habit(self, place: object) -> DrawSite | None:
        if place not in self._habits and len(self._habits) < MOST_PLACES:
            self._habits[place] = DrawSite()
        return self._habits.get(place)

    def _turn(
        self, habit: DrawSite, key: object, given: Sequence[Value | None], site: Site
    ) -> Site:
        """Note a turn of `habit`. If it is a repeat, gives the place where a new key was due."""
        habit.is_repeat, habit.key = key == habit.key, key
        since, habit.last_op = habit.last_op, self._recorder.last_op
        habit.turns += 1
        return stale_since(since, filter(None, given), site) if habit.is_repeat else site

    def _used(self, use: Use) -> None:
        if len(self._uses) > MOST_KEYS:
            self._uses.clear()
        earlier = self._uses.setdefault(use.key, [])
        if sum(one.site == use.site for one in earlier) < TURNS:
            earlier.append(use)
            if len(earlier) > 1 or use.is_unmapped:
                self._meetings.follow(*earlier[-2 * TURNS :])

    def looped(self, run: Run) -> None:
        """A loop that ran outside any jitted function."""
        if run.site not in self._habits and self._habit(run.site):
            call = run.primitive, run.params, run.inputs or (), run.outputs, run.source
            self._tell_stale(KeyFlow(_compat.jaxpr_of_call(*call)))

    def scope_ended(self, scope: Scope) -> None:
        is_users_loop = scope.is_loop and current_site().direct
        for value in repeated_draws(scope) if is_users_loop and scope.draws else ():
            if value.op:
                self._tell(KeyReused(Draw(value.op.name, value.site), "compiled", value.site))

    def _tell_stale(self, flow: KeyFlow) -> None:
        for draw in flow.stale:
            self._tell(KeyReused(draw, "compiled", outside_layers(draw.first_use)))

    def calling(self, run: Run, program: Program, arrays: Sequence[Any]) -> None:
        flow, site = program.memory.get(KeyFlow), run.site
        if flow is None:
            flow = program.memory[KeyFlow] = KeyFlow(run.params["jaxpr"].jaxpr, site)
            self._tell_stale(flow)
        if program.trains and (flow.telling or self._unfed):
            self._training.step(arrays)
            self._fed(filter(None, map(self._values.known, arrays)), arrays)
        self._repeated.clear()
        for draw, positions in flow.telling:
            habit = self._habit((site, draw.site, program.name))
            if habit and habit.turns < (MOST_TURNS if program.trains else FIRST_TURNS):
                with self._recorder.pause():
                    self._call(habit, draw, program, [arrays[n] for n in positions], site)

    def _call(
        self, habit: DrawSite, draw: Found, program: Program, keys: list[Any], site: Site
    ) -> None:
        run = self._training.run
        if habit.turns >= FIRST_TURNS:
            habit.turns += 1
            late, habit.waiting = habit.waiting, keys
            if late and habit.origin.frames and habit.first == (_bits(late), run):
                self._tell(KeyReused(draw, "epochs", habit.origin, habit.turns - 2))
            return
        identity, given = _bits(keys) if keys else b"", list(map(self._values.known, keys))
        if identity is None:
            return
        flow: KeyFlow = program.memory[KeyFlow]
        positions = flow.inputs_of(draw) or ()
        # A key that is made inside, or kept in a state, is the function's own to advance.
        is_own = not any(n in flow.advanced or _is_argument(n, program, flow) for n in positions)
        stale = self._turn(habit, identity, given, site)
        stale = outside_layers(draw.first_use) if is_own else stale
        habit.use = Use(draw.name, draw.site, (draw, identity), (), stale, is_call=True)
        if not program.trains:
            self._repeated.append((habit, draw))
        elif any(draw in flow.reaching[n] for n in program.learned):
            if habit.first is None:
                habit.first, habit.origin = (identity, run), first_in_loop(filter(None, given))
            elif not habit.is_repeat and habit.first == (identity, run) and habit.origin.frames:
                self._tell(KeyReused(draw, "epochs", habit.origin, habit.turns - 1))
            self._count(habit)

    def called(self, run: Run, program: Program) -> None:
        """Lets the marks through the call, and adds those of its own draws."""
        meetings, flow = self._meetings, program.memory.get(KeyFlow)
        if program.trains and program.calls == 1:
            meetings.trained(program.scope.inputs.values(), run.site)
        if program.trains or flow is None or run.inputs is None:
            return
        if meetings.marks and meetings.of(filter(None, map(self._values.known, run.inputs))):
            for value in filter(None, map(self._values.maybe, run.outputs)):
                if value.op and value.shape:
                    meetings.ran(value.op)
        for habit, draw in self._repeated:
            reached = (one for n, one in enumerate(run.outputs) if draw in flow.reaching[n])
            if habit.use and (values := list(filter(None, map(self._values.maybe, reached)))):
                habit.use = replace(habit.use, values=values)
                self._unfed.add(habit)
                self._used(habit.use)

    def differentiated(self, loss: Any, weights: Any, gradients: Any, traced: Pass | None) -> None:
        self._training.step(weights)
        self._fed([traced.loss] if traced else [])
        if traced:
            self._meetings.trained(traced.gradients, traced.site)

    def _fed(self, values: Iterable[Value], arrays: Sequence[Any] = ()) -> None:
        """Count the draws that went into a training step, which `values` stand for."""
        if not self._unfed:
            return
        behind = set(islice(ancestors(*values), MOST_ANCESTORS))
        for habit in self._unfed:
            drawn = habit.use.values if habit.use else ()
            habit.feeds |= any(one in behind and one.role is not Role.PARAMETER for one in drawn)
            if habit.feeds or (drawn and self._picks_batch(habit, drawn[0], arrays)):
                self._count(habit)
        self._unfed.clear()

    def _picks_batch(self, habit: DrawSite, rows: Value, arrays: Sequence[Any]) -> bool:
        """Indices that go to NumPy are seen by their effect: a new batch with the old numbers."""
        if rows.is_float or not rows.shape or not habit.is_repeat:
            return False
        alike = (one for one in arrays if is_readable(one) and one.shape[:1] == rows.shape[:1])
        unknown = (one for one in alike if _is_from_outside(self._values.known(one)))
        batch, last = next(unknown, None), habit.batch
        habit.batch = batch
        if batch is None or last is None or batch is last:
            return False
        with self._recorder.pause():
            return is_readable(last) and np.array_equal(to_numpy(batch), to_numpy(last))

    def _count(self, habit: DrawSite) -> None:
        goes_on = habit.is_repeat and habit.run == self._training.run
        habit.repeats, habit.run = habit.repeats + 1 if goes_on else 1, self._training.run
        if habit.repeats >= TURNS and habit.use:
            self._tell(KeyReused(habit.use, "steps", habit.use.stale))

    def _tell(self, event: KeyReused) -> None:
        if event.draw.site not in self._told:
            self._told.add(event.draw.site)
            self._recorder.record.emit(event)


def _is_from_outside(value: Value | None) -> bool:
    if value is None or value.op is None:
        return value is None or value.role is not Role.PARAMETER
    return value.op.kind is Kind.IMPORT


def _is_argument(position: int, program: Program, flow: KeyFlow) -> bool:
    """As opposed to a part of a state. A library's `jit` hides the names, but returns a state."""
    name = program.names[position]
    return name.isidentifier() if program.scope.names else bool(name) and position not in flow.kept


def _bits(keys: Sequence[Any]) -> bytes | None:
    """None if one of `keys` cannot be read, or is data that a key merely depends on."""
    arrays = [key for key in keys if not isinstance(key, int)]
    if not all(is_readable(key) and key.size <= LARGEST_KEY for key in arrays):
        return None
    return b"|".join(b"%d" % k if isinstance(k, int) else to_numpy(k).tobytes() for k in keys)
