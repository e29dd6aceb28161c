"""Sees modules and compiled functions as they are called."""

import functools
import operator
import sys
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from nnvet.adapters.threads import BUILDS, NOTHING, RUNS_MODEL
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.devices import has_drawn_since
from nnvet.adapters.torch.trace.fast_path import DeferredCall, KnownCall
from nnvet.adapters.torch.trace.nesting import as_foreign, encode, tensors_in
from nnvet.adapters.torch.trace.sensor import Sensors
from nnvet.adapters.torch.trace.tape import Conditions, Entry
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.model.graph import Call, Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.source.frames import site_of

# In evaluation these take a fused path with other results, but only if no mode is listening.
FUSED = (nn.TransformerEncoder, nn.TransformerEncoderLayer, nn.MultiheadAttention)
_COST_IN_OPS = 2
_FLAGS = (bool, type(None))


class ModuleCalls:
    def __init__(self, tracer: Tracer, sensors: Sensors) -> None:
        self._tracer = tracer
        self._sensors = sensors
        self._segment = 0
        self._called: set[tuple[int, Site]] = set()  # in this segment
        self._described: set[int] = set()  # likewise
        self._threads, self._local = tracer.threads, tracer.threads.local
        tracer.hook(nn.Module, "__call__", self._call, when=self._is_heard)
        tracer.hook(torch, "compile", self._compile, BUILDS)

    def _is_heard(self) -> bool:
        """True on other threads too, which may claim the watch."""
        tracer = self._tracer
        if is_dynamo_compiling() or (tracer.muted and self._threads.holder is self._local.seat):
            return False
        return not (tracer.thread is None or _compat.dynamo_callback() or _compat.jit_tracing())

    def _compile(self, proceed: Proceed, /, model: Any = None, *args: Any, **options: Any) -> None:
        compiled = self._tracer.quietly(proceed, model, *args, **options)
        if model is None or compiled is model or isinstance(compiled, nn.Module | type):
            return
        call = self._tracer.hooked(operator.call, self._call, when=self._is_heard)

        @functools.wraps(compiled)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():
                return compiled(*args, **kwargs)
            return call(compiled, *args, **kwargs)

        self._tracer.hide_from_dynamo(watched)
        proceed.result = watched

    def _call(self, proceed: Proceed, callee: Any, /, *args: Any, **kwargs: Any) -> None:
        tracer = self._tracer
        if self._threads.holder is not self._local.seat:
            tracer.leave_thread()
            if not self._threads.claims(_sign_of(callee)):
                return
        run = functools.partial(proceed, callee)
        tracer.mute()
        try:
            if tracer.fast_path.on and (known := self._known_for(callee, args, kwargs)):
                tracer.fast_path.run(known, callee, run, args, kwargs)
                return
            site = tracer.site(sys._getframe(1))
            entry = None if tracer.depth else self._begin_outermost(callee, args, kwargs, site)
            call = tracer.recorder.enter(callee, args, kwargs, site) if tracer.detailed else None
            opened = self._can_open(callee, entry)
            deeper = opened and call is not None
            tracer.depth += deeper
            try:
                try:
                    if opened:
                        tracer.unmute()
                    result = run(*args, **kwargs)
                finally:
                    tracer.depth -= deeper
                    tracer.mute()
            except BaseException as error:
                if isinstance(error, Exception):
                    tracer.failed(error, None, entry)
                if call is not None:
                    tracer.recorder.record.leave(call)
                raise
            self._end(callee, call, entry, opened, result)
            if entry is not None and not tracer.detailed:
                self._learn(callee, args, kwargs, entry)
        finally:
            tracer.unmute()

    def _known_for(
        self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> KnownCall | None:
        tracer = self._tracer
        fast_path, frame = tracer.fast_path, sys._getframe(3)
        manner = _manner(callee, args, kwargs)
        known = fast_path.known_at((manner, id(frame.f_code), frame.f_lasti))
        if known is None and not _is_slight(callee):
            known = fast_path.known_for((manner, id(tracer.skimming or site_of(frame))))
        if known:
            self._sensors.model_called(callee, args, kwargs, known.site)
        return known

    def _write(self, note: DeferredCall) -> None:
        entry = self._entry(note.callee, note.args, note.kwargs, note.known.site, note.conditions)
        if note.error is not None:
            self._tracer.failed(note.error, None, entry)
        else:
            self._end(note.callee, None, entry, False, note.result)

    def _learn(
        self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any], entry: Entry
    ) -> None:
        """Only a call that no sensor need see the result of can become a habit."""
        if not isinstance(callee, nn.Module) or not all(map(_is_simple, (*args, *kwargs.values()))):
            return
        is_score = any(not (value.shape or value.tracks_gradient) for value in entry.outputs)
        if not is_score and (callee.training or not entry.conditions.gradients):
            is_random = has_drawn_since(entry.conditions.random)
            known = KnownCall(self._write, entry.site, entry.conditions, is_random, is_once=True)
            manner, site = _manner(callee, args, kwargs), entry.site
            line = (manner, *_line_of(site)) if site.direct else None
            self._tracer.fast_path.learn((manner, id(site)), known, entry, line)

    def _can_open(self, callee: Any, entry: Entry | None) -> bool:
        tracer = self._tracer
        if not isinstance(callee, nn.Module) or _compat.is_compiled(callee):
            tracer.record.not_checked("torch.compile", "ops inside compiled code are not seen")
            return False
        if tracer.over_budget:
            return False
        if not tracer.detailed:
            return entry is None and not tracer.depth
        if isinstance(callee, FUSED) and not callee.training and tracer.splice is None:
            return torch.is_grad_enabled() and all(p.requires_grad for p in callee.parameters())
        return not isinstance(callee, torch.jit.ScriptModule)

    def _begin_outermost(
        self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any], site: Site
    ) -> Entry | None:
        """Decide how closely to watch, and tape the call unless its own ops will be."""
        tracer = self._tracer
        is_module = isinstance(callee, nn.Module)
        if tracer.splice is not None:
            if is_module:
                tracer.components.describe(callee)
            return None
        is_slight = _is_slight(callee)
        if is_slight and not tracer.detailed:
            return None
        gradients = torch.is_grad_enabled()
        if self._local.seat.rank < RUNS_MODEL and tracer.detailed:
            self._threads.claims(_sign_of(callee))
        self._note_call(callee, site, gradients)
        entry = self._entry(callee, args, kwargs, site, Conditions.now(random=True))
        place = (id(type(callee)), is_module and callee.training, gradients, site)
        if not is_slight and tracer.novelty.is_new(place, tuple([v.shape for v in entry.inputs])):
            tracer.show_detail()
        if is_module:
            if tracer.detailed and id(callee) not in self._described:
                self._described.add(id(callee))
                tracer.components.describe(callee)
            self._sensors.model_called(callee, args, kwargs, site)
        tracer.spend(_COST_IN_OPS)
        return entry

    def _entry(
        self,
        callee: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        site: Site,
        conditions: Conditions,
    ) -> Entry:
        tracer = self._tracer
        inputs: list[Value] = []
        tensors: list[Tensor] = []

        def on_tensor(tensor: Tensor) -> Value:
            tensors.append(tensor)
            inputs.append(tracer.values.of(tensor, site))
            return inputs[-1]

        taped_args, taped_kwargs = encode((args, kwargs), on_tensor, _weakly)
        tracer.tape.hold(inputs, tensors)
        return Entry(weakref.ref(callee), taped_args, taped_kwargs, inputs, site, conditions)

    def _note_call(self, callee: Any, site: Site, gradients: bool) -> None:
        """Without a backward pass to end it, a segment ends when a call comes round again."""
        tracer = self._tracer
        key = (id(callee), site)
        if not gradients and self._segment == tracer.segment and key in self._called:
            tracer.begin_segment(detailed=False, same_weights=True)
        tracer.end_long_segment()
        if self._segment != tracer.segment:
            self._segment, self._called, self._described = tracer.segment, set(), set()
        if not gradients:
            self._called.add(key)

    def _end(
        self, callee: Any, call: Call | None, entry: Entry | None, opened: bool, result: Any
    ) -> None:
        tracer = self._tracer
        try:
            tensors = tensors_in(result)
            if not opened and (call or entry):
                self._add_opaque(callee, call, entry, tensors)
        finally:
            if call is not None:
                tracer.recorder.leave(call, result)
        if entry is not None:
            tracer.tape.add(entry, [tracer.values.of(tensor, entry.site) for tensor in tensors])
            self._sensors.model_returned(entry.outputs, tensors)

    def _add_opaque(
        self, callee: Any, call: Call | None, entry: Entry | None, tensors: list[Tensor]
    ) -> None:
        tracer = self._tracer
        if call is not None:
            inputs, site = tuple(call.inputs.values()), call.site
        elif entry is not None:
            inputs, site = tuple(entry.inputs), entry.site
        made = [tensor for tensor in tensors if tracer.values.known(tensor) not in inputs]
        name = getattr(callee, "__qualname__", None) if not isinstance(callee, nn.Module) else None
        op = Op(name or type(callee).__name__, Kind.OPAQUE, inputs, site, call=call)
        tracer.recorder.complete(op, made)


def _sign_of(callee: Any) -> int:
    """What this call says of its thread. A loader's transforms are modules without weights."""
    if not isinstance(callee, nn.Module):
        return BUILDS
    # Keras overrides this method with one that changes the layer.
    trainable = [weight.requires_grad for _, weight in nn.Module.named_parameters(callee)]
    if any(trainable) and torch.is_grad_enabled():
        return RUNS_MODEL
    return BUILDS if trainable else NOTHING


def _is_slight(callee: Any) -> bool:
    """A stock loss or activation costs less to trace than to tape."""
    is_stock = type(callee).__module__.startswith("torch.nn.modules.")
    return is_stock and _compat.has_no_parts(callee)


def _is_simple(thing: Any) -> bool:
    return type(thing) in _FLAGS or (type(thing) is Tensor and not thing.is_nested)


def _line_of(site: Site) -> tuple[int, ...]:
    frame = site.frames[0]
    return (id(frame[0]), frame[1]) if isinstance(frame, tuple) else ()


def _manner(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    """All that a habit of calling a module holds to, but for its place."""
    training = getattr(callee, "training", None)
    key = [id(callee), training, torch.is_grad_enabled(), _compat.any_autocast()]
    for thing in (*args, *kwargs.values()):
        if type(thing) is Tensor and not thing.is_nested:
            key.append(thing.shape)
        else:
            key.append(thing if type(thing) in _FLAGS else ...)
    return tuple(key)


def _weakly(thing: Any) -> Callable[[], Any] | object:
    try:
        return weakref.ref(thing)
    except TypeError:
        return as_foreign(thing)
