"""Hooks on the training loop: batches, backward passes and updates."""

import math
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from nnvet.adapters.threads import RUNS_MODEL, TRAINS
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.contents import is_readable
from nnvet.adapters.torch.trace.devices import Reading, exchange, has_stopped, spare_copies
from nnvet.adapters.torch.trace.fast_path import LONGEST_ROUND
from nnvet.adapters.torch.trace.gradients import (
    gradients_of,
    leaves_of,
    norms_of,
    tensor_norms,
    unread_norms,
)
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.pacing import DETAIL, FAST, WORK_OF_PASS
from nnvet.adapters.torch.trace.sensor import Sensors
from nnvet.adapters.torch.trace.shards import local
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function
from nnvet.model.events import Backward, Step
from nnvet.model.graph import Role
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import constructor_site, current_site


@dataclass(slots=True)
class Update:
    optimizer: weakref.ref[Optimizer]
    built: Site
    site: Site
    step: int


@dataclass(slots=True)
class _Unread:
    """A pass on a device, whose numbers the host has not looked at."""

    reading: Reading  # the loss as a scaler left it, the loss itself, and the gradients' norms
    loss: Tensor
    site: Site
    pinned: object = None
    # If an update has been launched since: its optimizer, and each weight with its earlier copy.
    applied_by: Optimizer | None = None
    copies: list[tuple[Tensor, Tensor]] = field(default_factory=list)


class Loop:
    """Tells the sensors, unless the step is fast. Sends `Backward`, and records each `Step`.

    A step ends with an optimizer's update or, where there is no optimizer, with a backward pass.

    On a device, the loss and the gradients are read together, at the last moment at which the pass
    can be replayed: before the clearing of gradients or the next backward pass, or at the update.
    """

    name = "torch-loop"

    def __init__(self, tracer: Tracer, sensors: Sensors) -> None:
        self._tracer = tracer
        self._sensors = sensors
        self.optimizers: IdentityMap[Optimizer, Site] = IdentityMap()
        # Of the latest backward pass. Under a GradScaler they are as they would be without it.
        self.loss: float | None = None
        self.gradient_norm: float | None = None
        self.scaled = False  # whether a GradScaler multiplied that loss
        self.latest_update: Update | None = None  # set as soon as the weights have changed
        self.uncounted: defaultdict[int, int] = defaultdict(int)  # updates, by the optimizer's id
        self._in_use: dict[int, Update] = {}  # likewise, the latest of each
        self.unfinished: weakref.ref[Tensor] | None = None  # the loss of a pass that raised
        self.is_late = False  # whether those numbers are read only after the pass
        self.when_read_late: Callable[[Tensor, Site, Optimizer | None], None] = lambda *told: None
        self._unread: _Unread | None = None
        self._unscaled: Tensor | None = None
        self._leaves: list[weakref.ref[Tensor]] = []
        self._changes_of_leaves = 0
        self._pass_site = NOWHERE
        self._in_backward = False
        self._update: tuple[int, bool, Update] | None = None  # the outermost one in progress
        tracer.hook(torch.autograd, "backward", self._backward, TRAINS)
        tracer.hook(torch.amp.GradScaler, "scale", self._scale)
        for name in ("unscale_", "step", "update"):
            tracer.hook(torch.amp.GradScaler, name, self._use_scaler)
        tracer.hook(Optimizer, "__init__", self._build_optimizer, RUNS_MODEL)
        tracer.hook(Optimizer, "zero_grad", self._zero)
        tracer.hook(nn.Module, "zero_grad", self._zero)
        tracer.hook(nn.utils, "clip_grad_norm_", tracer.quietly)
        with tracer.record.shield("batches"):
            tracer.hook(_compat.LoaderIterator, "__next__", self._load)
        gate = tracer.gate(TRAINS)
        before = tracer.hooks.callback(self.name, self._before_step, gate)
        after = tracer.hooks.callback(self.name, self._after_step, gate)
        tracer.hide_from_dynamo(before, gate)
        for handle in _compat.register_step_hooks(before, after):
            tracer.patches.on_undo(handle.remove)

    def parameters(self) -> list[Tensor]:
        """Those of every live optimizer."""
        held: list[Tensor] = []
        is_alone = self._tracer.level is FAST and not self._tracer.fast_path.is_round_long
        latest = is_alone and self.latest_update
        references = [latest.optimizer] if latest else self.optimizers.keyrefs()
        for reference in references:
            for group in getattr(reference(), "param_groups", ()):
                held += group["params"]
        return held if len(references) < 2 else list({id(p): p for p in held}.values())

    def _load(self, proceed: Proceed, iterator: Any) -> None:
        tracer = self._tracer
        # A dataset's ops are many and slight, so they are traced only in a detailed segment.
        is_traced = tracer.detailed
        batch = proceed(iterator) if is_traced else None
        was_muted = tracer.mute()
        try:
            batch = batch if is_traced else proceed(iterator)
            if not was_muted:
                self._note_batch(iterator, batch)
        finally:
            tracer.unmute(was_muted)

    def _note_batch(self, iterator: Any, batch: Any) -> None:
        site = current_site()
        for tensor in tensors_in(batch):
            self._tracer.values.of(tensor, site).role = Role.BATCH
        self._sensors.batch_loaded(iterator, batch, site)

    def _scale(self, proceed: Proceed, /, scaler: Any, outputs: Any) -> None:
        if scaler.is_enabled() and isinstance(outputs, Tensor) and not self._tracer.splice:
            self._unscaled = self._tracer.quietly(outputs.detach)

    def _use_scaler(self, proceed: Proceed, scaler: Any, /, *args: Any, **kwargs: Any) -> None:
        if scaler.is_enabled():  # or else it may be given a closure
            self._tracer.quietly(proceed, scaler, *args, **kwargs)

    def _backward(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        tracer = self._tracer
        if self._in_backward:  # a checkpointed segment
            return
        was_muted, self._in_backward = tracer.mute(), True
        try:
            loss = args[0] if args else kwargs.get("tensors")
            if type(loss) is not Tensor:
                loss = next(iter(tensors_in(loss)), None)
            if loss is None or not loss.requires_grad:
                proceed(*args, **kwargs)
                return
            if self._unread is not None:
                self.read_late()
            unscaled, self._unscaled = self._unscaled, None
            self.scaled = unscaled is not None
            self.is_late = not loss.is_cpu and tracer.level is not DETAIL and _is_number(loss)
            scale = 1.0 if self.is_late else self._read_loss(loss, unscaled)
            if not (self.is_late or math.isfinite(self.loss or 0.0)):
                tracer.catch_up()
            if tracer.level is not FAST:
                self._pass_site = current_site()
                tracer.fast_path.depends_on(tracer.values.known(loss))
                self._sensors.before_backward(loss, self._pass_site)
                tracer.tape.answers_in_backward = tracer.tape.listen()
            self.unfinished = weakref.ref(loss)
            proceed(*args, **kwargs)
            self.unfinished = None
            self._after_backward(loss, unscaled, scale)
        finally:
            self._in_backward = False
            tracer.unmute(was_muted)

    def _read_loss(self, loss: Tensor, unscaled: Tensor | None) -> float:
        """Sets `self.loss`, and returns the factor by which a scaler multiplied it."""
        self.loss = None
        if (loss := local(loss)).numel() != 1 or loss.is_meta:
            return 1.0
        number = (loss if unscaled is None else local(unscaled)).item()
        self.loss = number if type(number) is float else None
        return _scale_of(loss.item(), number) if self.scaled and self.loss else 1.0

    def _after_backward(self, loss: Tensor, unscaled: Tensor | None, scale: float) -> None:
        tracer, parameters = self._tracer, self.parameters()
        has_optimizer = bool(parameters or self.optimizers)
        parameters = parameters or self._leaves_of(loss)
        if self.is_late:
            self._start_reading(loss, unscaled, parameters, may_wait=has_optimizer)
        else:
            self.gradient_norm = math.hypot(*tensor_norms(gradients_of(parameters))) / scale
            if not math.isfinite(self.gradient_norm):
                tracer.catch_up()
        tracer.budget.left += WORK_OF_PASS
        if tracer.level is not FAST:
            self._pass_site = current_site()
            self._sensors.after_backward(loss, self._pass_site)
            if tracer.level is DETAIL:
                self._send_gradients(loss, parameters)
        if has_optimizer:
            tracer.fast_path.is_update_due = True
            tracer.begin_segment(tracer.novelty.next_pass(), self._unread is not None)
            return
        step = Step(tracer.record.step, self.loss, self.gradient_norm, site=self._pass_site)
        tracer.record.end_step(step)
        # A fast step tests the weights that the last one reached. Keras's, with a rate, all do.
        is_plain = self._changes_of_leaves == 1 or step.learning_rate is not None
        tracer.begin_segment(tracer.novelty.next_pass())
        tracer.round_ended(is_plain)

    def _start_reading(
        self, loss: Tensor, unscaled: Tensor | None, parameters: list[Tensor], may_wait: bool
    ) -> None:
        """Unless they `may_wait`, they are read at once: an update by hand gives no warning."""
        tracer, scaled = self._tracer, loss.detach().reshape(())
        scalars = [scaled, scaled if unscaled is None else unscaled.reshape(())]
        reading = Reading([*scalars, *unread_norms(gradients_of(parameters))])
        value = None if tracer.level is FAST else tracer.values.known(loss)
        pinned = tracer.tape.pin(value) if value else []
        self._unread, self.gradient_norm = _Unread(reading, loss, current_site(), pinned), None
        if pinned is None or not may_wait:
            self.read_late()

    def read_late(self) -> None:
        """Look at the numbers of the latest pass, if that is still to do. Call it muted."""
        unread, self._unread = self._unread, None
        if unread is None:
            return
        try:
            scaled, self.loss, *norms = unread.reading.numbers()
        except RuntimeError as error:
            if not has_stopped(error):
                raise
            self._tracer.catch_up()  # the script's next call will fail
            return
        self.gradient_norm = math.hypot(*norms) / _scale_of(scaled, self.loss)
        if math.isfinite(self.loss + self.gradient_norm):
            self.when_read_late(unread.loss, unread.site, None)
            return
        self._tracer.catch_up()
        self._sensors.gradient_touched(False)  # to throw these away is no slip
        exchange(unread.copies)
        try:
            self.when_read_late(unread.loss, unread.site, unread.applied_by)
        finally:
            exchange(unread.copies)

    def _read_or_copy(self, optimizer: Optimizer) -> None:
        """To wait now would leave the device idle. A copy of the weights lets the update go first.

        Only PyTorch's optimizers surely leave the gradients, and a stop must come before an update.
        """
        if (unread := self._unread) is None:
            return
        is_stock = type(optimizer).__module__.startswith("torch.optim.")
        if is_stock and not self._tracer.record.options.stop and unread.reading.is_under_way():
            is_safe = _compat.skips_bad_gradients(optimizer)
            weights = [] if is_safe else [p for p in parameters_of(optimizer) if p.grad is not None]
            unread.copies = spare_copies(weights, unread.reading.device)
            unread.applied_by = optimizer if is_safe or unread.copies else None
        if unread.applied_by is None:
            self.read_late()

    def _send_gradients(self, loss: Tensor, parameters: list[Tensor]) -> None:
        tracer, site = self._tracer, self._pass_site
        trainable = {id(p): p for p in (*parameters, *leaves_of(loss)) if p.requires_grad}
        values = (tracer.values.of(parameter) for parameter in trainable.values())
        gradients = dict(zip(values, norms_of(list(trainable.values())), strict=True))
        tracer.record.emit(Backward(tracer.values.of(loss, site), site, gradients))

    def _leaves_of(self, loss: Tensor) -> list[Tensor]:
        earlier = [leaf for reference in self._leaves if (leaf := reference()) is not None]
        if self._tracer.level is FAST and len(earlier) == len(self._leaves):
            return earlier
        leaves = leaves_of(loss)
        self._changes_of_leaves += set(map(id, leaves)) != set(map(id, earlier))
        self._leaves = list(map(weakref.ref, leaves))
        return leaves

    def _build_optimizer(
        self, proceed: Proceed, optimizer: Optimizer, /, *args: Any, **kwargs: Any
    ) -> None:
        self._tracer.quietly(proceed, optimizer, *args, **kwargs)
        self._tracer.quietly(self._note_optimizer, optimizer, constructor_site(optimizer))

    def _note_optimizer(self, optimizer: Optimizer, site: Site) -> None:
        self._tracer.catch_up()
        self.optimizers[optimizer] = site
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                self._tracer.values.of(parameter, site).role = Role.PARAMETER
        self._sensors.optimizer_built(optimizer, site)

    def _zero(self, proceed: Proceed, owner: Any, /, *args: Any, **kwargs: Any) -> None:
        was_muted = self._tracer.mute()
        try:
            if self._unread is not None:
                self.read_late()
            if self._tracer.level is not FAST:
                self._sensors.before_zeroing(owner, current_site())
            proceed(owner, *args, **kwargs)
        finally:
            self._tracer.unmute(was_muted)

    def _before_step(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        step_frame = sys._getframe(2)
        if self._update is not None and _is_running(self._update[0], step_frame.f_back):
            return None  # one optimizer wraps another
        # An update that raised has left the tracer muted.
        was_muted = self._tracer.mute() if self._update is None else self._update[1]
        tracer, latest = self._tracer, self._in_use.get(id(optimizer))
        closure = kwargs.get("closure", args[1] if len(args) == 2 else None)
        if callable(closure):
            self.read_late()
        elif self._unread is not None:
            self._read_or_copy(optimizer)
        if not (tracer.level is FAST and latest and latest.optimizer() is optimizer):
            tracer.catch_up()
            if optimizer not in self.optimizers:
                self._note_optimizer(optimizer, NOWHERE)
            latest = Update(weakref.ref(optimizer), self.optimizers[optimizer], current_site(), 0)
        self._update = (id(step_frame), was_muted, latest)
        if callable(closure) and "closure" in kwargs:
            return args, {**kwargs, "closure": self._watched(closure, optimizer)}
        if callable(closure):
            return (args[0], self._watched(closure, optimizer)), kwargs
        if tracer.level is not FAST:
            self._sensors.before_update(optimizer, latest.site)
        return None

    def _watched(self, closure: Function, optimizer: Optimizer) -> Function:
        """Lightning and L-BFGS run the forward and backward pass inside the update."""
        assert self._update is not None
        _, was_muted, update = self._update

        def watched(proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
            self._tracer.unmute(was_muted)
            proceed(*args, **kwargs)
            self._tracer.mute()
            self._read_or_copy(optimizer)
            if self._tracer.level is not FAST:
                self._sensors.before_update(optimizer, update.site)

        return self._tracer.hooks.around(self.name, watched)(closure)

    def _after_step(self, optimizer: Optimizer, *arguments: Any) -> None:
        if self._update is None or self._update[0] != id(sys._getframe(2)):
            return
        tracer, (_frame, was_muted, update), self._update = self._tracer, self._update, None
        self.uncounted[id(optimizer)] += 1
        try:
            if self._unread is not None:
                self.read_late()
            update.step, self.latest_update = tracer.record.step, update
            was_fast = tracer.level is FAST
            if not was_fast:
                self._sensors.after_update(optimizer, update.site)
            rate, record = learning_rate(optimizer), tracer.record
            step = Step(record.step, self.loss, self.gradient_norm, rate, update.site, update.built)
            record.end_step(step)
            tracer.fast_path.is_update_due = False
            if was_fast and not tracer.fast_path.is_round_long:
                tracer.round_ended(True)
                return
            tracer.begin_segment(tracer.detailed and not tracer.tape.entries)
            if self._ends_round(id(optimizer), update):
                tracer.round_ended(is_plain=len(self._in_use) == len(self.optimizers))
        finally:
            tracer.unmute(was_muted)

    def _ends_round(self, key: int, update: Update) -> bool:
        """An optimizer that is new ends it at once, so that the sensors see it from the start."""
        fast_path, is_new = self._tracer.fast_path, key not in self._in_use
        self._in_use[key], oldest = update, update.step - LONGEST_ROUND
        recent = (pair for pair in self._in_use.items() if pair[1].step >= oldest)
        self._in_use = {key: one for key, one in recent if one.optimizer() is not None}
        fast_path.is_round_long = len(self._in_use) > 1
        return is_new or all(one.step >= fast_path.began for one in self._in_use.values())


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"]]


def learning_rate(optimizer: Optimizer) -> float | None:
    """The highest rate of any group, but for one on a device, which it takes a wait to read."""
    highest = None
    for group in optimizer.param_groups:
        rate: Any = group.get("lr")
        is_at_hand = type(rate) is float or (rate is not None and getattr(rate, "is_cpu", True))
        if is_at_hand and (highest is None or rate > highest):
            highest = float(rate)
    return highest


def _is_number(loss: Tensor) -> bool:
    return is_readable(loss) and loss.numel() == 1 and loss.is_floating_point()


def _scale_of(scaled: float, loss: float) -> float:
    scale = scaled / loss if loss else 1.0
    return scale if 0 < scale < math.inf else 1.0


def _is_running(frame_id: int, frame: Any) -> bool:
    while frame is not None and id(frame) != frame_id:
        frame = frame.f_back
    return frame is not None
