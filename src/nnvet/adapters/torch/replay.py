"""Runs taped calls again under full tracing, and leaves no mark on the script's state."""

import copy
import io
import random
import sys
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction

from nnvet.adapters.patches import Function, Patches
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.contents import address_of
from nnvet.adapters.torch.nesting import decode, tensors_in
from nnvet.adapters.torch.recorder import Recorder, TorchOp
from nnvet.adapters.torch.tape import Conditions, Entry, Tape
from nnvet.adapters.torch.tracer import Tracer, exact_copier
from nnvet.adapters.torch.vocabulary import spec_of
from nnvet.model.graph import Foreign, Op, Role, Value
from nnvet.model.record import Record

_COLLECTIVES = ("all", "reduce", "broadcast", "gather", "scatter", "send", "recv", "barrier")


class UnfaithfulError(Exception):
    """Says why a replay cannot stand for what ran."""


class Replay:
    """Builds a new lineage beside the old one. The two share the Values from outside the tape."""

    def __init__(self, tracer: Tracer, tape: Tape) -> None:
        self._outer = tracer
        self._tape = tape
        self._weights: set[int] = set()  # the addresses of memory that must not be written
        self.tensors: dict[Value, Tensor] = {}  # by the Value that was first seen
        self.models: list[nn.Module] = []
        self._undo = ExitStack()
        record = Record()
        record.step = tracer.record.step
        self.recorder = Recorder(record, tracer.values, tracer.components)
        self.recorder.copier = exact_copier()

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Run entries, and any backward pass, within this."""
        tracer = self._outer
        devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
        with self._undo as stack:
            stack.enter_context(tracer.borrowed(self.recorder))
            stack.enter_context(torch.random.fork_rng(devices))
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(io.StringIO()))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.enter_context(torch.autograd.set_detect_anomaly(False))
            stack.enter_context(_without_collectives())
            stack.enter_context(_without_reentry())
            yield

    def run_up_to(self, values: Sequence[Value]) -> None:
        for entry in self._tape.needed_for(values):
            self.run(entry)

    def run(self, entry: Entry) -> Any:
        tracer = self._outer
        args, kwargs = decode((entry.args, entry.kwargs), self._restore)
        callee = entry.callee
        with _under(entry.conditions):
            tracer.splice = (sys._getframe(), entry.site)
            if isinstance(callee, weakref.ref):
                result = self._run_component(self._restore(callee), args, kwargs)
            else:
                result = self._run_function(callee, args, kwargs, entry)
        outputs = tensors_in(result)
        if entry.outputs and len(outputs) != len(entry.outputs):
            raise UnfaithfulError("a call gave other outputs the second time")
        self.tensors.update(zip(entry.outputs, outputs, strict=False))
        for original, tensor in zip(entry.outputs, outputs, strict=False):
            if original.tracks_gradient and not tensor.requires_grad:
                tensor.requires_grad_()  # as the script did, which is no op of the tape
            if original.role is Role.BATCH:
                self.value_for(original).role = Role.BATCH
        return result

    def _run_component(self, callee: Any, args: Any, kwargs: Any) -> Any:
        callee = _compat.unwrapped(callee)
        if isinstance(callee, nn.Module):
            self._protect(callee)
        earlier, self.recorder.before_op = self.recorder.before_op, None

        def refuse_writes(op: Op, tensors: Sequence[Tensor]) -> None:
            writes = isinstance(op, TorchOp) and op.spec.in_place and tensors
            if writes and address_of(tensors[0]) in self._weights:
                raise Refusal("the model writes to its own weights as it runs")
            if earlier is not None:
                earlier(op, tensors)

        self.recorder.before_op = refuse_writes
        self._outer.unmute()
        try:
            return callee(*args, **kwargs)
        except Refusal as refusal:
            raise UnfaithfulError(str(refusal)) from None
        finally:
            self._outer.mute()
            self.recorder.before_op = earlier

    def _run_function(self, function: Any, args: Any, kwargs: Any, entry: Entry) -> Any:
        spec = spec_of(function)
        assert spec is not None
        if (spec.in_place or kwargs.get("inplace")) and args and isinstance(args[0], Tensor):
            args = (self._copy(args[0], self.recorder.values.of(args[0])), *args[1:])
        op, tensors = self.recorder.begin(spec, args, kwargs, entry.site)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            self._outer.refused(error, op, tensors, None)
            raise
        self.recorder.end(op, tensors, result)
        return args[0] if result is None else result

    def _restore(self, thing: Any) -> Any:
        if isinstance(thing, Value):
            if thing not in self.tensors:
                self.tensors[thing] = self._starting_point(thing)
            return self.tensors[thing]
        restored = None if isinstance(thing, Foreign) else thing()
        if restored is None:
            raise UnfaithfulError("the step used an object that is gone")
        return restored

    def _starting_point(self, value: Value) -> Tensor:
        tensor = self._tape.held(value)
        if tensor is None:
            raise UnfaithfulError("the step's inputs were too large to keep")
        if value.role is Role.PARAMETER:
            return tensor
        return self._copy(tensor.detach(), value).requires_grad_(value.tracks_gradient)

    def _copy(self, tensor: Tensor, value: Value) -> Tensor:
        twin = tensor.clone()
        self.recorder.values.bind(twin, value)
        return twin

    def _protect(self, model: nn.Module) -> None:
        """Let the model run on copies of its buffers and attributes, until the replay is over."""
        if any(model is known for known in self.models):
            return
        self.models.append(model)
        self._weights.update(filter(None, map(address_of, model.parameters())))
        for module in model.modules():
            attributes = vars(module)
            self._undo.callback(_reset, attributes, dict(attributes))
            for name, attribute in attributes.items():
                if type(attribute) in (list, dict, set):
                    attributes[name] = copy.copy(attribute)
            for name, buffer in list(module.named_buffers(recurse=False)):
                _compat.set_buffer(
                    module, name, self._copy(buffer, self.recorder.values.of(buffer))
                )

    def differentiate(self, loss: Tensor, parameters: Sequence[Tensor]) -> None:
        """Unlike `backward`, this leaves the script's own gradients as they are."""
        tracer, patches = self._outer, Patches()

        def traced(original: Function, node: Any, /, *gradients: Any) -> Any:
            tracer.unmute()
            try:
                return original(node, *gradients)
            finally:
                tracer.mute()

        # The ops of a `backward` that is written in Python are traced as a forward pass's are.
        patches.wrap(BackwardCFunction, "apply", lambda original: tracer.hooked(original, traced))
        try:
            torch.autograd.grad(loss, parameters, torch.ones_like(loss), allow_unused=True)
        finally:
            patches.undo()

    def value_for(self, original: Value) -> Value:
        """The replay's counterpart of a Value that was seen."""
        tensor = self.tensors.get(original)
        return original if tensor is None else self.recorder.values.of(tensor)


class Refusal(BaseException):
    """Passes through the tracer's shields and the model's own handlers."""


def _reset(attributes: dict[str, Any], saved: dict[str, Any]) -> None:
    attributes.clear()
    attributes.update(saved)


@contextmanager
def _under(conditions: Conditions) -> Iterator[None]:
    on_cpu, on_gpu = conditions.random or (None, None)
    if on_cpu is not None:
        torch.set_rng_state(on_cpu)
    if on_gpu is not None:
        torch.cuda.set_rng_state(on_gpu)
    with ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(conditions.gradients))
        for device in {"cpu", *conditions.autocast}:
            dtype = conditions.autocast.get(device)
            enabled = dtype is not None
            stack.enter_context(torch.autocast(device, dtype, enabled, cache_enabled=False))
        yield


@contextmanager
def _without_reentry() -> Iterator[None]:
    """A reentrant checkpoint refuses `autograd.grad`, so its function is simply called."""
    patches = Patches()

    def apply(cls: type, function: Any, keeps_random: bool, *args: Any) -> Any:
        return function(*args)

    if checkpointing := sys.modules.get("torch.utils.checkpoint"):
        patches.wrap(checkpointing.CheckpointFunction, "apply", lambda _: apply)
    try:
        yield
    finally:
        patches.undo()


@contextmanager
def _without_collectives() -> Iterator[None]:
    """The other ranks are not replaying, so a collective would hang the job."""
    patches = Patches()

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise UnfaithfulError("the step talks to other ranks")

    if torch.distributed.is_available() and torch.distributed.is_initialized():
        group = torch.distributed.ProcessGroup
        for name in dir(group):
            if name.lstrip("_").startswith(_COLLECTIVES):
                patches.wrap(group, name, lambda _: refuse)
    try:
        yield
    finally:
        patches.undo()
