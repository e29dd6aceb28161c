"""Sees PyTorch's functions as they are called."""

import math
import operator
import sys
from types import FrameType
from typing import Any

from torch import Tensor, is_grad_enabled
from torch.autograd.profiler import record_function
from torch.compiler import is_dynamo_compiling
from torch.nn import Parameter, functional
from torch.overrides import TorchFunctionMode

from nnvet.adapters.threads import COMPUTES
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.devices import random_state
from nnvet.adapters.torch.trace.fast_path import MOST_NOTES, VISITS, DeferredCall, KnownCall
from nnvet.adapters.torch.trace.pacing import FAST, MODELS, OFF, OUTLINE, work_of_op
from nnvet.adapters.torch.trace.recorder import TorchOp
from nnvet.adapters.torch.trace.tape import Conditions, Entry
from nnvet.adapters.torch.trace.tracer import TRACING, Tracer
from nnvet.adapters.torch.trace.vocabulary import GRADIENT_READ, GRADIENT_SET, Spec, spec_of
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function
from nnvet.model.graph import Role
from nnvet.model.kinds import Kind
from nnvet.source.frames import site_of

_UNTAPED = frozenset([Kind.CREATE, Kind.LIKE, Kind.IMPORT, Kind.EXPORT])
_MAYBE_RANDOM = frozenset([Kind.OTHER, Kind.DROPOUT, Kind.ATTENTION, Kind.RECURRENT])
_SCORING = frozenset([Kind.LOSS, Kind.REDUCE])
_STORING = frozenset([Kind.ASSIGN, Kind.SCATTER])
_FINITENESS_TESTS = frozenset(["isnan", "isinf", "isfinite"])
_DETOUR = "handle_torch_function"  # PyTorch's, and the shorter one here
_PLAIN = frozenset([Tensor, Parameter, type(None)])
_PAST_TENSOR = ("__len__", "backward")
_PAST_PROFILER = ("__enter__", "__exit__")


class FunctionCalls(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._specs: dict[Any, Spec | None] = {}
        self._threads, self._local = tracer.threads, tracer.threads.local
        # Makes the call `func(*args, **kwargs)`, and records it.
        self.call = tracer.hooks.around(TRACING, self._call, self._hears, self._noted)(
            operator.call
        )
        tracer.hide_from_dynamo(FunctionCalls.__torch_function__)
        with tracer.record.shield(TRACING):
            # These are no ops, come in every step, and reach a mode by a slow way.
            for owner, names in ((Tensor, _PAST_TENSOR), (record_function, _PAST_PROFILER)):
                for name in names:
                    tracer.patches.wrap(owner, name, self._bypass)
            tracer.patches.wrap(functional, _DETOUR, self._shorten)

    # These two watch nothing and call nothing of nnvet's that could fail, so they are no hooks.

    def _bypass(self, original: Function) -> Function:
        """Run a method with the mode off the stack, as `__torch_function__` would."""
        count, at, callback = _compat.mode_count, _compat.mode_at, _compat.dynamo_callback
        pop, push = _compat.pop_top_mode, _compat.push_mode

        def bypass(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or callback() or not (modes := count()):
                return original(*args, **kwargs)
            if at(modes - 1) is not self or self._threads.holder is not self._local.seat:
                return original(*args, **kwargs)
            pop()
            try:
                return original(*args, **kwargs)
            finally:
                push(self)

        self._tracer.hide_from_dynamo(bypass)
        return bypass

    def _shorten(self, detour: Function) -> Function:
        """`torch.nn.functional` reaches a mode by a long way in Python, which subclasses need."""
        count, at, callback = _compat.mode_count, _compat.mode_at, _compat.dynamo_callback
        pop, push = _compat.pop_top_mode, _compat.push_mode

        def handle_torch_function(func: Any, tensors: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or callback() or not (modes := count()):
                return detour(func, tensors, *args, **kwargs)
            if at(modes - 1) is not self or not _PLAIN.issuperset(map(type, tensors)):
                return detour(func, tensors, *args, **kwargs)
            pop()
            try:
                return self.__torch_function__(func, (), args, kwargs)
            finally:
                push(self)

        self._tracer.hide_from_dynamo(handle_torch_function)
        return handle_torch_function

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if is_dynamo_compiling() or self._tracer.muted or _compat.dynamo_callback():
            return func(*args, **kwargs)
        if types and types[-1] is not Tensor and types[-1].__module__.startswith("keras."):
            return NotImplemented  # a Keras variable repeats the call with the tensor in it
        return self.call(func, *args, **kwargs)

    def _hears(self, call: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """Whether to record the op now; or a note, if it is known and this step is fast."""
        tracer, func = self._tracer, call[0]
        try:
            spec = self._specs[func]
        except KeyError:
            spec = self._specs[func] = spec_of(func)
        if spec is None:
            return False
        if tracer.level is not FAST or self._threads.holder is not self._local.seat:
            return tracer.level is not OFF
        if spec is GRADIENT_READ or spec is GRADIENT_SET:
            return False
        frame = sys._getframe(3)
        if frame.f_code.co_name == _DETOUR:
            frame = _past_detour(frame)
        line = (func, is_grad_enabled(), _compat.any_autocast(), id(frame.f_code), frame.f_lasti)
        known = tracer.fast_path.by_line.get(line)
        if known is None and not _compat.jit_tracing():
            known = tracer.fast_path.known((*line[:3], id(site_of(frame))))
        if known is None or known.visits < VISITS:
            return True
        if (known.is_random or known.score) and tracer.values.has_device and tracer.stands_by():
            return False
        note = known, random_state() if known.is_random else None
        tracer.muted = True  # `autograd.grad` may run modules again
        return note

    def _noted(
        self, note: Any, call: tuple[Any, ...], kwargs: Any, result: Any, error: Any
    ) -> None:
        tracer = self._tracer
        tracer.muted = False
        if len(call) > 1 and type(call[1]) is list:  # the script may go on appending to it
            call = (call[0], call[1].copy(), *call[2:])
        notes = tracer.fast_path.notes
        notes.append((note, call, kwargs, result, error))
        is_over = error is not None or tracer.level is not FAST or len(notes) >= MOST_NOTES
        if is_over or (note[0].score and note[0].is_news(call, result)):
            tracer.muted = True  # the mode is off the stack, and PyTorch will put it back
            tracer.catch_up()
            tracer.muted = False

    def _call(self, proceed: Proceed, func: Any, /, *args: Any, **kwargs: Any) -> None:
        tracer, spec, frame = self._tracer, self._specs[func], _past_detour(sys._getframe(3))
        assert spec is not None
        if tracer.level is MODELS:
            tracer.leave_at_next_line(frame)
            return
        if not (self._threads.holder is self._local.seat or self._threads.claims(COMPUTES)):
            return
        if _compat.jit_tracing() or tracer.stands_by():
            return
        if spec is GRADIENT_READ or spec is GRADIENT_SET:
            tracer.sensors.gradient_touched(spec.in_place)
            return
        proceed.original = func
        tracer.muted = True  # `autograd.grad` may run modules again
        try:
            if tracer.level is FAST:
                tracer.catch_up()
            site = site_of(frame) if tracer.splice is None else tracer.site(frame)
            op, tensors = tracer.recorder.begin(spec, args, kwargs, site)
            entry = None if tracer.depth else self._tape_op(func, op, tensors)
            try:
                result = proceed(*args, **kwargs)
            except Exception as error:
                tracer.refused(error, op, tensors, entry)
                raise
            self._end(op, tensors, entry, result)
            if tracer.level is OUTLINE and not tracer.depth and (known := self._as_known(op)):
                manner = (func, is_grad_enabled(), _compat.any_autocast())
                line = (*manner, id(frame.f_code), frame.f_lasti) if site.direct else None
                tracer.fast_path.learn((*manner, id(site)), known, op, line)
            tracer.pay(1, work_of_op(op))
        finally:
            tracer.muted = False

    def _as_known(self, op: TorchOp) -> KnownCall | None:
        """None if a sensor has to see the op as it runs."""
        is_write = op.spec.in_place and any(value.shape for value in op.inputs)
        if _derives_for_weights(op) or (is_write and not self._can_defer_write(op)):
            return None
        known = KnownCall(self._write, op.site, Conditions.now(), op.kind in _MAYBE_RANDOM)
        made = op.outputs[0] if op.kind in _SCORING and len(op.outputs) == 1 else None
        is_test = op.name in _FINITENESS_TESTS and op.inputs[0].tracks_gradient
        if made and made.is_float and not (made.shape or made.tracks_gradient):
            if made.device != "cpu" and op.kind is Kind.LOSS:
                return None
            known.score = "result" if made.device == "cpu" else None
        elif isinstance(op.result, float):
            known.score = "result"
        elif (is_test or op.kind is Kind.EXPORT) and op.inputs[0].is_float:
            known.score = "input" if math.prod(op.inputs[0].shape) == 1 else None
        return None if op.name == "print" and not known.score else known

    def _can_defer_write(self, op: TorchOp) -> bool:
        """A note is read after the write, and is gone when the next loss shows what that did."""
        before, fast_path = op.inputs[0], self._tracer.fast_path
        after, maker = (*op.outputs, before)[0], before.op
        is_same = (after.shape, after.tracks_gradient) == (before.shape, before.tracks_gradient)
        is_fresh = maker and maker.step >= fast_path.began and maker.kind is not Kind.INDEX
        is_for_later = op.kind in _STORING and not (is_fresh or before.role is Role.PARAMETER)
        return is_same and not (fast_path.is_update_due or is_for_later)

    def _write(self, note: DeferredCall) -> None:
        tracer = self._tracer
        func, args = note.call[0], note.call[1:]
        spec = self._specs[func]
        assert spec is not None
        op, tensors = tracer.recorder.begin(spec, args, note.kwargs, note.known.site)
        if entry := self._tape_op(func, op, tensors):
            entry.conditions = note.conditions
        is_export = note.error is None and op.kind is Kind.EXPORT
        if is_export and not note.known.is_news(note.call, note.result):
            tracer.recorder.end(op, tensors, note.result)  # a sensor would judge half a tape
        elif note.error is None:
            self._end(op, tensors, entry, note.result)
        elif isinstance(note.error, Exception):
            tracer.refused(note.error, op, tensors, entry)

    def _tape_op(self, func: Any, op: TorchOp, tensors: list[Tensor]) -> Entry | None:
        tracer = self._tracer
        if op.kind in _UNTAPED or op.has_foreign or tracer.splice:
            return None
        tracer.end_long_segment()
        # A write to a tensor from outside the tape destroys what a replay would start from.
        if op.spec.in_place and not (op.inputs and op.inputs[0] in tracer.tape.makers):
            return None
        tracer.tape.hold(op.inputs, tensors)
        args = op.operands[::-1] if op.spec.reflected else op.operands
        conditions = Conditions.now(random=op.kind in _MAYBE_RANDOM)
        return Entry(func, args, op.keywords, op.inputs, op.site, conditions, tracer.tape.listen())

    def _end(self, op: TorchOp, tensors: list[Tensor], entry: Entry | None, result: Any) -> None:
        tracer = self._tracer
        outputs = tracer.recorder.end(op, tensors, result)
        if tracer.splice:
            return
        if op.spec.in_place and tensors and not tracer.depth:
            tracer.sensors.written(op, tensors[0])
        if not outputs:
            if op.kind is Kind.EXPORT and tensors:
                tracer.sensors.exported(op, tensors[0])
            return
        if entry is not None:
            tracer.tape.add(entry, op.outputs)
        if op.kind in _SCORING and not op.outputs[0].shape and op.outputs[0].is_float:
            tracer.sensors.scalar_made(op, tensors, outputs[0])
        elif op.name in _FINITENESS_TESTS and not tracer.depth:
            tracer.sensors.tested(op, tensors[0])
        elif _derives_for_weights(op) and not tracer.depth:
            tracer.sensors.derived(op, tensors, outputs)


def _past_detour(frame: Any) -> FrameType:
    while frame.f_code.co_name == _DETOUR:
        frame = frame.f_back
        if frame.f_code.co_name != _DETOUR:
            frame = frame.f_back  # past the function itself, which is written in Python
    caller: FrameType = frame
    return caller


def _derives_for_weights(op: TorchOp) -> bool:
    """With `create_graph`, the gradients go on into a loss, and are tested there."""
    if op.name != "grad" or any(value.tracks_gradient for value in op.outputs):
        return False
    return any(value.role is Role.PARAMETER for value in op.inputs)
