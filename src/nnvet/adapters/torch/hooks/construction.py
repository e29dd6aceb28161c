"""Notes where modules and parameters are made and converted, which no function mode sees."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.variable import Variable, VariableMeta

from nnvet.adapters.threads import BUILDS
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.nodes import has_node
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.adapters.torch.trace.values import describe
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.source.frames import constructor_site, current_site


class Construction:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        tracer.hook(nn.Module, "__init__", self._module, BUILDS)
        tracer.hook(nn.Module, "__setstate__", self._module, BUILDS)  # a copy, or a loaded model
        tracer.hook(nn.Module, _compat.CONVERT_MODULE, self._convert)
        tracer.hook(nn.Parameter, "__new__", self._parameter, BUILDS)
        tracer.hook(torch, "from_numpy", self._from_numpy)
        tracer.hook(VariableMeta, "__call__", self._variable)
        tracer.hook(torch.utils, "swap_tensors", self._swap)

    def _module(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        proceed(module, *args, **kwargs)
        tracer, site = self._tracer, constructor_site(module)
        tracer.components.built(module, site)
        tracer.sensors.module_made(module)
        if tracer.over_budget and tracer.novelty.is_new(site):
            tracer.extend_budget()  # as after a long preparation of the data

    def _parameter(self, proceed: Proceed, cls: type, /, *args: Any, **kwargs: Any) -> None:
        tracer = self._tracer
        parameter = tracer.quietly(proceed, cls, *args, **kwargs)
        tracer.quietly(self._note_parameter, parameter, (*args, kwargs.get("data"))[0])

    def _note_parameter(self, parameter: Tensor, data: Any) -> None:
        values, site = self._tracer.values, current_site()
        inputs = (values.of(data, site),) if isinstance(data, Tensor) else ()
        # Kept by its Value alone, so that the link to its size and dtype never ages out.
        op = Op("parameter", Kind.PARAMETER, inputs, site)
        op.outputs = (values.new(parameter, op, site),)
        op.outputs[0].role = Role.PARAMETER
        if isinstance(data, Tensor) and self._tracer.depth and has_node(data):
            self._tracer.record.add(op)  # a layer's result, which is hereby cut from its graph
        self._tracer.sensors.parameter_made(op.outputs[0])

    def _convert(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        tracer = self._tracer
        if tracer.muted:
            return
        tracer.mute()
        try:
            before = {name: tracer.values.of(t) for name, t in _state_of(module).items()}
            proceed(module, *args, **kwargs)
            self._note_conversions(module, before)
        finally:
            tracer.unmute()

    def _note_conversions(self, module: nn.Module, before: dict[str, Value]) -> None:
        site = current_site()
        for name, tensor in _state_of(module).items():
            old = before.get(name)
            if old is not None and describe(tensor)[1:] != (old.dtype, old.device):
                # Only the latest conversion is kept: offloading converts at every step.
                first = old.op.inputs[0] if old.op and old.op.name == "convert" else old
                op = Op("convert", Kind.CAST, (first,), site)
                value = self._tracer.values.new(tensor, op, old.site)
                value.role, value.name, value.owner = old.role, old.name, old.owner
                op.outputs = (value,)

    def _from_numpy(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        self._as_op(proceed, proceed.original, args, kwargs)

    def _variable(self, proceed: Proceed, cls: type, /, *args: Any, **kwargs: Any) -> None:
        if cls is Variable:
            self._as_op(proceed, _detach, args, kwargs)

    def _as_op(self, proceed: Proceed, function: Function, args: Any, kwargs: Any) -> None:
        tracer = self._tracer
        if not (tracer.muted or tracer.over_budget or tracer.mode is None):
            proceed.original = tracer.mode.call
            tracer.quietly(proceed, function, *args, **kwargs)

    def _swap(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        """PyTorch refuses to swap tensors that have weak references."""
        tracer = self._tracer
        for tensor in (*args, *kwargs.values()):
            tracer.values.forget(tensor)
        tracer.begin_segment(tracer.detailed)
        tracer.quietly(proceed, *args, **kwargs)


def _detach(*args: Any, **kwargs: Any) -> Any:
    """`Variable(x)`, under the name of what it does."""
    return type.__call__(Variable, *args, **kwargs)


def _state_of(module: nn.Module) -> dict[str, Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}
