"""The Keras adapter."""

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.layers import Layers
from nnvet.adapters.keras.hooks.methods import KerasHooks
from nnvet.adapters.keras.hooks.older_steps import draw_outside_steps
from nnvet.adapters.keras.hooks.optimizers import Optimizers
from nnvet.adapters.keras.hooks.symbolic import Symbolic
from nnvet.adapters.keras.sensors.choice import Choice
from nnvet.adapters.keras.sensors.loading import refused_load
from nnvet.adapters.keras.sensors.losses import Losses
from nnvet.adapters.keras.sensors.modes import Modes
from nnvet.adapters.keras.sensors.unbuilt import Unbuilt
from nnvet.adapters.keras.trace.backends import BACKEND, Backend
from nnvet.adapters.keras.trace.on_tensorflow import OnTensorFlow
from nnvet.adapters.keras.trace.outline import Outline
from nnvet.analysis.origin import has_nan, is_bad
from nnvet.model.errors import ShapeError
from nnvet.model.events import Crash, End
from nnvet.model.graph import Op, Value
from nnvet.model.location import NOWHERE
from nnvet.model.record import Record
from nnvet.source.frames import error_chain


class KerasAdapter:
    def __init__(self, record: Record) -> None:
        self._hooks = hooks = KerasHooks(record)
        try:
            self._outline = outline = Outline(record, _backend(hooks))
            self._choice = Choice(hooks)
            self._layers = Layers(hooks, outline)
            self._unbuilt = Unbuilt(hooks, outline)
            Symbolic(hooks, outline)
            Losses(hooks, outline)
            Modes(hooks, outline)
            Optimizers(hooks, outline.backend)
            if _compat.draws_inside_steps():
                draw_outside_steps(hooks)
        except Exception:
            hooks.patches.undo()
            raise

    def value_of(self, thing: object) -> Value | None:
        is_symbolic = isinstance(thing, keras.KerasTensor)
        return self._outline.value_of(thing, NOWHERE) if is_symbolic else None

    def explain(self, crash: Crash) -> None:
        self._choice.explain(crash)
        self._unbuilt.explain(crash)
        op, call = self._outline.failure_of(crash.error) or (None, None)
        if op is None and call and crash.op is None:
            op = self._layers.fail_eagerly()
        if op and (crash.op is None or not (op.name == "input_check" or _met_nan(crash.op))):
            crash.op, crash.call = op, call
        crash.op = crash.op or refused_load(crash, self._outline)
        crash.call = crash.call or call
        # Keras raises a copy of the error, without what `expect` attached to it.
        first = error_chain(crash.error)[-1]
        if is_unmet := isinstance(first, ShapeError) and str(first) in str(crash.error):
            crash.error = first.with_traceback(crash.error.__traceback__)
        # Only the back end's flow has the numbers and the gradients.
        if is_unmet or (crash.op and not crash.traps and not any(map(is_bad, crash.op.inputs))):
            self._outline.graft()

    def detach(self) -> None:
        # Last of all, since a back end's adapter may run a model again as it detaches.
        self._hooks.record.listen(End, lambda _: self._hooks.patches.undo())
        self._choice.conclude(is_used=bool(self._outline.notes))


def _met_nan(op: Op) -> bool:
    return any(map(has_nan, op.inputs))


def _backend(hooks: KerasHooks) -> Backend:
    if BACKEND == "tensorflow":
        return OnTensorFlow(hooks.record)
    if BACKEND == "torch":
        from nnvet.adapters.keras.trace.on_torch import OnTorch
        from nnvet.adapters.torch.trace.tracer import live_tracers

        for tracer in live_tracers():
            if tracer.record is hooks.record:
                return OnTorch(hooks, tracer)
    return Backend()
