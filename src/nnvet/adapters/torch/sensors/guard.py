"""Cheap tests, at every step, for a loss, a gradient or a weight that is not finite.

Only what does harm is reported: a loss that is trained on or read out, and a gradient that is
applied. So a GradScaler's skipped steps, and a script's own, stay quiet.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor
from torch.optim import Optimizer

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.hooks.loop import Loop, learning_rate, parameters_of
from nnvet.adapters.torch.replay.diagnosis import (
    Incident,
    Pass,
    bad_derivative,
    bad_update,
    bad_update_by_hand,
)
from nnvet.adapters.torch.replay.gradient_trace import GradientTrace
from nnvet.adapters.torch.replay.samples import Samples
from nnvet.adapters.torch.sensors.writes import Writes
from nnvet.adapters.torch.trace.contents import is_finite, is_readable
from nnvet.adapters.torch.trace.devices import Reading
from nnvet.adapters.torch.trace.gradients import leaves_of, tensor_norms
from nnvet.adapters.torch.trace.nodes import has_node
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.shards import local
from nnvet.adapters.torch.trace.tape import Tape
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.adapters.torch.trace.unheard import tape_loss
from nnvet.analysis.non_finite import is_accident, is_harmful
from nnvet.analysis.origin import origin_of
from nnvet.model.events import Crash, NonFinite, Step
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.updates import Updates

# A scaler halves its factor at each skipped step. After this many in a row, scale is not the cause.
MOST_SKIPPED_STEPS = 25
MOST_SCALED_BAD_LOSSES = 2
MOST_UNREPORTED_REPLAYS = 3
UPDATES_CHECKED = 3  # later, a bad weight shows in the next loss
MOST_LATE_SCORES = 16  # in one segment
_ANOMALY = "returned nan values"


class _LateScore(NamedTuple):
    """A score on a device, which is read once the next batch is under way."""

    reading: Reading
    value: Value
    scalar: Tensor
    tape: Tape  # a copy, which keeps its link to the segment before
    segment: int
    pinned: object


class Guard(Sensor):
    name = "non-finite"

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._samples = Samples(tracer)
        self._writes = Writes(loop, tracer.record.state(Updates))
        tracer.sensors.add(self._samples)
        tracer.sensors.add(self._writes)
        self._done = False  # all that follows the first report is its consequence
        self._live: GradientTrace | None = None
        self._replays = 0
        self._skipped = 0
        self._scaled_bad_losses = 0
        self._unread: Incident | None = None  # a bad score that the script has not looked at
        self._refused: Incident | None = None  # a bad value that the script tested for itself
        self._passed_over: NonFinite | None = None  # the first of those after which it went on
        self._unapplied: Callable[[], Incident] | None = None  # bad gradients, likewise
        self._suspects: list[Tensor] = []  # the parameters that have them
        self._finite_before: list[Tensor] = []
        self._late_scores: list[_LateScore] = []
        loop.when_read_late = tracer.hooks.callback(self.name, self._judge_late)
        if tracer.record.options.armed_step is not None:
            tracer.record.listen(Step, lambda ended: self._arm(ended.number + 1))
            self._arm(0)

    def _arm(self, step: int) -> None:
        """In the step that a rerun came back for, trace the real backward pass."""
        if step == self._tracer.record.options.armed_step and self._live is None:
            self._live = GradientTrace(self._tracer.recorder)

    def _pass(self, loss: Tensor, site: Site, tape: Tape | None = None) -> Pass:
        tracer = self._tracer
        number = local(loss).item() if local(loss).numel() == 1 else None
        if tracer.over_budget and tape is None:
            with tracer.record.shield(self.name):
                tape_loss(tracer, loss, site, for_gradients=math.isfinite(number or 0.0))
        value, live = tracer.values.of(loss, site), self._live if tracer.armed else None
        tape = tape or tracer.tape
        return Pass(tracer, self._samples, tape, value, number, site, tracer.record.step, live)

    def before_backward(self, loss: Tensor, site: Site) -> None:
        self._read_scores()
        if self._done:
            return
        is_by_hand = self._unapplied and not self._loop.optimizers
        if self._unapplied and is_by_hand and not all(map(is_finite, self._suspects)):
            self._report(self._unapplied())
        elif not self._loop.is_late:
            self._judge_loss(loss, site)

    def after_backward(self, loss: Tensor, site: Site) -> None:
        if not self._loop.is_late:
            self._judge_gradients(loss, site)

    def _judge_late(self, loss: Tensor, site: Site, applied_by: Optimizer | None) -> None:
        self._judge_loss(loss, site)
        self._writes.clear()
        self._judge_gradients(loss, site)
        if applied_by is not None:
            self.before_update(applied_by, site)

    def _judge_loss(self, loss: Tensor, site: Site) -> None:
        if not (self._done or math.isfinite(self._loop.loss or 0.0)):
            self._scaled_bad_losses += 1
            if not self._loop.scaled or self._scaled_bad_losses > MOST_SCALED_BAD_LOSSES:
                self._report(self._bad_loss(loss, site))

    def _bad_loss(self, loss: Tensor, site: Site, tape: Tape | None = None) -> Incident:
        if self._unapplied and not all(map(is_finite, self._suspects)):
            return self._unapplied()
        weights = self._loop.parameters() or leaves_of(loss)
        return self._bad_weights(weights) or self._pass(loss, site, tape).bad_loss()

    def _judge_gradients(self, loss: Tensor, site: Site) -> None:
        if self._done:
            return
        if math.isfinite(self._loop.gradient_norm or 0.0):
            self._unapplied, self._suspects, self._skipped = None, [], 0
            return
        parameters = self._loop.parameters() or leaves_of(loss)
        # A norm can overflow though every element is finite.
        suspects = [p for p in parameters if p.grad is not None and not is_finite(p.grad)]
        # With accumulation, the first bad pass has spoilt the sum for those that follow.
        if not suspects or self._unapplied is not None:
            return
        self._suspects, self._skipped = suspects, self._skipped + 1
        self._unapplied = partial(self._pass(loss, site).bad_gradients, suspects)
        if self._skipped >= MOST_SKIPPED_STEPS:
            self._report(self._unapplied())
        elif not self._loop.optimizers and self._may_replay():
            incident = self._unapplied()  # now, since an update by hand gives no warning
            self._unapplied = lambda: incident

    def derived(self, op: Op, inputs: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        if self._done or (self._unapplied and not all(map(is_finite, self._suspects))):
            return
        self._unapplied, self._suspects = None, []
        is_small = math.isfinite(sum(tensor_norms(gradients)))
        if is_small or all(map(is_finite, gradients)) or not self._may_replay():
            return
        loss, *sources = inputs
        self._suspects = [one for one in sources if one.requires_grad and one.is_leaf]
        bad_pass = self._pass(loss, op.site)
        # Now, since nothing tells when the script applies them.
        incident = (
            bad_pass.bad_gradients(self._suspects) if is_finite(loss) else bad_pass.bad_loss()
        )
        self._unapplied = lambda: incident

    def before_zeroing(self, owner: Any, site: Site) -> None:
        if self._loop.optimizers and self._suspects and _holds(owner, self._suspects[0]):
            self._unapplied = None

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        self._read_scores()
        if self._done:
            return
        if self._unapplied is not None and not _compat.skips_bad_gradients(optimizer):
            own = {id(p) for p in parameters_of(optimizer)}
            gradients = [p.grad for p in self._suspects if id(p) in own]
            if not all(gradient is None or is_finite(gradient) for gradient in gradients):
                self._report(self._unapplied())
            elif gradients:  # the script has mended them
                self._unapplied, self._skipped = None, 0
        if self._tracer.record.step < UPDATES_CHECKED:
            self._finite_before = _finite_among(parameters_of(optimizer))

    def after_update(self, optimizer: Optimizer, site: Site) -> None:
        if self._refused is not None:
            self._passed_over, self._refused = self._passed_over or self._refused.event, None
        if self._finite_before:
            finite, self._finite_before = self._finite_before, []
            incident = None if self._done else self._bad_weights(finite, nan_only=False)
            if incident is not None:
                self._report(incident)

    def _bad_weights(self, parameters: Sequence[Tensor], nan_only: bool = True) -> Incident | None:
        """Blame the latest update. An infinite weight may be a mask, unless it is new."""
        for p in parameters if self._writes and nan_only else ():
            if (writes := self._writes.to(p)) and local(p).isnan().any():
                return bad_update_by_hand(self._tracer, writes, p)
        latest = self._loop.latest_update
        if latest is None or (optimizer := latest.optimizer()) is None:
            return None
        own = set(map(id, parameters_of(optimizer))) - set(map(id, _finite_among(parameters)))
        for p in parameters:
            if id(p) in own and is_readable(local(p)) and (not nan_only or local(p).isnan().any()):
                return bad_update(self._tracer, optimizer, latest, p)
        return None

    def model_returned(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        for value, tensor in zip(values, tensors, strict=True):
            if not value.shape and value.is_float:
                self._score(value, tensor)

    def scalar_made(self, op: Op, inputs: Sequence[Tensor], scalar: Tensor) -> None:
        # On a device each test takes a copy to the host, which only a loss deserves.
        if not self._tracer.depth and (op.kind is Kind.LOSS or scalar.is_cpu):
            self._score(op.outputs[0], scalar)

    def _score(self, value: Value, scalar: Tensor) -> None:
        """Without a backward pass, the tape will have moved on when the score is read."""
        if self._done or self._unread or scalar.requires_grad or not is_readable(scalar):
            return
        tape, segment = self._tracer.tape, self._tracer.segment
        if scalar.is_cpu or (pinned := tape.pin(value)) is None:
            self._judge_score(scalar.item(), value, scalar, tape)
            return
        late, reading = self._late_scores, Reading([scalar.detach()])
        if late and (late[0].segment != segment or len(late) >= MOST_LATE_SCORES):
            self._read_scores()
        self._late_scores.append(_LateScore(reading, value, scalar, copy(tape), segment, pinned))

    def _read_scores(self) -> None:
        while self._late_scores:
            late = self._late_scores.pop(0)
            self._judge_score(late.reading.numbers()[0], late.value, late.scalar, late.tape)

    def _judge_score(self, number: float, value: Value, scalar: Tensor, tape: Tape) -> None:
        if not (self._done or self._unread) and is_harmful(number, value) and self._may_replay():
            self._unread = self._bad_score(scalar, value, value.site, tape)

    def _read_all(self) -> None:
        """The script has waited for the device, or is ending."""
        self._loop.read_late()
        self._read_scores()

    def _bad_score(
        self, scalar: Tensor, value: Value, site: Site, tape: Tape | None = None
    ) -> Incident:
        incident = self._bad_loss(scalar, site, tape)
        trains = self._loop.optimizers or self._loop.loss is not None
        if not trains and not (value.op and value.op.kind is Kind.LOSS):
            incident.event.subject = "a result"
        return incident

    def exported(self, op: Op, tensor: Tensor) -> None:
        value = op.inputs[0]
        self._read_all()
        if self._done or not value.is_float or not is_readable(tensor):
            return
        if math.prod(value.shape) != 1:
            if op.name == "print":  # an array that goes to NumPy may be mended there
                self._shown(tensor, value, op.site)
        elif not is_harmful(
            op.args.get("result") or 0 if op.name == "item" else tensor.item(), value
        ):
            return
        elif self._unread is not None:
            self._report(self._unread)
        elif not (self._loop.scaled and self._loop.optimizers):
            self._report(self._bad_score(tensor, value, op.site))

    def _shown(self, tensor: Tensor, value: Value, site: Site) -> None:
        if self._loop.scaled or is_finite(tensor) or not tensor.isnan().any():
            return
        if is_harmful(math.nan, value) and self._may_replay():
            incident = self._bad_loss(tensor, site)
            if not incident.event.unverified and is_accident(incident.event.value):
                incident.event.subject = "a result"
                self._report(incident)

    def tested(self, op: Op, tensor: Tensor) -> None:
        """The script may skip a bad step and go on. It is reported only if training ends there."""
        value = op.inputs[0]
        if self._done or self._refused or not (value.is_float and tensor.requires_grad):
            return
        is_bad = has_node(tensor) and tensor.numel() == 1 and not is_finite(tensor)
        if is_bad and is_readable(tensor) and self._may_replay():
            self._refused = self._bad_loss(tensor, op.site)

    def interrupted(self, crash: Crash) -> Value | None:
        """The gradient at which `detect_anomaly` ended the script, if it would have done harm."""
        if self._done or _ANOMALY not in str(crash.error):
            return None
        incident, failure = None, self._tracer.failure
        if self._loop.unfinished and (loss := self._loop.unfinished()) is not None:
            incident = self._pass(loss, crash.site).bad_gradients(leaves_of(loss))
        elif failure and failure.entry:
            incident = bad_derivative(self._tracer, failure.entry)
        if incident is None or incident.event.unverified:
            return None
        self._report(incident)
        return incident.event.value

    def finished(self) -> None:
        self._read_all()
        if self._done:
            return
        # What `backward` leaves in `grad` is a result; what `autograd.grad` gave may be mended.
        counts = self._loop.gradient_norm is not None or not all(map(is_finite, self._suspects))
        if self._refused is not None:
            self._report(self._refused)
        elif self._unapplied and counts and not (self._loop.scaled or self._loop.latest_update):
            self._report(self._unapplied())
        elif incident := self._bad_weights(self._loop.parameters()):
            self._report(incident)

    def _may_replay(self) -> bool:
        self._replays += 1
        return self._replays <= MOST_UNREPORTED_REPLAYS

    def _report(self, incident: Incident) -> None:
        from nnvet.adapters.torch.replay.snapshot import save_step

        record, event = self._tracer.record, self._spoiler(incident.event) or incident.event
        self._done, self._unapplied, self._unread, self._suspects = True, None, None, []
        rates = filter(None, map(learning_rate, self._loop.optimizers))
        event.learning_rate = max(rates, default=None)
        if event is incident.event and event.step > 0 and record.options.armed_step is None:
            with record.shield("snapshot"):
                save_step(incident)
        record.emit(event)

    def _spoiler(self, event: NonFinite) -> NonFinite | None:
        """A step that the script skipped has still had its part in the running statistics."""
        earlier, start = self._passed_over, origin_of(event.value).value
        if earlier is None or start.role is not Role.BUFFER:
            return None
        earlier.details = {**earlier.details, "spoilt_buffer": start.full_name}
        return earlier


def _holds(owner: Any, parameter: Tensor) -> bool:
    held = parameters_of(owner) if isinstance(owner, Optimizer) else owner.parameters()
    return any(p is parameter for p in held)


def _finite_among(parameters: Sequence[Tensor]) -> list[Tensor]:
    floats = (p for p in parameters if p.is_floating_point())
    readable = [p for p in floats if is_readable(local(p)) and local(p).numel()]
    largest = tensor_norms([local(p).detach() for p in readable], order=math.inf)
    return [p for p, size in zip(readable, largest, strict=True) if math.isfinite(size)]
