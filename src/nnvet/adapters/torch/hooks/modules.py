"""Sees modules and compiled functions as they are called."""

import functools
import operator
import weakref
from collections.abc import Callable, Hashable
from sys import _getframe
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn
from torch.compiler import is_dynamo_compiling

from nnvet.adapters.threads import BUILDS, NOTHING, RUNS_MODEL
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.devices import has_drawn_since, random_state
from nnvet.adapters.torch.trace.fast_path import MOST_NOTES, VISITS, DeferredCall, KnownCall
from nnvet.adapters.torch.trace.nesting import as_foreign, encode, tensors_in
from nnvet.adapters.torch.trace.pacing import (
    FAST,
    MODELS,
    OFF,
    OUTLINE,
    RESUMES_AT,
    size_of,
    work_of_call,
)
from nnvet.adapters.torch.trace.sensor import Sensors
from nnvet.adapters.torch.trace.tape import Conditions, Entry
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.model.graph import Call, Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.source.frames import site_of

# In evaluation these take a fused path with other results, but only if no mode is listening.
FUSED = (nn.TransformerEncoder, nn.TransformerEncoderLayer, nn.MultiheadAttention)
_COST_IN_OPS = 4  # of a call that is taped whole
# While the budget is spent, a repeated call of less work than this is only noted. A note keeps the
# model and its tensors alive; and to tape a larger call adds little to its time.
_MOST_NOTED_WORK = 500
_SIZE_OF_FUNCTION = (100, 1_000_000)  # one that was worth compiling is taken for a small model
_FLAGS = (bool, type(None))


class ModuleCalls:
    def __init__(self, tracer: Tracer, sensors: Sensors) -> None:
        self._tracer = tracer
        self._sensors = sensors
        self._segment = 0
        self._called: set[tuple[int, Site]] = set()  # in this segment
        self._described: set[int] = set()  # likewise
        self._repeats: dict[Hashable, tuple[KnownCall, None]] = {}  # likewise, as notes
        self._sizes: IdentityMap[nn.Module, tuple[int, int]] = IdentityMap()
        self._threads, self._local = tracer.threads, tracer.threads.local
        tracer.hook(nn.Module, "__call__", self._call, when=self._hears, noted=self._noted)
        tracer.hook(torch, "compile", self._compile, BUILDS)

    def _hears(self, call: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """Whether to record the call now, or a note. Other threads may claim the watch."""
        if is_dynamo_compiling():
            return False
        tracer = self._tracer
        is_own = self._threads.holder is self._local.seat
        if (tracer.muted and is_own) or _compat.dynamo_callback():
            return False
        level = tracer.level
        known: KnownCall | None
        if level is MODELS and is_own:
            callee = call[0]
            repeat = self._repeats.get((id(callee), _getframe(2).f_lasti))
            if repeat is None or self._segment != tracer.segment:
                return not _is_slight(callee) and not _compat.jit_tracing()
            known = repeat[0]
            tracer.budget.left += known.work
            if (
                tracer.budget.left < RESUMES_AT
                and callee.training is known.is_training
                and is_grad_enabled() is known.conditions.gradients
                and not (known.is_random and tracer.values.has_device and tracer.stands_by())
            ):
                note = (known, random_state()) if known.is_random else repeat
                tracer.muted = True  # the mode is off the stack already
                return note
        is_off = level is OFF or _compat.jit_tracing()
        if is_off or (tracer.values.has_device and tracer.stands_by()):
            return False
        if level is not FAST or not is_own:
            return True
        tracer.mute()  # to read a shape is an op too
        frame, manner = _getframe(2), _manner(call, kwargs)
        known = tracer.fast_path.by_line.get((manner, id(frame.f_code), frame.f_lasti))
        if known is None and not _is_slight(call[0]):
            known = tracer.fast_path.known((manner, id(tracer.skimming or site_of(frame))))
        if known is None or known.visits < VISITS or known.noted_in == tracer.segment:
            return True
        known.noted_in, tracer.fast_path.spent = tracer.segment, []
        tracer.budget.left += known.work
        given = call[1] if len(call) > 1 else next(iter(kwargs.values()), None)
        if type(given) is Tensor and known.conditions.gradients:
            tracer.fast_path.batch = weakref.ref(given)
        return known, random_state() if known.is_random else None

    def _noted(
        self, note: Any, call: tuple[Any, ...], kwargs: Any, result: Any, error: Any
    ) -> None:
        tracer = self._tracer
        if tracer.level is MODELS and error is None:
            tracer.fast_path.latest.append((note, call, kwargs, result, None))
            tracer.muted = False
            return
        notes = tracer.fast_path.notes
        notes.append((note, call, kwargs, result, error))
        if error is not None or tracer.level is not FAST or len(notes) >= MOST_NOTES:
            tracer.catch_up()
        tracer.unmute()

    def _compile(self, proceed: Proceed, /, model: Any = None, *args: Any, **options: Any) -> None:
        compiled = self._tracer.quietly(proceed, model, *args, **options)
        if model is None or compiled is model or isinstance(compiled, nn.Module | type):
            return
        call = self._tracer.hooked(operator.call, self._call, when=self._hears, noted=self._noted)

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
            if tracer.stands_by():
                return
            if tracer.level is MODELS or (tracer.level is FAST and not _is_slight(callee)):
                tracer.catch_up()
            site = tracer.site(_getframe(1))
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
            tensors = self._end(callee, call, entry, opened, result)
            if entry is not None:
                self._sensors.model_returned(entry.outputs, tensors)
                self._learn((callee, *args), kwargs, entry)
        finally:
            tracer.unmute()

    def _write(self, note: DeferredCall) -> None:
        callee, args = note.call[0], note.call[1:]
        entry = self._entry(callee, args, note.kwargs, note.known.site, note.conditions)
        if note.error is None:
            self._end(callee, None, entry, False, note.result)
        elif isinstance(note.error, Exception):
            self._tracer.failed(note.error, None, entry)

    def _learn(self, call: tuple[Any, ...], kwargs: dict[str, Any], entry: Entry) -> None:
        """Count the call's work. It can become known only if no sensor need see its result."""
        tracer, callee, site = self._tracer, call[0], entry.site
        size = self._size_of(callee)
        work = work_on_cpu = work_of_call(size, entry.inputs, entry.outputs, is_cpu=True)
        if any(value.device != "cpu" for value in entry.outputs):
            work = work_of_call(size, entry.inputs, entry.outputs, is_cpu=False)
        tracer.pay(0 if tracer.level is MODELS else _COST_IN_OPS, work)
        if tracer.detailed or not isinstance(callee, nn.Module):
            return
        is_score = any(not (value.shape or value.tracks_gradient) for value in entry.outputs)
        if is_score or (entry.conditions.gradients and not callee.training):
            return
        is_random = has_drawn_since(entry.conditions.random)
        known = KnownCall(self._write, site, entry.conditions, is_random, work=work)
        if tracer.level is MODELS and work_on_cpu <= _MOST_NOTED_WORK:
            known.is_training = callee.training
            self._repeats[id(callee), _getframe(3).f_lasti] = (known, None)
        elif tracer.level is OUTLINE and all(map(_is_simple, (*call[1:], *kwargs.values()))):
            manner = _manner(call, kwargs)
            line = (manner, *_line_of(site)) if site.direct else None
            tracer.fast_path.learn((manner, id(site)), known, entry, line)

    def _size_of(self, callee: Any) -> tuple[int, int]:
        model = _compat.unwrapped(callee)
        if not isinstance(model, nn.Module):
            return _SIZE_OF_FUNCTION
        if model not in self._sizes:
            self._sizes[model] = size_of(model)
        return self._sizes[model]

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
            return is_grad_enabled() and all(p.requires_grad for p in callee.parameters())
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
        gradients = is_grad_enabled()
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
            self._sensors.model_called(callee, (*args, *kwargs.values(), None)[0], site)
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
        taped = (weakref.ref(callee), taped_args, taped_kwargs)
        return Entry(*taped, inputs, site, conditions, tracer.tape.listen())

    def _note_call(self, callee: Any, site: Site, gradients: bool) -> None:
        """Without a backward pass to end it, a segment ends when a call comes round again."""
        tracer = self._tracer
        key = (id(callee), site)
        is_round = not gradients and self._segment == tracer.segment and key in self._called
        if is_round:
            tracer.begin_segment(detailed=False, same_weights=True)
        tracer.end_long_segment()
        if self._segment != tracer.segment:
            self._segment, self._called, self._described = tracer.segment, set(), set()
            # Two lines of a library have one site, and would put each other out at every turn.
            if not (is_round and tracer.level is MODELS):
                self._repeats.clear()
        if not gradients:
            self._called.add(key)

    def _end(
        self, callee: Any, call: Call | None, entry: Entry | None, opened: bool, result: Any
    ) -> list[Tensor]:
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
        return tensors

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
    if any(trainable) and is_grad_enabled():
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


def _manner(call: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    """All that must stay the same for a call of a module to be known, but for its place."""
    callee = call[0]
    key = [id(callee), getattr(callee, "training", None), is_grad_enabled(), _compat.any_autocast()]
    for thing in (*call[1:], *kwargs.values()) if kwargs else call[1:]:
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
