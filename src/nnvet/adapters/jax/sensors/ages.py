"""Tells how old the weights are that a script reads outside its training step.

An update makes new arrays and leaves the old ones usable, while the record keeps one Value for a
weight throughout. So the age is that of the array.
"""

from collections.abc import Iterable
from typing import Any

import jax

from nnvet.adapters.jax.trace.programs import Program
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.tape import Run
from nnvet.hooks.identity import IdentityMap
from nnvet.model.graph import Op, Role, Value
from nnvet.model.location import Site
from nnvet.model.training_events import WeightsRead


class Ages:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._seen: IdentityMap[Any, int] = IdentityMap()  # the step in which each array first was
        self._told: tuple[object, ...] = ()
        recorder.after_op.append(self._ran)

    def differentiated(self, loss: Any, weights: list[Any], *_: Any) -> None:
        if not self._recorder.step:
            self._note(weights)

    def called(self, run: Run, program: Program) -> None:
        is_step = program.trains or bool(program.weights)
        if is_step and program.calls > 1:
            return
        inputs, known = run.inputs or (), self._recorder.values.known
        if is_step:
            self._note(inputs)
            return
        if run.inputs is None or self._told == (program, self._recorder.step):
            return
        captured = (*run.params["jaxpr"].consts, *inputs[: program.constants])
        arguments = program.scope.inputs.items()
        fixed = _weights((known(array), array) for array in captured)
        given = _weights((value, inputs[place + program.constants]) for place, value in arguments)
        if fixed or given:
            self._tell([*fixed, *given], run.site, is_captured=not given)
        self._told = (program, self._recorder.step)

    def _ran(self, op: Op) -> None:
        read, self._recorder.weights_read = self._recorder.weights_read, []
        # An update hands its weight's Value on, and so has no output of its own.
        if read and op.outputs and not self._recorder.values.scopes:
            told = (self._note(array for _, array in read), self._recorder.step)
            if told != self._told:
                self._told = told
                self._tell(read, op.site, is_captured=False)

    def _note(self, arrays: Iterable[Any]) -> int:
        """The step of the newest."""
        concrete = (array for array in arrays if isinstance(array, jax.Array))
        step = self._recorder.step
        return max((self._seen.setdefault(array, step) for array in concrete), default=step)

    def _tell(self, read: list[tuple[Value, Any]], site: Site, is_captured: bool) -> None:
        weights, arrays = zip(*read, strict=True)
        event = WeightsRead(weights, self._note(arrays), self._recorder.step, site, is_captured)
        event.sees_all = self._recorder.sees_eager
        self._recorder.record.emit(event)


def _weights(pairs: Iterable[tuple[Value | None, Any]]) -> list[tuple[Value, Any]]:
    return [(value, array) for value, array in pairs if value and value.role is Role.PARAMETER]
