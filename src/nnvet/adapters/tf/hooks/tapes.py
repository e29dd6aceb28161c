"""Watches `tf.GradientTape`: the backward pass, the gradients, and the end of an eager step."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.sensors.guard import Guard
from nnvet.adapters.tf.trace.norms import is_finite, norms_of
from nnvet.adapters.tf.trace.recorder import Recorder, here
from nnvet.adapters.tf.trace.vocabulary import TfOp, meaning_of
from nnvet.adapters.threads import RUNS_MODEL, TRAINS
from nnvet.analysis.lineage import ops_behind
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches
from nnvet.model.events import Backward, Step
from nnvet.model.graph import Op, Role, Value
from nnvet.model.keras_events import NoGradients
from nnvet.model.kinds import Kind
from nnvet.model.location import Site

CHECK = "tensorflow-gradients"


class Tapes:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._record = recorder.record
        self._starts: IdentityMap[Any, int] = IdentityMap()
        self.compiled_gradients = 0  # how many were traced into graphs
        self.guard = Guard(recorder)
        self.last_cut: NoGradients | None = None  # set if the latest request got none at all

    def install(self, patches: Patches) -> None:
        hook = partial(self.recorder.hook, check=CHECK)
        patches.wrap(tf.GradientTape, "__enter__", hook(self._enter, doing=RUNS_MODEL))
        patches.wrap(tf.GradientTape, "watch", hook(self._watch))
        make = self.recorder.hooks.around(CHECK, self._gradient)
        patches.wrap(tf.GradientTape, "gradient", make)
        _compat.hook_gradients(patches, hook, self._step_back)

    def end_step(self, site: Site, loss: float | None, norm: float | None = None) -> None:
        record = self._record
        record.end_step(Step(record.step, loss, norm, site=site))
        self.recorder.let_go()

    def _enter(self, proceed: Proceed, tape: Any) -> None:
        if tf.executing_eagerly():
            self.guard.settle()
        lately = self._record.recent_ops or self._record.lasting_ops
        self._starts.setdefault(tape, lately[-1].number if lately else 0)

    def _watch(self, proceed: Proceed, tape: Any, /, tensor: Any) -> None:
        proceed(tape, tensor)
        for value in filter(None, map(self.recorder.value_of, tf.nest.flatten(tensor))):
            value.tracks_gradient = True

    def _step_back(
        self,
        run: Callable[[], Any],
        op_type: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        incoming: Sequence[Any],
    ) -> None:
        recorder = self.recorder
        if not tf.executing_eagerly():
            return
        with recorder.paused():
            result = run()
            name = meaning_of(op_type, ()).name
            forward = self._forward_op(name, inputs, outputs)
            site = forward.site if forward else here()
            read = (*filter(None, map(recorder.value_of, incoming)),)
            op = Op(f"{name}_backward", Kind.GRADIENT, read, site, forward=forward)
            op.inputs += forward.inputs if forward else ()
            parts = (getattr(part, "values", part) for part in tf.nest.flatten(result))
            made = [part for part in parts if isinstance(part, _compat.EagerTensor)]
            # A gradient that passes through unchanged keeps the op that made it.
            recorder.add(op, [part for part in made if not recorder.values.known(part)])

    def _forward_op(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Op | None:
        """TensorFlow keeps only those of an op's inputs and outputs that its gradient needs."""
        known = self.recorder.values.known
        if outputs and isinstance(made := known(outputs[0]), Value):
            return made.op
        read = [value for value in map(known, inputs) if isinstance(value, Value)]
        users = self.recorder.readers.get(read[0], ()) if read else ()
        return next(
            (op for op in reversed(users) if op.name == name and set(op.inputs) >= set(read)), None
        )

    def _gradient(
        self, proceed: Proceed, tape: Any, /, target: Any, sources: Any, *args: Any, **kwargs: Any
    ) -> None:
        # A strategy's replicas trace their gradients on threads of their own.
        doing = TRAINS if tf.executing_eagerly() else RUNS_MODEL
        if self.recorder.threads.claims(doing) and self.recorder.is_on:
            gradients = proceed(tape, target, sources, *args, **kwargs)
            with self.recorder.paused():
                self._differentiated(tape, target, sources, gradients)

    def _differentiated(self, tape: Any, target: Any, sources: Any, gradients: Any) -> None:
        value_of = self.recorder.value_of
        pairs = {
            value: gradient
            for source, gradient in zip(*map(tf.nest.flatten, (sources, gradients)), strict=False)
            if (value := value_of(source))
        }
        trains = any(value.role in (Role.PARAMETER, Role.BUFFER) for value in pairs)
        if not tf.executing_eagerly():
            self.compiled_gradients += trains
            return
        loss, site = value_of(tf.nest.flatten(target)[0]), here()
        if loss is None:
            return
        norms = dict(zip(pairs, norms_of(list(pairs.values())), strict=True))
        self.last_cut = None
        if norms and all(norm is None for norm in norms.values()):
            untaped = _untaped(loss, self._starts.get(tape, 0))
            self.last_cut = NoGradients(loss, site, tuple(norms), untaped)
        trainable = {one: norm for one, norm in norms.items() if one.role is Role.PARAMETER}
        if trains and self.recorder.is_due(site):
            self.recorder.emit(Backward(loss, site, trainable))
        suspects = {one: pairs[one] for one, norm in trainable.items() if not is_finite(norm)}
        self.guard.differentiated(loss, suspects, site)
        if trains and not self.last_cut and not self.recorder.is_rerunning:
            norm = math.hypot(*filter(None, norms.values()))
            self.end_step(site, loss.stats.mean if loss.stats else None, norm)


def _untaped(loss: Value, start: int) -> tuple[Op, ...]:
    ops = (op for op in ops_behind(loss) if isinstance(op, TfOp))
    return tuple(op for op in ops if not op.taped or op.number <= start)
