"""Turns an array that is not finite into an event, by replaying the runs that made it."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.gradients import Gradients
from nnvet.adapters.jax.hooks.optimizers import Optimizers
from nnvet.adapters.jax.replay.interpreter import Held
from nnvet.adapters.jax.replay.meshes import on_mesh
from nnvet.adapters.jax.replay.ranks import Fill, LocalRecovery, repeated, typical
from nnvet.adapters.jax.replay.step import Replay
from nnvet.adapters.jax.trace.arrays import describe, has_nan, is_finite
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.tape import Recovery, Run, Tape
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.origin import Origin, is_bad, origin_of
from nnvet.engine import capture
from nnvet.engine.capture import UnfaithfulError
from nnvet.engine.rerun import Rerun, must_end
from nnvet.model.events import NonFinite, Phase
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import site_of_instructions

MOST_CALLS = 4  # of compiled functions, that one replay goes through
MOST_EAGER_RUNS = 2000  # beyond this, reading the arrays that are only context takes too long


@dataclass
class Incident:
    event: NonFinite
    origin: Origin | None = None  # None if there was no faithful replay
    inputs: dict[str, Any] = field(default_factory=dict)  # of the call that went wrong
    is_tested: bool = False  # whether that call compared the NaN, as a sampler does to reject it


class _FiniteError(UnfaithfulError):
    """The replay ran to its end, and met nothing bad."""


class Diagnosis:
    """Of one array, as the tape is now."""

    def __init__(
        self, recorder: Recorder, tape: Tape, gradients: Gradients, optimizers: Optimizers
    ) -> None:
        self._recorder = recorder
        self._tape = tape
        self._recovery = Recovery(tape)
        self._losses = gradients.losses
        self._optimizers = optimizers
        self._replay = Replay(self._given, self._losses)
        self._site = NOWHERE  # where the earliest run that is replayed was called

    def maker_of(self, array: Any) -> Run | None:
        return self._recovery.maker_of(array)

    def explain(self, array: Any, site: Site, step: int) -> Incident:
        try:
            with jax.debug_nans(False), jax.debug_infs(False):
                is_alone = jax.process_count() == 1
                return (self._explain if is_alone else self._explain_share)(array, site)
        except UnfaithfulError as lost:
            value = describe(array, site=site)
            value.tracks_gradient = True
            event = NonFinite(value, "forward", site, step, unverified=str(lost))
            event.from_elsewhere = isinstance(lost, _FiniteError) and self._lacks_shards
            return Incident(event)

    @property
    def _lacks_shards(self) -> bool:
        return isinstance(self._recovery, LocalRecovery) and self._recovery.has_stood_in

    def _explain_share(self, array: Any, site: Site) -> Incident:
        """Stand-ins may make a NaN of their own, so two unlike kinds must agree on its origin."""

        def attempt(fill: Fill) -> Incident:
            self._recovery = LocalRecovery(self._tape, fill)
            self._replay = Replay(self._given, self._losses)
            with on_mesh(None):
                return self._explain(array, site)

        first = attempt(repeated)
        if not self._lacks_shards:
            return first
        second = attempt(typical)
        if _place_of(first) != _place_of(second):
            raise UnfaithfulError("where it arose depends on numbers that other processes hold")
        second.inputs, second.event.details = {}, {**second.event.details, "stood_in": True}
        return second

    def _explain(self, array: Any, site: Site) -> Incident:
        first, array = self._first_bad(array)
        self._site = site_of_run(first)

        def play() -> Value:
            self._replay.play(self._runs_behind(array))
            return self._replay.held[id(array)].value

        # A jaxpr changes nothing, and its callbacks are isolated one by one.
        value = capture.run(Rerun(play, nullcontext, _must_be_bad)).result
        event = NonFinite(value, _phase_of(value), site, first.step)
        if event.phase != "forward":
            self._look_earlier(event)
        origin = origin_of(event.value)
        start = origin.value
        if start.op is None and (start.tracks_gradient or _may_be_state(start, first)):
            raise UnfaithfulError("it was there already in the oldest step that nnvet still held")
        if start.op in self._replay.iterations:
            event.details = {"scan_iteration": self._replay.iterations[start.op]}
        tested = (origin_of(one).value for one in self._replay.compared if is_bad(one))
        is_tested = event.phase == "forward" and start in tested
        return Incident(event, origin, self._inputs(first, event), is_tested)

    def _first_bad(self, array: Any) -> tuple[Run, Any]:
        """The earliest run that the fault has come down from, and the array to explain.

        Once a weight is NaN, all that follows is, and need not be replayed.
        """
        run = self.maker_of(array)
        if run is None:
            raise UnfaithfulError("the call that made it is no longer held")
        while True:
            if run.inputs is None:
                raise UnfaithfulError("the step's arrays are too large to hold")
            carried = (one for one in run.inputs if has_nan(self._recovery.elements(one)))
            earlier = next(((m, one) for one in carried if (m := self.maker_of(one))), None)
            if earlier is None or earlier[0].number >= run.number:
                return run, array
            if (
                earlier[0].program
                and (earlier[0].program is run.program or earlier[0].step < run.step)
            ) or (earlier[0].step < run.step and _is_gradient_code(earlier[0])):
                array = earlier[1]
            run = earlier[0]

    def _runs_behind(self, array: Any) -> list[Run]:
        """Eager ops give the fault its context. A compiled call matters if its result is bad."""
        last = self.maker_of(array)
        assert last is not None
        wanted, calls = {id(array)}, 0
        runs: list[Run] = []
        for run in reversed(self._recovery.runs):
            if run.number > last.number or run.inputs is None:
                continue
            used = [one for one in run.outputs if id(one) in wanted]
            is_bad_source = not all(is_finite(self._recovery.elements(one)) for one in used)
            if run.program or run.primitive.name in ("scan", "while"):
                calls += is_bad_source
                is_needed = is_bad_source and calls <= MOST_CALLS
            else:
                # The backward pass may not read the result of the op that it belongs to.
                is_recent = run.step >= (runs[-1].step if runs else last.step)
                is_forward = "jvp(" in _compat.transforms_of(run.source) and is_recent
                is_context = (is_recent and bool(used)) or is_forward
                is_needed = is_bad_source or (is_context and len(runs) <= MOST_EAGER_RUNS)
            if is_needed:
                runs.append(run)
                wanted.update(map(id, run.inputs))
        return runs[::-1]

    def _given(self, array: Any) -> Held:
        known = self._recorder.values.known(array)
        held = Held.given(self._recovery.elements(array), known.site if known else self._site)
        value = held.value
        if known and known.role is Role.PARAMETER and not self._recorder.step > 1:
            value.role, value.name, value.owner = known.role, known.name, known.owner
        # Marks what was computed out of sight, as opposed to data.
        is_computed = known and (
            known.role is Role.PARAMETER or known.from_gradient or known.tracks_gradient
        )
        value.tracks_gradient = value.role is Role.INPUT and bool(
            is_computed or self.maker_of(array)
        )
        return held

    def _look_earlier(self, event: NonFinite) -> None:
        """A bad weight comes of a bad loss, or else of a bad gradient, or else of the update."""
        origin = origin_of(event.value)
        start = origin.value.op.number if origin.value.op else 0
        losses = (
            one for one in self._replay.losses if is_bad(one) and one.op and one.op.number >= start
        )
        loss = next((one for one in losses if origin_of(one).value is origin.value), None)
        if loss is not None:
            event.value, event.phase = loss, "forward"
        elif origin.op and origin.op.kind is not Kind.GRADIENT and _follows_gradient(origin.op):
            event.phase = "optimizer"
            if update := self._optimizers.update_at(origin.op, event.value):
                event.value = Value(
                    origin.value.shape, event.value.dtype, op=update, contents=event.value.contents
                )
                update.outputs = (event.value,)

    def _inputs(self, run: Run, event: NonFinite) -> dict[str, Any]:
        program, inputs = run.program, {}
        if program is None or run.inputs is None:
            return {}
        offset = program.names.count("")
        state = {value.shape for value in program.results if value and value.from_gradient}
        state |= {one.shape for one in program.scope.inputs.values() if one.role is Role.PARAMETER}
        batch = {}
        for position, (name, array) in enumerate(zip(program.names, run.inputs, strict=False)):
            held, traced = (
                self._replay.held.get(id(array)),
                program.scope.inputs.get(position - offset),
            )
            if name and held:
                inputs[name] = held.array
                is_weight = traced is None or traced.role is Role.PARAMETER
                if not is_weight and held.value.shape and held.value.shape not in state:
                    batch[name] = held.value
        event.batch = {name: v for name, v in batch.items() if "key" not in v.dtype}
        return inputs


def _must_be_bad(outcome: capture.Outcome) -> None:
    must_end(outcome)
    if not is_bad(outcome.result):
        raise _FiniteError("its numbers came out finite when it ran an op at a time")


def _may_be_state(value: Value, run: Run) -> bool:
    """In a job of several processes, `pmap` copies what is donated, and that leaves no trace."""
    program = run.program if run.step and jax.process_count() > 1 else None
    return bool(program and any(program.kinds[n].shape == value.shape for n in program.learned))


def _place_of(incident: Incident) -> object:
    op = incident.origin and incident.origin.op
    return incident.event.step, op and (op.name, op.site.spans)


def site_of_run(run: Run) -> Site:
    return site_of_instructions(_compat.stack_of(run.source))


def _is_gradient_code(run: Run) -> bool:
    return "transpose(" in _compat.transforms_of(run.source)


def _phase_of(value: Value) -> Phase:
    """Whether the fault reached `value` by way of gradient code."""
    passed = (one for one in ancestors(value, through=is_bad) if is_bad(one) and one.op)
    if any(one.op and one.op.kind is Kind.GRADIENT for one in passed):
        return "backward"
    op = origin_of(value).op
    return "optimizer" if op and _follows_gradient(op) else "forward"


def _follows_gradient(op: Op) -> bool:
    return any(one.op and one.op.kind is Kind.GRADIENT for one in ancestors(*op.inputs))
