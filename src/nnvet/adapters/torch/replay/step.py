"""Runs taped calls again under full tracing, and leaves no mark on the script's state."""

import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.replay.helpers import work_alone
from nnvet.adapters.torch.replay.isolation import Protection
from nnvet.adapters.torch.replay.other_ranks import OtherRanks
from nnvet.adapters.torch.trace.contents import is_finite
from nnvet.adapters.torch.trace.devices import set_random_state
from nnvet.adapters.torch.trace.nesting import decode, tensors_in
from nnvet.adapters.torch.trace.recorder import Recorder, TorchOp
from nnvet.adapters.torch.trace.tape import Conditions, Entry, Tape
from nnvet.adapters.torch.trace.tracer import Tracer, exact_copier
from nnvet.adapters.torch.trace.vocabulary import Spec, spec_of
from nnvet.engine.capture import Outcome, UnfaithfulError
from nnvet.engine.rerun import Rerun, must_end
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Foreign, Role, Value
from nnvet.model.location import Site
from nnvet.model.record import Record

MOST_OPS = 400_000  # a NaN is followed back through so many, at about 2 kB each


class _CheckingRecorder(Recorder):
    def __init__(self, tracer: Tracer, protection: Protection) -> None:
        super().__init__(Record(most_ops=MOST_OPS), tracer.values, tracer.components)
        self.record.step, self.copier = tracer.record.step, exact_copier()
        self._protection = protection

    def begin(
        self, spec: Spec, args: tuple[Any, ...], kwargs: Mapping[str, Any], site: Site
    ) -> tuple[TorchOp, list[Tensor]]:
        op, tensors = super().begin(spec, args, kwargs, site)
        self._protection.check(op, tensors)
        return op, tensors


class Replay:
    """Builds a new lineage beside the old one. The two share the Values from outside the tape."""

    def __init__(self, tracer: Tracer, tape: Tape) -> None:
        self._outer = tracer
        self._tape = tape
        self.tensors: dict[Value, Tensor] = {}  # by the Value that was first seen
        self.protection = Protection(tracer.values)
        self.protection.may_talk, self.others = tracer.hears_collectives, OtherRanks(tracer)
        self.recorder: Recorder = _CheckingRecorder(tracer, self.protection)

    def capture(
        self, play: Callable[[], Any], check: Callable[[Outcome], None] = must_end
    ) -> Rerun:
        """`play` runs entries, and any backward pass."""
        return Rerun(play, self._isolated, check)

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        with self._outer.borrowed(self.recorder), self.protection.on() as effects:
            work_alone(effects, self._outer, self.protection)
            patches, hook = Patches(), partial(self._outer.hooked, around=self._apply)
            self.protection.on_exit(patches.undo)
            patches.wrap(torch.autograd.Function, "apply", hook)
            with self.others.played(effects):
                yield

    def _apply(self, proceed: Proceed, function: type, /, *args: Any, **kwargs: Any) -> None:
        """What moves a tensor between ranks, devices or wrappers does so with no op to hear."""
        results = tensors_in(proceed(function, *args, **kwargs))
        if not function.__module__.startswith("torch.distributed."):
            results = [one for one in results if not self._outer.values.known(one)]
        if results:
            self._outer.link(function.__name__, tensors_in(args), results)

    def run_up_to(self, values: Sequence[Value]) -> None:
        for entry in self._tape.runnable_for(values):
            self.run(entry)

    def run_through(self, entry: Entry) -> Any:
        self.run_up_to(entry.inputs)
        return self.run(entry)

    def run(self, entry: Entry) -> Any:
        tracer = self._outer
        args, kwargs = decode((entry.args, entry.kwargs), self._restore)
        callee = entry.callee
        self.others.expect(entry.answers)
        with under(entry.conditions):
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
            if (answer := self._tape.overwritten.get(original)) and is_finite(tensor):
                self.others.receive([tensor], answer.tensors(), [tensor])
            if original.role is Role.BATCH:
                self.value_for(original).role = Role.BATCH
        return result

    def _run_component(self, callee: Any, args: Any, kwargs: Any) -> Any:
        callee = _compat.unwrapped(callee)
        self.protection.protect(callee, *args, *kwargs.values())
        return self._outer.aloud(callee, *args, **kwargs)

    def _run_function(self, function: Any, args: Any, kwargs: Any, entry: Entry) -> Any:
        spec = spec_of(function)
        assert spec is not None
        if (spec.in_place or kwargs.get("inplace")) and args and isinstance(args[0], Tensor):
            args = (self.protection.copy(args[0], self.recorder.values.of(args[0])), *args[1:])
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
            self.protection.protect(tensor)
            return tensor
        return self.protection.copy(tensor.detach(), value).requires_grad_(value.tracks_gradient)

    def differentiate(self, loss: Tensor, parameters: Sequence[Tensor]) -> None:
        """Unlike `backward`, this leaves the script's own gradients as they are."""
        tracer, patches = self._outer, Patches()
        # The ops of a `backward` that is written in Python are traced as a forward pass's are.
        patches.wrap(BackwardCFunction, "apply", partial(tracer.hooked, around=tracer.aloud))
        self.others.expect(self._tape.answers_in_backward)
        try:
            torch.autograd.grad(loss, parameters, torch.ones_like(loss), allow_unused=True)
        finally:
            patches.undo()

    def value_for(self, original: Value) -> Value:
        """The replay's counterpart of a Value that was seen."""
        tensor = self.tensors.get(original)
        return original if tensor is None else self.recorder.values.of(tensor)


@contextmanager
def under(conditions: Conditions) -> Iterator[None]:
    if conditions.random:
        set_random_state(conditions.random)
    with ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(conditions.gradients))
        for device in {"cpu", *conditions.autocast}:
            dtype = conditions.autocast.get(device)
            enabled = dtype is not None
            stack.enter_context(torch.autocast(device, dtype, enabled, cache_enabled=False))
        yield
