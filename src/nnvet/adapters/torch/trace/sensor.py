"""The moments of a training loop, as PyTorch's own objects."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from nnvet.model import training_events
from nnvet.model.events import Review
from nnvet.model.graph import Op, Value
from nnvet.model.location import Site
from nnvet.model.record import Record


class Sensor:
    """Override what you need. Each method runs muted, and often, so it must be cheap.

    No sensor is told of the passes, clearings and updates of a routine step.
    """

    name = ""  # of the check that is "not checked" if a method raises
    needs_whole_steps = False  # if so, it is not told of the rest of one that breaks the routine

    def module_made(self, module: nn.Module) -> None: ...

    def parameter_made(self, value: Value) -> None: ...

    def gradient_touched(self, is_write: bool) -> None:
        """The script read or set a tensor's `grad`. Told only while ops are being traced."""

    def model_called(self, model: nn.Module, given: object, site: Site) -> None:
        """An outermost module is about to run. `given` is its first argument."""

    def model_returned(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None: ...

    def scalar_made(self, op: Op, inputs: Sequence[Tensor], scalar: Tensor) -> None:
        """A loss or a reduction made a float scalar."""

    def exported(self, op: Op, tensor: Tensor) -> None:
        """The script read a tensor out: `item`, `numpy`, `print` and the like."""

    def tested(self, op: Op, tensor: Tensor) -> None:
        """Outside every module, the script asked whether `tensor` is finite."""

    def derived(self, op: Op, inputs: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        """Outside every module, `autograd.grad` gave gradients for weights."""

    def written(self, op: Op, tensor: Tensor) -> None:
        """An op outside every module wrote to `tensor` in place."""

    def batch_loaded(self, iterator: Any, batch: Any, site: Site) -> None: ...

    def optimizer_built(self, optimizer: Optimizer, site: Site) -> None: ...

    def weights_handed(self, optimizer: training_events.Optimizer, weights: list[Tensor]) -> None:
        """Another library's optimizer, such as Keras's, is about to update these."""

    def weights_updated(self, optimizer: training_events.Optimizer, site: Site) -> None: ...

    def before_backward(self, loss: Tensor, site: Site) -> None: ...

    def after_backward(self, loss: Tensor, site: Site) -> None: ...

    def before_zeroing(self, owner: Optimizer | nn.Module, site: Site) -> None: ...

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        """The gradients are about to be applied: after the closure, if there is one."""

    def after_update(self, optimizer: Optimizer, site: Site) -> None: ...

    def report(self, is_final: bool) -> None:
        """Send what has been counted. Unless it `is_final`, the run goes on: use up nothing."""

    def finished(self) -> None:
        self.report(is_final=True)


_MOMENTS = dict(inspect.getmembers(Sensor, inspect.isfunction))
_OF_EVERY_STEP = (
    "before_backward", "after_backward", "before_zeroing", "before_update", "after_update",
    "weights_updated",
)  # fmt: skip


class Sensors(Sensor):
    """Stands for all the sensors: each of its moments goes to those that override it."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._is_paused = False
        self._methods: dict[str, list[Any]] = {moment: [] for moment in _MOMENTS}
        for moment, methods in self._methods.items():
            setattr(self, moment, partial(self._tell, methods, moment in _OF_EVERY_STEP))
        record.listen(Review, lambda _: self.report(False), first=True)

    def add(self, sensor: Sensor) -> None:
        for moment, default in _MOMENTS.items():
            if moment == "finished" or getattr(type(sensor), moment) is not default:
                self._methods[moment].append(getattr(sensor, moment))

    def pause(self, is_routine: bool) -> None:
        self._is_paused = is_routine

    def _tell(self, methods: list[Any], is_of_every_step: bool, *details: Any) -> None:
        is_broken_step = self._is_paused and is_of_every_step
        for method in methods:
            try:
                if not (is_broken_step and method.__self__.needs_whole_steps):
                    method(*details)
            except Exception as error:
                self._record.failed_inside(method.__self__.name, error)
