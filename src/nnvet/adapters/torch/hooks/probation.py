"""A child process may be a mere helper, so it is traced only briefly until it shows a model."""

import math
import os

from torch import Tensor, nn
from torch.optim import Optimizer

from nnvet.adapters.torch.trace.pacing import Budget
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.model.graph import Value
from nnvet.model.location import Site

MOST_OPS = 500  # enough to see the data being made, which may come before the model


class _NeverRefilled(Budget):
    def __init__(self) -> None:
        self.left, self._ops = -math.inf, 0

    def pay(self, ops: int, work: float) -> bool:
        self._ops += ops
        return self._ops < MOST_OPS

    def allows_segment(self, is_tracing: bool) -> bool:
        return self._ops < MOST_OPS


class Probation(Sensor):
    name = "processes"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._process: int | None = None
        self._is_on = False

    def begin(self) -> None:
        """Once in each process."""
        if self._process != os.getpid():
            self._process, self._is_on = os.getpid(), True
            self._tracer.set_budget(_NeverRefilled())

    def end(self) -> None:
        if self._is_on:
            self._is_on = False
            self._tracer.set_budget(Budget())

    def parameter_made(self, value: Value) -> None:
        self.end()

    def optimizer_built(self, optimizer: Optimizer, site: Site) -> None:
        self.end()

    def before_backward(self, loss: Tensor, site: Site) -> None:
        self.end()

    def model_called(self, model: nn.Module, given: object, site: Site) -> None:
        if self._is_on and next(model.parameters(), None) is not None:
            self.end()
