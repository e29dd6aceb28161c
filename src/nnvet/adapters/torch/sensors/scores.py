"""Sends `Measured` and `ReadOut` for the values that may be a loss or a metric."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nnvet.adapters.torch.trace.contents import Copier
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.model.events import Measured
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.model.training_events import ReadOut

MOST_PER_SEGMENT = 12  # a penalty summed over every weight makes hundreds


class Scores(Sensor):
    name = "scores"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._segment = 0
        self._sent = 0

    def exported(self, op: Op, tensor: Tensor) -> None:
        value, tracer = op.inputs[0], self._tracer
        is_measured = value.is_float and not value.shape
        if not is_measured and value.op and tracer.novelty.is_new((self.name, op.site)):
            tracer.record.emit(ReadOut(value))

    def scalar_made(self, op: Op, inputs: Sequence[Tensor], scalar: Tensor) -> None:
        tracer = self._tracer
        if self._segment != tracer.segment:
            self._segment, self._sent = tracer.segment, 0
        is_loss = op.kind is Kind.LOSS
        if self._sent >= MOST_PER_SEGMENT * (1 + is_loss):
            return
        is_new = tracer.novelty.is_new((op.site, torch.is_grad_enabled()), op.inputs[0].shape)
        if not (is_new or tracer.detailed):
            return
        self._sent += 1
        if is_new and torch.is_grad_enabled():
            tracer.show_detail()  # a term that joins the loss late is judged at the backward pass
        copier = Copier(1 << 14, 1 << 20)
        for value, tensor in zip((*op.inputs, op.outputs[0]), (*inputs, scalar), strict=True):
            value.contents = value.contents or copier.copy(tensor)
        tracer.record.emit(Measured(op.outputs[0], torch.is_grad_enabled()))
