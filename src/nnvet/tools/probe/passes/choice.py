"""Finds the script's forward passes, also inside its compiled steps and its plain functions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from nnvet.adapters.batches import arrays_in, is_array
from nnvet.adapters.calls import Calls, ModelCall
from nnvet.adapters.functions import Functions
from nnvet.analysis.trees import Path, leaves
from nnvet.engine.capture import UnavailableError, UnfaithfulError
from nnvet.engine.subject import as_parts
from nnvet.hooks.patches import Patches
from nnvet.model.changes import SetSetting
from nnvet.model.events import Backward, End
from nnvet.model.kinds import Kind
from nnvet.tools.probe.base import Listener, Watched
from nnvet.tools.probe.batches import Batch, Batches, Stream
from nnvet.tools.probe.passes.forward import (
    NO_DROPOUT,
    Forward,
    is_batch_norm,
    is_random,
    predictions,
)

_MOST_STREAMS = 4  # a GAN has three, and an evaluation
_MOST_PARTS = 3  # models in one pass: an encoder, a decoder and a head
_MOST_FUNCTIONS = 32
_MOST_TURNS = 16  # of a loop within a call


class Passes(Listener):
    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self.batches = watched.listener(Batches)
        self.functions = Functions(watched.calls, self._began, self._ended)
        # Told of the calls of models and of the user's functions, before and after they run.
        self.followers: list[tuple[Callable[[ModelCall], None], Callable[[ModelCall], None]]] = []
        self._open: dict[ModelCall, list[ModelCall]] = {}  # functions, with the models they called
        self._around: dict[object, tuple[ModelCall, list[ModelCall]]] = {}  # likewise, once ended
        self._found: dict[Batch, list[Forward]] = {}
        watched.calls.before.append(self._began)
        watched.calls.pauses.append(self.functions.paused)
        watched.record.listen(Backward, lambda event: self._open.clear())
        watched.record.listen(End, lambda event: self.functions.stop())

    def _began(self, call: ModelCall) -> None:
        if call.sort == "function":
            self._open[call] = []
        else:  # to listen within a model would only slow it
            self.functions.framework = None
        for began, _ in self.followers:
            began(call)

    def heard(self, call: ModelCall) -> None:
        # Keras has a loop of its own, and TensorFlow rewrites functions.
        if {"keras", "tensorflow"}.isdisjoint(call.framework.packages):
            self.functions.framework = call.framework
        for function, models in list(self._open.items()):
            models.append(call)
            if len(models) > 2 * _MOST_PARTS:  # it is a loop
                del self._open[function]
        self._ended(call)

    def _ended(self, call: ModelCall) -> None:
        models = self._open.pop(call, None)
        if models and _predicts(call) and len(self._around) < _MOST_FUNCTIONS:
            self._around[call.function.__code__] = call, models
        for _, ended in self.followers:
            ended(call)

    def forwards(self) -> Iterator[Forward]:
        """Those of training first, and then the script's functions that are built on a model."""
        streams = sorted(self.batches.streams, key=lambda one: (not one.training, -one.count))
        seen: set[object] = set()
        for stream in streams[:_MOST_STREAMS]:
            batch = example(stream)
            if not (batch and batch.call) or _form(batch.call) in seen:
                continue
            # To open a compiled function takes seconds, and most hold the model that was trained.
            if stream.training or batch.call.sort == "model" or not seen:
                seen.update(_form(batch.call) for _ in self.of(batch))
                yield from self.of(batch)
        for call, models in self._around.values():
            batch = next((b for s in streams if s.site == models[0].site for b in s.kept), None)
            yield replace(self._forward(call, batch, models[0].function), is_model=False)

    def of(self, batch: Batch) -> list[Forward]:
        if batch not in self._found and batch.call:
            calls = [*self.opened(batch.call), *batch.later_calls][:_MOST_PARTS]
            self._found[batch] = [self._calmed(call, batch) for call in calls]
        return self._found.get(batch, [])

    def opened(self, call: ModelCall) -> list[ModelCall]:
        """The calls of models that `call` is or holds, or else of functions of the weights."""
        if call.sort == "model" and _predicts(call):
            return [call.batched or call]
        if call.sort == "model":  # it gives only its loss
            call = replace(
                call, sort="function", function=getattr(call.function, "forward", call.function)
            )
        begun: list[ModelCall] = []
        found = call.inside(partial(_listen_inside, call, begun), until=_has_loss)
        # Of functions that call each other, the outermost began first.
        functions = [one for one in begun if one.sort == "function" and one in found]
        weighted = [one for one in functions if any(map(self.batches.is_state, _given(one)))]
        models = [one for one in found if one.sort == "model" and _predicts(one)]
        return [one.batched or one for one in models or [*filter(_predicts, weighted)][:1]]

    def within(self, call: ModelCall) -> list[ModelCall]:
        """The models that a function calls, in order, or else the functions."""
        found = call.inside(partial(_listen_inside, call, []))
        return [one for one in found if one.sort == "model"] or found

    def data_of(self, call: ModelCall) -> list[Path]:
        arguments: dict[Any, Any] = dict([*enumerate(call.args), *call.kwargs.items()])
        holds_weights = call.weights or hasattr(call.function, "parameters")
        data = {k: a for k, a in arguments.items() if holds_weights or not self.batches.is_state(a)}
        # JAX's older keys are pairs of unsigned integers.
        return [path for path, array in arrays_in(data).items() if array.dtype != "uint32"]

    def _forward(self, call: ModelCall, batch: Batch | None, model: Any) -> Forward:
        is_training = "torch" in call.framework.packages and getattr(model, "training", False)
        is_switched = is_training and "keras" not in call.framework.packages
        settings = [NO_DROPOUT, *[SetSetting("other_mode", True)] * is_switched]
        forward = Forward(call.capture(), self.data_of(call), call.site, settings, batch)
        forward.call, forward.is_evaluated = call, bool(self.batches.tests)
        forward.script = self.watched.record.lasting_ops
        if batch:
            forward.history = batch.stream.kept
            forward.labels = batch.labels if call is batch.call else ()
        return forward

    def _calmed(self, call: ModelCall, batch: Batch) -> Forward:
        """Where the mode is an argument, choose that without draws or batch statistics."""
        if "keras" in call.framework.packages:
            call = call.with_arguments(call.args, {**call.kwargs, "training": False})
            return self._forward(call, batch, None)
        forward = self._forward(call, batch, call.function)
        others = [] if "torch" in call.framework.packages else list(_with_one_switched(call))
        with suppress(UnavailableError, UnfaithfulError):
            if not others or _is_calm(forward):
                return forward
        for other in others:
            with suppress(UnavailableError, UnfaithfulError):
                if _is_calm(candidate := self._forward(other, batch, None)):
                    return candidate
        return forward


def example(stream: Stream) -> Batch | None:
    """A full batch, and a late one: weights that start as zeros hide faults."""
    batches = [one for one in (*stream.kept, stream.latest) if one and one.call]
    return max(reversed(batches), key=lambda batch: batch.size, default=None)


def _given(call: ModelCall) -> Sequence[Any]:
    return [*call.args, *call.kwargs.values()]


def _form(call: ModelCall) -> object:
    """Calls of one form run the same code."""
    plain = [one if isinstance(one, bool | None) else "" for one in _given(call)]
    is_module = hasattr(call.function, "parameters")
    return id(call.function) if is_module else call.site, tuple(call.kwargs), tuple(plain)


def _predicts(call: ModelCall) -> bool:
    """Whether it gives something for each sample, rather than a loss or new weights."""
    outputs = predictions(arrays_in(as_parts(call.result))).values()
    if call.sort == "model":
        return bool(outputs or call.batched)
    first = next(iter(leaves(as_parts(call.result), is_array)), ())
    return bool(outputs) and len(first) == 1 and not callable(call.result)


def _has_loss(found: list[ModelCall]) -> bool:
    """Then the backward pass and the update need not run."""
    first = next(iter(arrays_in(as_parts(found[-1].result)).values()), None)
    is_loss = first is not None and not first.ndim and not found[-1].batched
    return found[-1].sort == "differentiated" or (is_loss and any(map(_predicts, found[:-1])))


def _listen_inside(
    outer: ModelCall, begun: list[ModelCall], calls: Calls, patches: Patches
) -> None:
    def began(call: ModelCall) -> None:
        begun.append(call)
        if call.sort == "function" and sum(one.site == call.site for one in begun) < _MOST_TURNS:
            functions.hear_more()

    calls.before.append(began)
    functions = Functions(calls, began, lambda call: calls.returned(call, call.result))
    functions.framework = None if "keras" in outer.framework.packages else outer.framework
    patches.on_undo(functions.listen())


def _with_one_switched(call: ModelCall) -> Iterator[ModelCall]:
    for place, given in enumerate(call.args):
        if isinstance(given, bool):
            yield call.with_arguments(
                (*call.args[:place], not given, *call.args[place + 1 :]), call.kwargs
            )
    for name, given in call.kwargs.items():
        if isinstance(given, bool):
            yield call.with_arguments(call.args, {**call.kwargs, name: not given})


def _is_calm(forward: Forward) -> bool:
    ops = forward.trace.ops.values()
    has_statistics = any(op.kind is Kind.REDUCE and is_batch_norm(op) for op in ops)
    return not (has_statistics or is_random(forward.trace))
