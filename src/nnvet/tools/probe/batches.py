"""The script's training and evaluation batches, as NumPy arrays.

    self._batches = watched.listener(Batches)  # in a probe's `__init__`
    for batch in self._batches.training:  # as it concludes
        batch.inputs, batch.target, batch.loss, batch.outputs, batch.call

The first batches from each place are kept. `follow` tells of all, for a probe that sums them up.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnvet.adapters.batches import Fed, Loss, Tap, arrays_in, is_array
from nnvet.adapters.calls import ModelCall
from nnvet.analysis.lineage import ops_behind
from nnvet.analysis.training.comparisons import Comparison, Pass
from nnvet.analysis.trees import Array, Arrays, Path, leaves
from nnvet.engine.subject import as_parts
from nnvet.model.events import Backward, Measured
from nnvet.model.graph import Op, Role, Shape, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.tools.probe.base import Listener, Watched

MOST_STREAMS = 64
MOST_BATCHES = 256  # of one stream: a small data set whole, or a fair sample of a large one
MOST_BYTES = 64 << 20  # likewise
MOST_CALLS = 16  # likewise; a compiled step's call holds all the weights of its time
_MOST_LOSSES = 8  # of one batch
_MOST_SCORES = 24  # between two calls; a penalty summed over every weight makes hundreds
_DEPTH_OF_WEIGHTS = 3  # an argument, a layer, a name


@dataclass(eq=False)
class Batch:
    """What a model was given in one turn, and what its output was then held against."""

    stream: "Stream"
    step: int
    inputs: Arrays  # by path in the call, as `SetInput` takes it: no weights, and no targets
    outputs: Arrays  # of the last model that it went through; none for a compiled training step
    call: ModelCall | None  # of the first model; only the earliest batches and the latest have it
    losses: list[Loss] = field(default_factory=list)  # and metrics, in the order in which they ran
    labels: Arrays = field(default_factory=dict)  # arguments of the call that are the targets
    later_calls: list[ModelCall] = field(default_factory=list)  # of models that came next

    @property
    def loss(self) -> Loss | None:
        return self.losses[0] if self.losses else None

    @property
    def target(self) -> Array | None:
        return self.losses[0].target if self.losses else None

    @property
    def main(self) -> Array:
        """Its largest input, but for a graph's edges."""
        arrays = self.inputs.values()
        return max(arrays, key=lambda one: (len(one) != 2 or one.dtype.kind == "f", one.size))

    @property
    def size(self) -> int:
        return len(self.main)

    @property
    def bytes(self) -> int:
        held = [one for loss in self.losses for one in (loss.target, loss.prediction)]
        held += [*self.inputs.values(), *self.outputs.values()]
        return sum(one.nbytes for one in held if one is not None)


@dataclass(eq=False)
class Stream:
    """The batches that one place of the script gave to a model in one mode."""

    site: Site
    model: Any  # or the function that was called
    has_gradients: bool
    training: bool  # whether they were trained on; it may change until the first backward pass
    kept: list[Batch] = field(default_factory=list)
    latest: Batch | None = None
    count: int = 0
    room: int = MOST_BYTES
    is_fed: bool = False  # by Keras's own loop, which says what the targets are
    is_settled: bool = False  # whether `training` is known for sure
    # The losses whose target is an argument of the call, for the calls that are not traced.
    patterns: list[Loss] = field(default_factory=list)

    @property
    def is_scored(self) -> bool:
        return any(batch.losses for batch in self.kept)


class Batches(Listener):
    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._streams: dict[object, Stream] = {}
        self._followers: list[Callable[[Batch], None]] = []
        self.current: Batch | None = None  # whose losses may be yet to come
        self._inner: list[Loss] = []  # that ran inside the call in progress
        self._scores: dict[Value, None] = {}  # traced since the latest call
        self._weights: set[frozenset[Shape]] = set()  # the shapes that each model has
        self._tap = Tap(watched.calls, self._compared, self._wants_targets)
        self._tap.attach(watched.patches)
        watched.record.listen(Op, self._ran)
        watched.record.listen(Measured, lambda event: self._scored(event.value))
        watched.record.listen(Backward, self._differentiated)

    @property
    def streams(self) -> list[Stream]:
        """Read this, `training` and `evaluation` as a probe concludes: they end the open batch."""
        self._read_scores(None)
        self._close()
        return list(self._streams.values())

    @property
    def training(self) -> list[Batch]:
        """Those kept from the place that trained most."""
        streams = [stream for stream in self.streams if stream.training]
        return max(streams, key=lambda stream: stream.count).kept if streams else []

    @property
    def tests(self) -> list[Stream]:
        """Those that evaluate. A call in every step that nothing scores is a part of training."""
        return [
            stream
            for stream in self.streams
            if not stream.training
            and (
                stream.is_scored
                or len({one.step for one in stream.kept}) <= 1 + stream.kept[-1].step / 3
            )
        ]

    @property
    def evaluation(self) -> list[Batch]:
        """Those kept from all the places that did not train."""
        return [batch for one in self.streams if not one.training for batch in one.kept]

    def follow(self, follower: Callable[[Batch], None]) -> None:
        """Tell `follower` of every batch, once its losses are known."""
        self._followers.append(follower)

    def heard(self, call: ModelCall) -> None:
        inner, self._inner = self._inner, []
        inner += self._read_scores(call)
        fed = self._tap.fed(call)
        if fed is None and _has_no_weights(call):  # a loss, a metric or a transform
            self._add(inner)
        elif fed is None and self._makes_target(call):
            pass
        elif fed is None and self._goes_on(call) and self.current:
            self.current.later_calls.append(call)
            self.current.outputs = _outputs_of(call)
            self._add(inner)
        elif fed is None or fed.inputs:
            self._close()
            self._begin(call, fed, inner)

    def _makes_target(self, call: ModelCall) -> bool:
        """Whether it is a teacher's or a target network's, between a model and its loss."""
        batch = self.current
        is_open = batch and batch.step == self.watched.record.step and not batch.losses
        is_training = batch and batch.stream.training and call.sort == "model"
        return bool(is_open and is_training and not _has_gradients(call))

    def _goes_on(self, call: ModelCall) -> bool:
        """Whether it is the next stage for the open batch, as a decoder is after an encoder."""
        batch = self.current
        if not (batch and batch.call) or batch.losses or batch.step != self.watched.record.step:
            return False
        earlier = [batch.call, *batch.later_calls]
        is_new = all(one.function is not call.function for one in earlier)
        is_alike = call.sort == batch.call.sort == "model" and bool(call.weights)
        return is_new and is_alike and _has_gradients(call) == batch.stream.has_gradients

    def _begin(self, call: ModelCall, fed: Fed | None, inner: list[Loss]) -> None:
        has_gradients = fed.training if fed else _has_gradients(call)
        inputs = fed.inputs if fed else self._data_of(call)
        inputs = {path: array for path, array in inputs.items() if array.ndim and array.size}
        key = (call.site, call.sort, call.training, has_gradients, id(fed and fed.model))
        if not inputs or (key not in self._streams and len(self._streams) >= MOST_STREAMS):
            return
        if key not in self._streams:
            model = fed.model if fed else call.function
            stream = self._streams[key] = Stream(call.site, model, has_gradients, has_gradients)
            stream.is_fed = bool(fed)
            stream.is_settled = bool(fed) or call.sort != "model" or not has_gradients
            stream.training &= stream.is_settled or not self._weights
        stream = self._streams[key]
        is_step = call.sort != "model" and (fed or has_gradients)
        step = self.watched.record.step - bool(call.sort == "compiled" and has_gradients)
        self.current = Batch(
            stream, max(step, 0), inputs, {} if is_step else _outputs_of(call), call
        )
        self._add(fed.losses if fed else inner)
        if inner and not fed:
            _set_labels_apart(self.current, inner)

    def _data_of(self, call: ModelCall) -> Arrays:
        """A function is given its weights and the optimizer's state too."""
        arguments: dict[Any, Any] = dict([*enumerate(call.args), *call.kwargs.items()])
        if call.weights or (call.sort == "model" and hasattr(call.function, "parameters")):
            return arrays_in(arguments)
        data = {key: part for key, part in arguments.items() if not self.is_state(part)}
        arrays = {path: array for path, array in arrays_in(data).items() if array.ndim}
        rows = len(max(arrays.values(), key=np.size, default=()))
        return {path: array for path, array in arrays.items() if len(array) == rows}

    def is_state(self, argument: Any) -> bool:
        if is_array(argument):
            value = self.watched.record.value_of(argument)
            return bool(value and value.role is Role.PARAMETER)
        arrays = leaves(argument, is_array)
        shapes = {tuple(array.shape) for array in arrays.values()}
        is_deep = any(len(path) >= _DEPTH_OF_WEIGHTS for path in arrays)
        return is_deep or any(weights <= shapes for weights in self._weights)

    def _close(self) -> None:
        batch, self.current = self.current, None
        if batch is None:
            return
        stream = batch.stream
        _repeat_losses(batch)
        if stream.latest and stream.count > MOST_CALLS:
            stream.latest.call, stream.latest.later_calls = None, []
        stream.latest = batch
        stream.count += 1
        if len(stream.kept) < MOST_BATCHES and stream.room > 0:
            stream.kept.append(batch)
            stream.room -= batch.bytes
        for follower in self._followers:
            follower(batch)

    def _wants_targets(self) -> bool:
        return bool(self.current and self.current.stream.count < MOST_BATCHES)

    def _compared(self, loss: Loss) -> None:
        if self.watched.calls.is_heard():
            self._add([loss])
        elif len(self._inner) < _MOST_LOSSES:
            self._inner.append(loss)

    def _add(self, losses: list[Loss]) -> None:
        if self.current and not (self.current.stream.is_fed and self.current.losses):
            known = {(one.kind, one.site.span) for one in self.current.losses}
            self.current.losses += [one for one in losses if (one.kind, one.site.span) not in known]
            del self.current.losses[_MOST_LOSSES:]

    def _ran(self, op: Op) -> None:
        """`Measured` comes only for a place's first turns, and not for a count of hits."""
        if op.kind is Kind.REDUCE and op.outputs and not op.outputs[0].shape and op.call is None:
            self._scored(op.outputs[0])

    def _scored(self, score: Value) -> None:
        if len(self._scores) < _MOST_SCORES:
            self._scores[score] = None

    def _differentiated(self, event: Backward) -> None:
        """A script may evaluate with gradients on, so only this says what it trains on."""
        self._scores[event.loss] = None
        if event.gradients:
            self._weights.add(frozenset(weight.shape for weight in event.gradients))
        if unsettled := [one for one in self._streams.values() if not one.is_settled]:
            sites = {op.site for op in ops_behind(event.loss)}
            for stream in unsettled:
                stream.is_settled = stream.training = any(_is_in(s, stream.site) for s in sites)

    def _read_scores(self, call: ModelCall | None) -> list[Loss]:
        """Gives the open batch its traced losses, and returns those from inside `call`."""
        scores, self._scores = self._scores, {}
        found = {one.op: (one, walk) for walk in map(Pass, scores) for one in walk.comparisons()}
        losses = [loss for pair in found.values() if (loss := _loss_of(*pair))]
        is_function = call and call.sort == "compiled"
        inner = [one for one in losses if call and is_function and _is_in(one.site, call.site)]
        outer = [one for one in losses if one not in inner]
        self._add(outer)
        if self.current and self.current.call and self.current.call.sort == "differentiated":
            _set_labels_apart(self.current, outer)
        return inner


def _is_in(inner: Site, outer: Site) -> bool:
    """Whether `inner` ran within the call at `outer`. Only lines compare across JAX's traces."""
    lines = [[(span.file, span.line) for span in site.spans] for site in (inner, outer)]
    return lines[0][len(lines[0]) - len(lines[1]) :] == lines[1]


def _has_no_weights(call: ModelCall) -> bool:
    parameters = getattr(call.function, "parameters", None)
    return callable(parameters) and not call.weights and next(iter(parameters()), None) is None


def _has_gradients(call: ModelCall) -> bool:
    arrays = leaves(call.result, is_array).values()
    marks = [one.requires_grad for one in arrays if hasattr(one, "requires_grad")]
    return any(marks) if marks else call.training


def _outputs_of(call: ModelCall) -> Arrays:
    return arrays_in(as_parts(call.result))


def _loss_of(found: Comparison, walk: Pass) -> Loss | None:
    op, target = found.op, found.target.array
    if target is None:
        return None
    expects, ignored = op.args.get("expects", ""), op.args.get("ignore_index")
    later = {op.outputs[0]}
    for one in walk.ops:
        later.update(() if later.isdisjoint(one.inputs) else one.outputs)
    # A mask is an array that joins the terms on their way to the score.
    joined = (v for one in walk.ops if later.intersection(one.inputs) for v in one.inputs)
    loss = Loss(op.name, op.site, target, found.prediction.array, expects, ignored)
    loss.is_masked = any(value.shape and value not in later for value in joined)
    return loss


def _set_labels_apart(batch: Batch, losses: list[Loss]) -> None:
    """Notes which arguments were the targets of the losses inside the call."""
    for loss in losses:
        paths = [path for path, array in batch.inputs.items() if _is_target(array, loss.target)]
        if paths and (len(batch.inputs) > 1):
            loss.path = paths[-1]
            batch.labels = {**batch.labels, loss.path: batch.inputs[loss.path]}
    batch.stream.patterns = [loss for loss in losses if loss.path] or batch.stream.patterns
    _drop_labels(batch)


def _repeat_losses(batch: Batch) -> None:
    """A compiled step is traced once. Its later calls have their targets in the same places."""
    for first in () if batch.losses else batch.stream.patterns:
        if first.path in batch.inputs and first.path:
            target = batch.inputs[first.path]
            batch.labels = {**batch.labels, first.path: target}
            batch.losses.append(replace(first, target=target, prediction=None))
    _drop_labels(batch)


def _drop_labels(batch: Batch) -> None:
    inputs: dict[Path, Array] = {p: a for p, a in batch.inputs.items() if p not in batch.labels}
    batch.inputs = inputs or batch.inputs


def _is_target(argument: Array, target: Array) -> bool:
    """Whether `target` is `argument`: reshaped, one-hot, or shifted to the next position."""
    if target.shape[:-1] == argument.shape and target.size > argument.size:
        target = target.argmax(-1)
    if argument.ndim == 2 and argument.dtype.kind in "iu" and argument.shape[1] > 1:
        rows = target.reshape(len(argument), -1) if not target.size % len(argument) else target
        if rows.ndim == 2 and np.array_equal(argument[:, 1:], rows[:, : argument.shape[1] - 1]):
            return True
    return argument.size == target.size and np.allclose(argument.ravel(), target.ravel())
