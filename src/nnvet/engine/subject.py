"""What the method asks of a framework: to run a model once, in a given setting."""

import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from nnvet.analysis.trees import Array, Arrays, Path, leaves, with_leaves
from nnvet.model.errors import InputError
from nnvet.model.graph import Call, Op, Shape, Value
from nnvet.model.location import Site
from nnvet.model.record import Record

# The same op in two runs: where it ran, its name, and how many such ops ran before it.
Key = tuple[Site, str, int]


_WITHOUT_EFFECT = {
    "other_mode": "no layer has a mode that nnvet can switch",
    "shaken": "no layer has a parameter that is all zeros or all ones",
    "gpu": "no GPU",
}


class UnavailableError(Exception):
    """The framework cannot give this setting for this model."""


class NothingToTestError(UnavailableError):
    """The check does not apply to this model, so no doubt is left by its not running."""


@dataclass(frozen=True)
class Edit:
    """An intervention: what takes the place of an op's first output."""

    source: int | None = None  # one of the op's inputs, rather than its output
    order: Array | None = None  # the flat position that each element is taken from
    factor: int = 1
    shift: Array | None = None

    def apply(self, inputs: Sequence[Any], output: Any, subject: "Subject") -> Any:
        """Done in the framework, since the model may differentiate through it."""
        result = output if self.source is None else inputs[self.source]
        if self.order is not None:
            result = subject.take(result, self.order)
        if self.shift is not None:
            result = result + subject.from_numpy(self.shift, result)
        return result * self.factor


@dataclass(frozen=True)
class Setting:
    float64: bool = False
    other_mode: bool = False  # train mode for a model in eval mode, and the reverse
    shaken: bool = False  # parameters that are all zeros or all ones get random values
    dropout: bool = True
    gpu: bool = False  # on the GPU for a model on the CPU, and the reverse
    edits: Mapping[Key, Edit] = field(default_factory=dict)


class Trace(Record):
    """The record of one run, which lets go of nothing."""

    def __init__(self, edits: Mapping[Key, Edit], keeps_numbers: bool = True) -> None:
        super().__init__()
        self.keeps_numbers = keeps_numbers
        self.ops: dict[Key, Op] = {}
        self.calls: list[Call] = []  # in the order in which they ended
        self.inputs: dict[Path, Value] = {}
        self.outputs: dict[Path, Value] = {}
        self._edits = edits
        self._counts: Counter[tuple[Site, str]] = Counter()

    def edit_for(self, op: Op) -> Edit | None:
        """The intervention at `op`, which is the next to be added."""
        return self._edits.get(self._key(op)) if self._edits else None

    def add(self, op: Op) -> Op:
        self.ops[self._key(op)] = op
        self._counts[op.site, op.name] += 1
        op.number = len(self.ops)
        return op

    def leave(self, call: Call) -> None:
        super().leave(call)
        self.calls.append(call)

    def _key(self, op: Op) -> Key:
        return op.site, op.name, self._counts[op.site, op.name]


class Subject(ABC):
    """A model and its arguments. Every run starts from the same seed and leaves no mark."""

    packages: ClassVar[tuple[str, ...]]  # the first is the framework's own
    array_maker: ClassVar[str] = ""  # source text of the function that makes an array from NumPy's

    def __init__(self, model: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.model = model
        self.args = args
        self._given = leaves(args, self.is_array)
        self.inputs = self._read(args)
        self.changed: set[str] = set()  # the fields of `Setting` that have had an effect

    @classmethod
    def of(cls, model: Callable[..., Any], args: tuple[Any, ...]) -> "Subject | None":
        return cls(model, args) if leaves(args, cls.is_array) else None

    @staticmethod
    @abstractmethod
    def is_array(thing: object) -> bool: ...

    @abstractmethod
    def to_numpy(self, array: Any) -> Array: ...

    @abstractmethod
    def from_numpy(self, array: Array, like: Any, float64: bool = False) -> Any:
        """A new array with the dtype and device of `like`, but widened if `float64`."""

    @abstractmethod
    def call(self, inputs: Arrays, setting: Setting, trace: Trace | None) -> Any:
        """The model's result. With a `trace`, fill it in and make the edits that it returns."""

    @abstractmethod
    def gradients(self, inputs: Arrays, weights: Arrays, setting: Setting) -> Arrays:
        """The gradient of the weighted sum of the outputs, for each float input."""

    def layer(self, call: Call) -> "tuple[Subject, str] | None":
        """The component that `call` ran, and source text that gets it from `model`."""
        return None

    def take(self, array: Any, order: Array) -> Any:
        return array.reshape(-1)[order]

    def run(self, inputs: Arrays, setting: Setting) -> Arrays:
        trace = Trace(setting.edits, keeps_numbers=False) if setting.edits else None
        with seeded():
            result = self.call(inputs, setting, trace)
        for name, reason in _WITHOUT_EFFECT.items():
            if getattr(setting, name) and name not in self.changed:
                raise NothingToTestError(reason)
        return self._read(as_parts(result))

    def trace(self, inputs: Arrays, setting: Setting) -> Trace:
        trace = Trace(setting.edits)
        with seeded():
            self.call(inputs, setting, trace)
        return trace

    @cached_property
    def _result(self) -> Any:
        try:
            with seeded():
                return self.call(self.inputs, Setting(), None)
        except Exception as error:
            raise InputError(f"the model raised {type(error).__name__}: {error}") from error

    @cached_property
    def outputs(self) -> Arrays:
        """The result on the arguments as they were given."""
        outputs = self._read(as_parts(self._result))
        if not outputs:
            raise InputError(f"the model returned {type(self._result).__name__}, with no array")
        return outputs

    @cached_property
    def dtype(self) -> str:
        """The model's own precision: that of its first float input, or else of its outputs."""
        arrays = [*self._given.values(), *self.results(self._result).values()]
        names = ("bfloat16", "float16", "float32", "float64")
        return next((n for array in arrays for n in names if n in str(array.dtype)), "float32")

    def natives(self, inputs: Arrays, float64: bool = False) -> dict[Path, Any]:
        return {path: self.from_numpy(inputs[path], self._given[path], float64) for path in inputs}

    def results(self, result: Any) -> dict[Path, Any]:
        return leaves(as_parts(result), self.is_array)

    def rebuilt(self, natives: Mapping[Path, Any]) -> Any:
        """A result of the model's form that holds these arrays."""
        parts = as_parts(self._result)
        result = with_leaves(parts, natives)
        return result if parts is self._result else result[0]

    def map_inputs(
        self, function: Callable[..., Any], inputs: Arrays, float64: bool = True
    ) -> Arrays:
        moved = function(*with_leaves(self.args, self.natives(inputs, float64)))
        return self._read(moved if isinstance(moved, tuple | list) else (moved,))

    def map_outputs(self, function: Callable[[Any], Any], outputs: Arrays) -> Arrays:
        given = self.results(self._result)
        natives = {path: self.from_numpy(outputs[path], given[path], True) for path in given}
        return self._read(as_parts(function(self.rebuilt(natives))))

    def _read(self, tree: Any) -> Arrays:
        arrays = {path: self.to_numpy(leaf) for path, leaf in leaves(tree, self.is_array).items()}
        return {path: widened(array) for path, array in arrays.items()}


@contextmanager
def seeded() -> Iterator[None]:
    """Seed Python's and NumPy's global generators, and put them back afterwards."""
    pythons, numpys = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)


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
