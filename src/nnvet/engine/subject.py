"""The capture of a step: a callable and its arguments, on any framework."""

import random
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.trees import Array, Arrays, Path, leaves, path_text, with_leaves
from nnvet.engine.capture import (
    Capture,
    NothingToTestError,
    Outcome,
    UnavailableError,
    UnfaithfulError,
)
from nnvet.engine.isolation import Guard, Isolation, Reached
from nnvet.engine.rerun import attempt, must_end
from nnvet.engine.trace import Trace
from nnvet.model.changes import Change, ReplaceOp, SetInput, SetSetting
from nnvet.model.errors import InputError
from nnvet.model.graph import Call, Shape

_SETTINGS = ("float64", "other_mode", "shaken", "dropout", "gpu", "trace", "gradients")
_WITHOUT_EFFECT = {
    "other_mode": "no layer has a mode that nnvet can switch",
    "shaken": "no layer has a parameter that is all zeros or all ones",
    "gpu": "no GPU",
}
# Compiled code and a GPU's kernels round differently from run to run, by up to about this much.
_TOLERANCES = {"bfloat16": 1e-1, "float16": 2e-2, "float32": 1e-3, "float64": 1e-6}

Generators = tuple[Any, Any]  # the states of Python's and NumPy's global ones


@dataclass(frozen=True)
class Trial:
    """One run's changes, as an adapter reads them. `SetSetting` names all fields but the first."""

    inputs: Arrays
    float64: bool = False
    other_mode: bool = False  # train mode for a model in eval mode, and the reverse
    shaken: bool = False  # parameters that are all zeros or all ones get random values
    dropout: bool = True
    gpu: bool = False  # on the GPU for a model on the CPU, and the reverse
    trace: Trace | None = None  # set to True for one; the adapter fills it in
    gradients: Arrays | None = None  # set to the outputs' weights, in a sum to differentiate


@dataclass(frozen=True)
class Start:
    """Of a step that the live script ran: the state in which it began, and what it gave."""

    generators: Generators
    state: Mapping[str, Any]  # from `Subject.state_of`
    unwatched: Callable[[], AbstractContextManager[object]]
    protected: Sequence[object] = ()  # that a tool's own function may change
    result: Any = None
    is_current: bool = False  # whether the weights are still those that gave `result`


class Subject(Capture):
    """Every run begins as the script's own did or, with no `start`, from a fixed seed."""

    packages: ClassVar[tuple[str, ...]]  # the first is the framework's own
    array_maker: ClassVar[str] = ""  # source text of the function that makes an array from NumPy's
    seconds = 600.0  # a large model takes minutes, traced an op at a time in float64

    def __init__(
        self,
        model: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] | None = None,
        start: Start | None = None,
    ) -> None:
        self.model, self.args, self.kwargs, self.start = model, args, kwargs or {}, start
        self._arguments: dict[Any, Any] = dict([*enumerate(args), *self.kwargs.items()])
        self._given = leaves(self._arguments, self.is_array)
        self.protected = start.protected if start else ()
        self.changed: set[str] = set()  # the settings that have had an effect
        self.is_comparable = bool(start and start.is_current)  # with the script's own result
        self.form = start and start.result  # a result, once there is one, for its containers
        self._reached: defaultdict[bool, Reached] = defaultdict(Reached)  # in each mode
        with self._unwatched():
            self.inputs = self._read(self._arguments)

    @classmethod
    def of(cls, model: Callable[..., Any], args: tuple[Any, ...]) -> "Subject | None":
        return cls(model, args) if leaves(args, cls.is_array) else None

    @staticmethod
    @abstractmethod
    def is_array(thing: object) -> bool: ...

    @classmethod
    @abstractmethod
    def kept(cls, tree: Any) -> Any:
        """A copy that the script's later writes cannot reach. Unavailable if it has no numbers."""

    @classmethod
    def state_of(cls, model: Callable[..., Any]) -> dict[str, Any]:
        """What a call of `model` may change, that the same call would read if it ran again."""
        return {}

    @classmethod
    def arrays_of(cls, tree: Any) -> list[Any]:
        return list(leaves(tree, cls.is_array).values())

    @classmethod
    def batched(
        cls, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]] | None:
        """For a call on one example under `vmap`: the like call on the whole batch, kept."""
        return None

    @staticmethod
    def uncompiled() -> AbstractContextManager[object]:
        """Within a run, this gives the calls inside compiled functions real numbers."""
        return nullcontext()

    @abstractmethod
    def to_numpy(self, array: Any) -> Array: ...

    @abstractmethod
    def from_numpy(self, array: Array, like: Any, float64: bool = False) -> Any:
        """A new array with the dtype and device of `like`, but widened if `float64`."""

    @abstractmethod
    def isolated(self, trial: Trial) -> AbstractContextManager[object]:
        """Each run lies within this, which protects the framework's state and has `isolation`."""

    @abstractmethod
    def call(self, trial: Trial) -> Any:
        """The model's result. With a trace, fill it in and make its replacements."""

    @abstractmethod
    def gradients(self, trial: Trial, weights: Arrays) -> Arrays:
        """The gradient of the weighted sum of the outputs, for each float input."""

    def layer(self, call: Call) -> "tuple[Subject, str] | None":
        """The component that `call` ran, and source text that gets it from `model`."""
        return None

    def take(self, array: Any, order: Array) -> Any:
        return array.reshape(-1)[order]

    def isolation(self, trial: Trial, guard: Guard) -> Isolation:
        """Whoever hands in a model asks for it to be run, whatever files or threads it uses."""
        return Isolation(guard, self._reached[trial.other_mode], is_strict=self.start is not None)

    def execute(self, changes: Sequence[Change], seconds: float) -> Outcome:
        trial = self._trial(changes)
        with self._unwatched(), seeded(self.start.generators if self.start else None):
            outcome = attempt(partial(self._run, trial), self.isolated(trial), seconds)
        for name, reason in _WITHOUT_EFFECT.items():
            if getattr(trial, name) and name not in self.changed and not outcome.error:
                raise NothingToTestError(reason)
        return outcome

    def _unwatched(self) -> AbstractContextManager[object]:
        return self.start.unwatched() if self.start else nullcontext()

    def _trial(self, changes: Sequence[Change]) -> Trial:
        inputs, replacements = dict(self.inputs), {}
        settings: dict[str, Any] = {}
        for change in changes:
            match change:
                case SetInput(path, array) if path in inputs:
                    inputs[path] = array
                case SetInput(path):
                    raise UnavailableError(f"the step has no array as {path_text('input', path)}")
                case ReplaceOp(keys):
                    replacements.update(dict.fromkeys(keys, change))
                case SetSetting(name, value) if name in _SETTINGS:
                    settings[name] = value
                case _:
                    raise UnavailableError(f"a step cannot make the change {change}")
        is_traced = bool(settings.pop("trace", False))
        trace = Trace(replacements, is_traced) if is_traced or replacements else None
        if trace and settings.get("gradients") is not None:
            raise UnavailableError("a run that takes gradients is not traced, and replaces no op")
        return Trial(inputs, trace=trace, **settings)

    def _run(self, trial: Trial) -> Outcome:
        if trial.gradients is not None:
            return Outcome(gradients=self.gradients(trial, trial.gradients))
        result = self.call(trial)
        # Its containers are copied, since the isolation may be about to empty them.
        result = with_leaves(result, leaves(result, self.is_array))
        self.form = result if self.form is None else self.form
        return Outcome(result=result, values=self._read(as_parts(result)), trace=trial.trace)

    def verify(self, unchanged: Outcome) -> None:
        if self.start is None:
            if unchanged.error:
                words = "was stopped:" if unchanged.is_timed_out else "raised"
                raise InputError(f"the model {words} {unchanged.error}") from unchanged.raised
            return
        must_end(unchanged)
        if unchanged.is_timed_out:
            raise UnfaithfulError(unchanged.error)
        if (error := self._error_of(unchanged.values)) > _TOLERANCES[self.dtype]:
            raise UnfaithfulError(f"its result was off by {error:.1e} when it was run again")

    def _error_of(self, values: Arrays) -> float:
        """Against the script's own result, where that can be had again."""
        if not (self.start and self.is_comparable):
            return 0
        with self._unwatched():
            return _distance(values, self._read(as_parts(self.start.result)))

    @cached_property
    def noise(self) -> float:
        """The relative difference between runs with no change. A smaller effect shows nothing."""
        first, second = self.baseline.values, self.execute((), self.seconds).completed().values
        return max(_distance(first, second), self._error_of(first))

    @property
    def outputs(self) -> Arrays:
        """The result on the arguments as they were given."""
        if not self.baseline.values:
            raise InputError(f"the model returned {type(self.form).__name__}, with no array")
        return self.baseline.values

    @cached_property
    def dtype(self) -> str:
        """The model's own precision: that of its first float input, or else of its outputs."""
        form = self.baseline.result if self.form is None and not self.start else self.form
        arrays = [*self._given.values(), *self.results(form).values()]
        return next((n for one in arrays for n in _TOLERANCES if n in str(one.dtype)), "float32")

    def natives(self, inputs: Arrays, float64: bool = False) -> dict[Path, Any]:
        return {path: self.from_numpy(inputs[path], self._given[path], float64) for path in inputs}

    def arguments(self, natives: Mapping[Path, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The model's own, in copies of their containers that hold these arrays."""
        made = with_leaves(self._arguments, natives)
        return tuple(made[n] for n in range(len(self.args))), {k: made[k] for k in self.kwargs}

    def results(self, result: Any) -> dict[Path, Any]:
        return leaves(as_parts(result), self.is_array)

    def rebuilt(self, natives: Mapping[Path, Any]) -> Any:
        """A result of the model's form that holds these arrays."""
        parts = as_parts(self.form)
        result = with_leaves(parts, natives)
        return result if parts is self.form else result[0]

    def replaced(self, change: ReplaceOp, inputs: Sequence[Any], output: Any) -> Any:
        """Done in the framework, since the model may differentiate through it."""
        result = output if change.source is None else inputs[change.source]
        if change.order is not None:
            result = self.take(result, change.order)
        if change.shift is not None:
            result = result + self.from_numpy(change.shift, result)
        return result * change.factor

    def map_inputs(
        self, function: Callable[..., Any], inputs: Arrays, float64: bool = True
    ) -> Arrays:
        moved = function(*self.arguments(self.natives(inputs, float64))[0])
        return self._read(moved if isinstance(moved, tuple | list) else (moved,))

    def map_outputs(self, function: Callable[[Any], Any], outputs: Arrays) -> Arrays:
        given = self.results(self.baseline.result)
        natives = {path: self.from_numpy(outputs[path], given[path], True) for path in given}
        return self._read(as_parts(function(self.rebuilt(natives))))

    def _read(self, tree: Any) -> Arrays:
        arrays = {path: self.to_numpy(leaf) for path, leaf in leaves(tree, self.is_array).items()}
        return {path: widened(array) for path, array in arrays.items()}


def _distance(first: Arrays, second: Arrays) -> float:
    if first.keys() != second.keys():
        return 1
    paths = [path for path, array in first.items() if array.dtype.kind in "biufc"]
    # An output that is so much smaller than the others may be all rounding, as a zero gradient is.
    floor = 1e-3 * max((size_of(first[p]) for p in paths if first[p].dtype.kind == "f"), default=0)
    return max((difference(first[path], second[path], floor) for path in paths), default=0)


def generators() -> Generators:
    return random.getstate(), np.random.get_state()


@contextmanager
def seeded(states: Generators | None = None) -> Iterator[None]:
    """Set or seed Python's and NumPy's global generators, and put them back afterwards."""
    before = generators()
    if states:
        _set_generators(states)
    else:
        random.seed(0)
        np.random.seed(0)
    try:
        yield
    finally:
        _set_generators(before)


def _set_generators(states: Generators) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])


def is_blank(parameter: Any) -> bool:
    """Whether it still has a starting value that can hide a fault."""
    return any(bool((parameter == fill).all()) for fill in (0, 1))


def shake(shape: Shape) -> Array:
    """What training might add to a blank parameter."""
    return np.asarray(0.3 * np.random.default_rng(0).normal(size=shape))


def as_parts(result: Any) -> Any:
    """A lone array is a result of one part."""
    return (result,) if hasattr(result, "shape") else result


def widened(array: Array) -> Array:
    return array.astype(np.float64) if "float" in array.dtype.name else array
