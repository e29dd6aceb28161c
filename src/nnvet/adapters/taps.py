"""How `nnvet compare` hears a script: each framework has a tap, which tells one listener.

The watch keeps samples, of a model's first calls. A comparison needs all the numbers of a few
steps, from the data's preparation to the update, and next to nothing of the other steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from types import CodeType
from typing import Any, Protocol

from nnvet.analysis.trees import Array
from nnvet.hooks.around import Hooks
from nnvet.hooks.patches import Function
from nnvet.model.kinds import Kind
from nnvet.model.location import Site

CHECK = "recording"

Magnitudes = tuple[float, float]  # the sum of the absolute values, and the sum of the squares


class Tap(ABC):
    @abstractmethod
    def owns(self, thing: object) -> bool:
        """Whether it is one of this framework's arrays."""

    @abstractmethod
    def read(self, array: Any) -> Array | None:
        """Its elements, which the listener copies if it keeps them. None if it has none."""

    @abstractmethod
    def switch(self, is_on: bool) -> None:
        """Start or stop telling of ops."""

    def refresh(self, array: Any) -> None:  # noqa: B027 (most arrays cannot be written to)
        """It is about to be read. Bind it to a new node, if its elements have changed unheard."""

    def seed(self, seed: int) -> None:  # noqa: B027 (JAX has no global generator)
        """Seed the global generator."""

    def state_of(self, generator: object | None) -> int | None:
        """Of one of this framework's random generators; None stands for the global one."""
        return None


class Listener(Protocol):
    """A node is one value of the run, and is known by its number."""

    hooks: Hooks
    is_tracing: bool  # whether it wants ops
    may_interfere: bool  # whether a tap may undo compilation: not in a run for real

    def attach(self, tap: Tap) -> None: ...

    def is_heard(self) -> bool:
        """Whether the script itself is running, on the thread that began it."""

    def busy(self) -> AbstractContextManager[object]:
        """Around a tap's own work, which neither a tap nor the watch then hears."""

    def unheard(self) -> AbstractContextManager[object]:
        """Around the script's work, where the watch alone is to hear it."""

    def hook(self, around: Function) -> Callable[[Function], Function]:
        """For `Patches.wrap`."""

    def node_of(self, thing: object) -> int | None:
        """Of an array, a number or a list of them. Data that it has not seen gets a new node."""

    def known(self, thing: object) -> int | None: ...

    def bind(self, thing: object, node: int) -> None: ...

    def add(
        self,
        name: str,
        kind: Kind,
        result: object,
        inputs: Iterable[int | None],
        settings: Mapping[str, Any] | None = None,
        site: Site | None = None,
        codes: Sequence[CodeType] = (),
    ) -> int:
        """An op's result. For an op that is not running now, give the `site` and `codes` that were
        on the stack when it was traced. An op that stops a gradient has the setting `detached`."""

    def built_at(self, thing: object) -> Site | None: ...

    def begin_step(self, weights: Sequence[object], magnitudes: Magnitudes) -> None:
        """A gradient is about to be taken. It is of a new step unless the weights are as before."""

    def took_loss(self, loss: object, number: float) -> None: ...

    def took_gradients(self, pairs: Iterable[tuple[object, object]], loss: object) -> None:
        """Each weight with its gradient."""

    def updating(self, rates: Sequence[float], scheduler: object, site: Site) -> list[int]:
        """An optimizer begins, with rates that were last set at `site`. Gives their nodes."""


def magnitudes_of(arrays: Iterable[Array]) -> Magnitudes:
    flat = (array.astype("float64").ravel() for array in arrays)
    sums = [(float(abs(one).sum()), float(one @ one)) for one in flat]
    return sum(first for first, _ in sums), sum(second for _, second in sums)
