"""Turns a non-finite loss, gradient or weight into an event whose lineage holds the numbers."""

import gc
import math
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from nnvet.adapters.torch.hooks.loop import Update
from nnvet.adapters.torch.replay.gradient_trace import GradientTrace
from nnvet.adapters.torch.replay.samples import Samples
from nnvet.adapters.torch.replay.step import Replay
from nnvet.adapters.torch.replay.update import writes_that_spoil
from nnvet.adapters.torch.trace.contents import is_finite
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.shards import SHARDED, local
from nnvet.adapters.torch.trace.tape import Entry, Tape
from nnvet.adapters.torch.trace.tracer import Tracer, exact_copier
from nnvet.analysis.lineage import ancestors, enclosing_calls
from nnvet.analysis.origin import is_bad, origin_of
from nnvet.engine.capture import Outcome, UnfaithfulError, run
from nnvet.engine.rerun import must_end
from nnvet.model.events import NonFinite, Phase
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site

# A replay on a GPU, or of compiled code, may round differently.
_LOSS_TOLERANCE = 1e-3


@dataclass(eq=False)
class Incident:
    """An event, and the tensors with which its step can be run again by hand."""

    event: NonFinite
    batch: dict[str, Tensor] = field(default_factory=dict)
    models: list[nn.Module] = field(default_factory=list)


@dataclass(eq=False)
class Pass:
    """A forward pass that has run, while the weights are still as it found them."""

    tracer: Tracer
    samples: Samples
    tape: Tape
    loss: Value
    number: float | None  # the loss, if it is one number
    site: Site
    step: int
    live: GradientTrace | None  # set if the pass was traced in full as it ran
    is_exact: bool = True  # whether the replay had all that the other ranks sent

    def bad_loss(self) -> Incident:
        if self.live is not None:
            return self._incident("forward", self.loss)
        return self._replayed("forward")

    def bad_gradients(self, parameters: Sequence[Tensor]) -> Incident:
        if self.live is not None:
            return self._incident("backward", _first_bad(self.live, parameters) or self.loss)
        return self._replayed("backward", parameters)

    def _replayed(self, phase: Phase, parameters: Sequence[Tensor] = ()) -> Incident:
        try:
            try:
                incident = self._incident(phase, self._replay(phase, parameters))
            except torch.cuda.OutOfMemoryError:
                incident = None
            if incident is None:
                gc.collect()  # the error's frames held the activations
                with torch.autograd.graph.save_on_cpu():
                    incident = self._incident(phase, self._replay(phase, parameters))
        except Exception as error:
            incident = self._incident(phase, self.loss)
            known = isinstance(error, UnfaithfulError)
            incident.event.unverified = str(error) if known else f"the replay raised {error!r}"
            incident.event.from_elsewhere = isinstance(error, _FiniteHereError)
        else:
            self._look_into_data(incident.event)
            if not self.is_exact:
                incident.event.details = {**incident.event.details, "stood_in": True}
        gc.collect()  # the script's next step needs all the memory that its last one had
        return incident

    def _replay(self, phase: Phase, parameters: Sequence[Tensor]) -> Value:
        """The loss or the first bad gradient, with all the numbers that led to it."""
        replay = Replay(self.tracer, self.tape)
        trace = GradientTrace(replay.recorder)
        gathered = {id(sharded): weight for weight, sharded in SHARDED.items()}
        parameters = [gathered.get(id(one), one) for one in parameters]

        def play() -> tuple[float | None, Value | None]:
            replay.run_up_to([self.loss])
            if self.loss not in replay.tensors:
                raise UnfaithfulError("the step was not being taped")
            loss = replay.tensors[self.loss]
            number = None if self.number is None else local(loss).item()
            if phase == "forward":
                return number, replay.value_for(self.loss)
            replay.differentiate(loss, parameters)
            return number, _first_bad(trace, parameters)

        try:
            bad: Value = run(replay.capture(play, partial(self._check, replay))).result[1]
            self.is_exact = replay.others.is_exact
            return bad
        finally:
            trace.detach()
            replay.tensors.clear()

    def _check(self, replay: Replay, outcome: Outcome) -> None:
        if isinstance(outcome.raised, torch.cuda.OutOfMemoryError):
            raise outcome.raised
        must_end(outcome)
        again, bad = outcome.result
        if replay.others.sent_bad_numbers:
            raise _FiniteHereError("this rank's own share of the step was finite")
        if not replay.others.is_exact:
            if (
                bad is None
                or not is_bad(bad)
                or math.isfinite(again or 0) != math.isfinite(self.number or 0)
            ):
                raise UnfaithfulError("it depends on the other ranks' share, which was not kept")
        elif self.number is not None and not _agree(self.number, again):
            raise UnfaithfulError(f"the replay gave a loss of {again:g}, not {self.number:g}")
        if bad is None:
            raise _FiniteHereError("the gradients were finite when the step was run again")

    def _look_into_data(self, event: NonFinite) -> None:
        origin = origin_of(event.value)
        with suppress(UnfaithfulError):  # else the batch alone is to blame
            if origin.op is None and origin.value.role is Role.BATCH:
                key = self._load_again(self.samples.open_up, origin.value)
                if isinstance(key, int | str):
                    event.details = {"sample": key}
                elif key is None:
                    self._load_again(self.samples.collate_again, origin.value)
            elif labels := next(filter(_is_batch_of_ignored, ancestors(origin.value)), None):
                self._load_again(self.samples.collate_again, labels)

    def _load_again(self, load: Callable[[Value, Replay], object], value: Value) -> object:
        replay = Replay(self.tracer, self.tape)
        return run(replay.capture(partial(load, value, replay))).result

    def _incident(self, phase: Phase, value: Value) -> Incident:
        incident = Incident(NonFinite(value, phase, self.site, self.step))
        entries = self.tape.runnable_for([self.loss])
        for entry in entries:
            model = entry.callee() if isinstance(entry.callee, weakref.ref) else None
            if isinstance(model, nn.Module) and all(model is not one for one in incident.models):
                incident.models.append(model)
        starts = self.tape.starts_of(entries).items()
        batch = (one for given, one in starts if given.role not in (Role.PARAMETER, Role.BUFFER))
        incident.batch = {f"input_{n}": tensor.detach() for n, tensor in enumerate(batch)}
        incident.event.batch = _model_inputs(value)
        return incident


class _FiniteHereError(UnfaithfulError):
    """In a distributed job, this clears the rank: its bad gradients were averaged in."""


def _is_batch_of_ignored(value: Value) -> bool:
    """Labels, all of them negative, whose making was not traced."""
    is_untraced = value.role is Role.BATCH and value.op is None and not value.is_float
    return is_untraced and value.stats is not None and value.stats.high < 0


def _agree(seen: float, again: float) -> bool:
    both_nan = math.isnan(seen) and math.isnan(again)
    return both_nan or math.isclose(seen, again, rel_tol=_LOSS_TOLERANCE, abs_tol=1e-9)


def _first_bad(trace: GradientTrace, parameters: Sequence[Tensor]) -> Value | None:
    gradients = (gradient for p in parameters for gradient in trace.gradients_of(p))
    bad = [gradient for gradient in gradients if gradient.stats and not gradient.stats.finite]
    return min(bad, key=lambda gradient: gradient.op.number if gradient.op else 0, default=None)


def _model_inputs(value: Value) -> dict[str, Value]:
    """The arguments of the first model that ran on the way to `value`."""
    forwards = (v.op.forward for v in ancestors(value) if v.op and v.op.forward)
    roots = [output for op in forwards for output in op.outputs] or [value]
    ops = (v.op for v in ancestors(*roots) if v.op and v.op.call and v.role is Role.COMPUTED)
    first = min(ops, key=lambda op: (-op.step, op.number), default=None)
    return dict([*enclosing_calls(first.call)][-1].inputs) if first else {}


def bad_derivative(tracer: Tracer, entry: Entry) -> Incident | None:
    """`detect_anomaly` stopped `entry` at a derivative that it takes itself, such as a force."""
    replay = Replay(tracer, tracer.tape)
    GradientTrace(replay.recorder)  # which ties the derivative to its forward ops

    def play() -> Value | None:
        results = map(tracer.values.of, tensors_in(replay.run_through(entry)))
        return next(filter(is_bad, results), None)

    with suppress(UnfaithfulError):
        if bad := run(replay.capture(play)).result:
            event = NonFinite(bad, "forward", entry.site, tracer.record.step, subject="a result")
            return Incident(event)
    return None


def bad_update(tracer: Tracer, optimizer: Optimizer, update: Update, parameter: Tensor) -> Incident:
    """`optimizer` has made `parameter` non-finite, from gradients that were finite."""
    before = tracer.values.of(parameter)
    group = next(g for g in optimizer.param_groups if any(p is parameter for p in g["params"]))
    args = {
        "optimizer": type(optimizer).__name__,
        "built": update.built,
        "eps": group.get("eps"),
        "gradient_is_finite": parameter.grad is None or is_finite(parameter.grad),
        "gradient": None if parameter.grad is None else tracer.values.known(parameter.grad),
        "writes": writes_that_spoil(tracer, optimizer, update, parameter),
    }
    op = Op("update", Kind.OTHER, (before,), update.site, args=args)
    return _updated(parameter, op, update.step)


def bad_update_by_hand(tracer: Tracer, writes: Sequence[Op], parameter: Tensor) -> Incident:
    """One of `writes`, the script's own since the last backward pass, has spoilt `parameter`."""
    args = {"optimizer": "the script", "writes": writes}
    update = Op("update", Kind.OTHER, (tracer.values.of(parameter),), writes[0].site, args=args)
    return _updated(parameter, update, max(tracer.record.step - 1, 0))


def _updated(parameter: Tensor, update: Op, step: int) -> Incident:
    before, site = update.inputs[0], update.site
    after = Value(before.shape, before.dtype, before.device, op=update, site=site)
    after.contents = exact_copier().copy(parameter)
    return Incident(NonFinite(after, "optimizer", site, step))
