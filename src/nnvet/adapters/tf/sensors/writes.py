"""Tells which variables are written to, and how old the numbers behind a score are."""

import sys
from typing import Any

import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.trace.recorder import Recorder, here
from nnvet.analysis.lineage import ancestors
from nnvet.hooks.around import after
from nnvet.hooks.patches import Patches
from nnvet.model.events import Measured
from nnvet.model.graph import Role, Value
from nnvet.model.training_events import WeightsChanged, WeightsRead

CHECK = "tensorflow-variables"
_ALWAYS = sys.maxsize  # the step of a write in a graph, which happens again unseen at each call


class Writes:
    def __init__(self, recorder: Recorder) -> None:
        self.rerun_step: int | None = None  # that of the compiled call which is being run again
        self._recorder = recorder
        self._record = recorder.record
        self._steps: dict[Value, int] = {}  # of each weight's latest write
        self._record.listen(Measured, self._scored, first=True)

    def install(self, patches: Patches) -> None:
        _compat.hook_writes(patches, self._recorder.hooks.around(CHECK, after(self._written)))

    def _written(self, variable: Any, /, *args: Any, **kwargs: Any) -> None:
        if not variable.trainable or self._recorder.is_rerunning:
            return
        weight = self._recorder.values.known(_compat.handle_of(variable))
        earlier = self._steps.get(weight, -1)
        step = self._record.step if tf.executing_eagerly() else _ALWAYS
        if weight and step > earlier and not _compat.is_initialising():
            self._steps[weight] = step
            if earlier <= 0:
                self._record.emit(WeightsChanged([weight], "updated" if step else "set"))

    def _scored(self, event: Measured) -> None:
        score = event.value
        if event.training or score.op is None or not self._steps:
            return
        step = score.op.step if self.rerun_step is None else self.rerun_step
        if weights := [one for one in ancestors(score) if one.role is Role.PARAMETER]:
            written = max(self._steps.get(weight, 0) for weight in weights)
            self._record.emit(WeightsRead(weights, min(written, step), step, here()))
