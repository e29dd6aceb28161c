"""What checkpoints and set-up ask of a framework. Each has a `state.py` with its `FRAMEWORK`."""

import importlib
import random
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvet.adapters.frameworks import imported
from nnvet.model.errors import InputError
from nnvet.model.machine import Framework


@dataclass(frozen=True)
class Stored:
    """An array on the host. Where NumPy lacks `dtype`, `array` holds the same bits as integers."""

    array: NDArray[Any]
    dtype: str

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Stored":
        if array.dtype.type.__module__.startswith("ml_dtypes"):
            return cls(array.view(f"u{array.itemsize}"), array.dtype.name)
        return cls(array, "")

    def as_numpy(self) -> NDArray[Any]:
        if not self.dtype or self.dtype.startswith("key:"):
            return self.array
        try:
            dtype: np.dtype[Any] = getattr(importlib.import_module("ml_dtypes"), self.dtype)
            return self.array.view(dtype)
        except (ImportError, AttributeError) as error:
            raise InputError(f"NumPy has no {self.dtype}: import its framework first") from error


class FrameworkState:
    """A method that returns None says that `thing` is not this framework's."""

    def to_stored(self, thing: Any) -> Stored | None:
        return None

    def from_stored(self, stored: Stored) -> Any:
        return stored.as_numpy()

    def state_of(self, thing: Any) -> Any:
        """What a model, an optimizer or a generator holds, as containers and arrays."""

    def load(self, thing: Any, state: Any) -> Any:
        """Put saved `state` into `thing`, which may be an array; returns `thing`."""

    def children_of(self, thing: Any) -> Mapping[Any, Any] | None:
        """The parts of a node that cannot be changed in place."""
        return None

    def with_children(self, thing: Any, children: Mapping[Any, Any]) -> Any:
        """A copy of a node that `children_of` knows."""

    def random_state(self) -> Any:
        """The state of the framework's global generators."""

    def set_random_state(self, state: Any) -> None:
        """Undo all draws since `random_state` returned `state`."""

    def seed(self, seed: int) -> None:
        """Seed the framework's global generators."""

    def eagerly(self) -> AbstractContextManager[Any] | None:
        """Within it the user's lines run here, not in a graph or a worker. None if they all did."""
        return None

    def describe(self) -> Framework:
        """The framework's version and devices. This starts its devices."""
        return Framework("numpy", np.__version__)


class _Plain(FrameworkState):
    """NumPy, Python, and any object with `state_dict` and `load_state_dict`."""

    def to_stored(self, thing: Any) -> Stored | None:
        if isinstance(thing, np.ma.MaskedArray):
            raise TypeError("its mask would be lost; save its .data and its .mask")
        return Stored.of(np.asarray(thing)) if isinstance(thing, np.ndarray) else None

    def state_of(self, thing: Any) -> Any:
        match thing:
            case np.random.Generator():
                return thing.bit_generator.state
            case np.random.RandomState():
                return thing.get_state(legacy=False)
            case random.Random():
                return thing.getstate()
        return thing.state_dict() if hasattr(type(thing), "load_state_dict") else None

    def load(self, thing: Any, state: Any) -> Any:
        match thing:
            case np.random.Generator():
                thing.bit_generator.state = state
            case np.random.RandomState():
                thing.set_state(state)
            case random.Random():
                thing.setstate(state)
            case _ if hasattr(type(thing), "load_state_dict"):
                thing.load_state_dict(state)
            case _:
                return None
        return thing

    def random_state(self) -> Any:
        return {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}

    def set_random_state(self, state: Any) -> None:
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])

    def seed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)


PLAIN = _Plain()


def imported_states() -> dict[str, FrameworkState]:
    """NumPy is last: setting a framework's generators may draw from Python's."""
    return {**{name: one.state() for name, one in imported().items()}, "numpy": PLAIN}
