"""A forward pass that can run on other inputs, and a few rows of its batch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnvet.adapters.calls import ModelCall
from nnvet.analysis.trees import Array, Arrays, Path
from nnvet.engine.capture import Outcome, UnavailableError, run
from nnvet.engine.subject import Subject
from nnvet.engine.trace import Trace
from nnvet.model.changes import Change, SetInput, SetSetting
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.tools.probe.batches import Batch

NO_DROPOUT = SetSetting("dropout", False)
_DRAWS = ("rand", "bernoulli", "normal", "uniform", "multinomial", "gumbel", "categorical")
_FEW = (3, 5, 7, 11)  # sizes for a small batch, which few other axes have


@dataclass(eq=False)
class Forward:
    subject: Subject
    paths: Collection[Path]  # of the arguments that are data, and not weights
    site: Site = NOWHERE
    settings: Sequence[Change] = (NO_DROPOUT,)
    batch: Batch | None = None  # that it is a part of
    history: Sequence[Batch] = ()  # the first batches from the same place
    script: Sequence[Op] = ()  # the ops that ran up to the first update
    labels: Collection[Path] = ()
    call: ModelCall | None = None
    is_model: bool = True  # or else a function of the script's around one
    is_evaluated: bool = True  # whether the script uses the model outside training
    output: Path = ()  # of the prediction, once it has run; a last state, say, may go unused

    @cached_property
    def inputs(self) -> dict[Path, Array]:
        return {p: a for p, a in self.subject.inputs.items() if p in self.paths and a.ndim}

    @cached_property
    def contents(self) -> dict[Path, Array]:
        """The inputs that are no masks, positions or labels."""
        given = {p: a for p, a in self.inputs.items() if p not in self.labels and a.size > 1}
        given = {p: a for p, a in given.items() if not is_count(a)}
        return {p: a for p, a in given.items() if not is_mask(a)} or dict([*given.items()][:1])

    @cached_property
    def trace(self) -> Trace:
        return self.traced({})

    def predict(self, inputs: Arrays, *changes: Change) -> Array:
        return self._run(inputs, *changes).values[self.output]

    def traced(self, inputs: Arrays, *changes: Change) -> Trace:
        trace = self._run(inputs, SetSetting("trace", True), *changes).trace
        assert trace
        return trace

    def _run(self, inputs: Arrays, *changes: Change) -> Outcome:
        given = (SetInput(path, array) for path, array in inputs.items())
        outcome = run(self.subject, *given, *self.settings, *changes)
        if outcome.error:
            raise UnavailableError(f"the model does not run on other inputs ({outcome.error})")
        self.output = self.output or self._choose(outcome.values)
        return outcome

    def _choose(self, outputs: Arrays) -> Path:
        whole, loss = run(self.subject).values, self.batch and self.batch.loss
        size = loss.prediction.size if loss and loss.prediction is not None else 0
        paths = sorted(predictions(outputs), key=lambda path: np.size(whole.get(path, 0)) != size)
        if not paths:
            raise UnavailableError("the model gives no output for each sample")
        return paths[0]


class Rows:
    """Some samples of the batch, repeated as needed. Few of them keep a trace small."""

    def __init__(self, forward: Forward, axis: int, size: int, chosen: Sequence[int]) -> None:
        self.forward, self.axis, self.size = forward, axis, size
        outputs = run(forward.subject).values.values()
        shapes = [array.shape for array in (*forward.inputs.values(), *outputs)]
        self.count = next((n for n in _FEW if not any(n in shape for shape in shapes)), size)
        self.is_fixed = False
        try:
            self.inputs = self.of(chosen)
            self.plain = forward.predict(self.inputs)
        except UnavailableError:
            self.count, self.is_fixed = size, True
            self.inputs = self.of(chosen)
            self.plain = forward.predict(self.inputs)

    def of(self, chosen: Sequence[int]) -> dict[Path, Array]:
        order, inputs = np.resize(chosen, self.count), dict(self.forward.inputs)
        for path, array in inputs.items():
            axes = (axis for axis in (self.axis, 0, 1) if axis < array.ndim)
            axis = next((axis for axis in axes if array.shape[axis] == self.size), None)
            if axis is not None and not (is_count(array) and array.ndim == 1) and not_square(array):
                inputs[path] = array.take(order, axis)
        return inputs

    @cached_property
    def trace(self) -> Trace:
        return self.forward.traced(self.inputs)

    def by_sample(self, output: Array, length: int = 0) -> Array:
        """With the samples on axis 0. They may have been flattened with `length` positions."""
        if output.shape[0] == self.count * length:
            sizes = (length, self.count) if self.axis else (self.count, length)
            output = output.reshape(*sizes, *output.shape[1:])
        axes = (axis for axis in (self.axis, 0, 1) if output.shape[axis:][:1] == (self.count,))
        if (axis := next(axes, None)) is None:
            raise UnavailableError("the model gives no output for each sample")
        return np.moveaxis(output, axis, 0)


def not_square(array: Array) -> bool:
    """A mask between positions has no batch axis, even if the batch is as large as it is long."""
    return not (array.ndim == 2 and boundary_of(array) in (-1, 0))


def predictions(outputs: Arrays) -> Arrays:
    return {p: a for p, a in outputs.items() if a.dtype.kind == "f" and a.ndim and a.size > 1}


def is_mask(array: Array) -> bool:
    return bool(array.size and ((array == array.min()) | (array == array.max())).all())


def is_count(array: Array) -> bool:
    """Whether it is 0, 1, 2 and so on along its last axis, as positions are."""
    return array.dtype.kind in "iu" and bool((array == np.arange(array.shape[-1])).all())


def boundary_of(array: Array) -> int | None:
    """The `k` for which a square mask parts the columns up to `row + k` from the later ones."""
    if array.ndim < 2 or array.shape[-1] != array.shape[-2] or array.shape[-1] < 3:
        return None
    square = array.reshape(-1, *array.shape[-2:])[0]
    below = square == square[-1, 0]
    fitting = (
        k for k in (0, -1, 1, -2) if np.array_equal(below, np.tri(len(square), k=k, dtype=bool))
    )
    return next(fitting, None) if is_mask(square) else None


def altered(array: Array, axes: Sequence[int], where: Array, pool: Array | None = None) -> Array:
    """With other contents in the cells `where`, which lie on `axes`. They come from `pool`."""
    result = array.copy()
    cells = np.moveaxis(result, axes, range(len(axes)))
    donors = cells[np.ones_like(where) if pool is None else pool]
    old, generator = cells[where], np.random.default_rng(0)
    new = old.copy()
    for _ in range(8):  # a few draws find another token even among two
        same = (new == old).reshape(len(old), -1).all(1)
        new[same] = donors[generator.integers(len(donors), size=same.sum())]
    # A scale that is taken over the whole batch would not notice its elements being moved.
    cells[where] = 0.7 * new if array.dtype.kind == "f" and not is_mask(array) else new
    return result


def is_random(trace: Trace) -> bool:
    """Draws depend on an element's place, so they change when it moves."""
    return any(map(draws, trace.ops.values()))


def draws(op: Op) -> bool:
    if op.kind is Kind.DROPOUT:
        return bool(op.args.get("training", True) and op.args.get("rate"))
    return op.name.startswith(_DRAWS) and op.name != "normalize"


def attends(op: Op) -> bool:
    return op.kind is Kind.ATTENTION or op.name == "softmax"


def is_batch_norm(op: Op) -> bool:
    """Whether it is a part of a library's batch normalisation."""
    layer = op.call.component if op.call else None
    return op.name == "batch_norm" or bool(layer and "BatchNorm" in layer.type)


def values_of(trace: Trace) -> list[Value]:
    """All that have their numbers, in the order in which they were first met."""
    values = dict.fromkeys(v for op in trace.ops.values() for v in (*op.inputs, *op.outputs))
    return [value for value in values if value.contents and 0 not in value.shape]
