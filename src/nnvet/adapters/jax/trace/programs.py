"""A jitted function of the user's or of a library, as it was traced for one kind of arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

from nnvet.adapters.jax.trace.values import Scope, Traced
from nnvet.analysis.lineage import ancestors
from nnvet.model.graph import Role, Value
from nnvet.source.frames import is_users

# To wait for each step in turn keeps Python from running ahead, as Keras's `fit` does.
MOST_LAG = 16
MOST_LAG_BYTES = 32 << 20


@dataclass(eq=False)
class Program:
    name: str
    scope: Scope  # empty if the function was traced before the watch began
    names: Sequence[str] = ()  # of its inputs
    results: Sequence[Traced | None] = ()
    donated: Sequence[int] = ()  # the positions of the inputs that a call destroys
    given: Sequence[Any] = ()  # the shape and dtype of each input
    kinds: Sequence[Any] = ()  # the shape and dtype of each output
    size: int = 0  # in bytes, of the inputs of a call
    constants: int = 0  # how many inputs come ahead of the arguments
    calls: int = 0  # that ran it, as opposed to tracing it into another
    donates_data: bool = False  # whether its latest call destroyed more than its own results
    is_ahead_of_time: bool = False  # whether the script asked for it to be compiled
    is_linked: bool = False  # whether `results` have been given to the arrays of a call
    memory: dict[type, Any] = field(default_factory=dict)  # what each listener keeps about it

    @property
    def trains(self) -> bool:
        return self.scope.differentiates

    @property
    def is_users(self) -> bool:
        """Whether the script's own code ran inside it."""
        return self.trains or self.scope.runs_script

    @cached_property
    def lag(self) -> int:
        """How many calls may wait to be tested. Donated arrays cost nothing to hold on to."""
        held = self.size + size_of(self.kinds) - 2 * size_of([self.given[n] for n in self.donated])
        is_light = self.donated and self.loss is not None and held * MOST_LAG <= MOST_LAG_BYTES
        return MOST_LAG if is_light else 1

    @cached_property
    def learned(self) -> list[int]:
        """The positions of the outputs that gradients went into."""
        weights = {weight for one in self.scope.passes for weight in one.gradients}
        return [
            n
            for n, value in self._floats()
            if value.from_gradient or n in self.weights or not weights.isdisjoint(_sums(value))
        ]

    @cached_property
    def floats(self) -> list[int]:
        """The positions of the outputs that can be NaN."""
        return [
            n for n, kind in enumerate(self.kinds) if "float" in str(getattr(kind, "dtype", ""))
        ]

    @cached_property
    def weights(self) -> list[int]:
        """The positions of the outputs that are parameters after an update."""
        updates = self.trains or any(value.from_gradient for value in self.scope.inputs.values())
        return [n for n, value in self._floats() if updates and value.role is Role.PARAMETER]

    @cached_property
    def loss(self) -> int | None:
        """The position of the output that is the loss, or else of the first that is made of it."""
        losses = [one.loss for one in self.scope.passes]
        candidates = [
            (value not in losses, bool(value.shape), n)
            for n, value in self._floats()
            if value.from_loss and not value.from_gradient and value.role is not Role.PARAMETER
        ]
        return min(candidates)[-1] if candidates and self.trains else None

    def _floats(self) -> list[tuple[int, Traced]]:
        known = ((n, self.results[n]) for n in self.floats if n < len(self.results))
        return [(n, value) for n, value in known if value is not None]


def is_users_function(function: Any) -> bool:
    """As opposed to a library's wrapper, whose arguments the user has never seen."""
    code = getattr(function, "__code__", None)
    return code is None or is_users(code.co_filename)


def _sums(value: Value) -> Iterator[Value]:
    """What was added up to make `value`, as a weight's step and its noise are."""
    return ancestors(value, through=lambda one: bool(one.op and one.op.name in ("add", "sub")))


def size_of(arrays: Sequence[Any]) -> int:
    """In bytes. Takes arrays, or descriptions of them."""
    return sum(prod(one.shape) * one.dtype.itemsize for one in arrays if _is_sized(one))


def _is_sized(thing: Any) -> bool:
    """As opposed to a token, or a Python number that JAX has given a dtype."""
    return hasattr(thing, "dtype") and hasattr(thing, "shape")
