"""Events about the habits that JAX punishes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from nnvet.model.events import Event
from nnvet.model.graph import Call, Value
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Tally


@dataclass(eq=False)
class Copied(Event):
    """`x.at[index].set(...)` or its like made a changed copy. Sent once for each place."""

    maker: str  # "an .at[] update", "apply_updates"
    subject: str  # what was copied: "array", "model"
    site: Site
    plain_frames: int  # how many of its frames call each other with no `jit` or `vmap` between


@dataclass(eq=False)
class Restarted(Tally):
    """Every call of a training step was given the same arrays for a part of what it updates."""

    function: str
    are_weights: bool  # or else the optimizer's state
    names: Sequence[str]  # of the arguments
    site: Site
    calls: int = 0


@dataclass(eq=False)
class Bypassed(Event):
    """The function that `grad` differentiated read none of the argument that it was given."""

    loss: Value
    weights: Sequence[Value]
    site: Site


@dataclass(frozen=True, eq=False)
class Draw:
    """One call of a sampler."""

    name: str  # "normal"
    site: Site


@dataclass(eq=False)
class KeyReused(Event):
    """One draw of random numbers had the same key on each turn of a loop, and the turns add up."""

    draw: Draw
    loop: Literal["steps", "epochs", "turns", "compiled", "examples"]
    stale: Site  # where a fresh key was due
    period: int = 1  # in steps


@dataclass(eq=False)
class KeyShared(Event):
    """Two draws had one key, and their numbers met."""

    first: Draw
    second: Draw
    meeting: Site
    are_equal: bool  # as opposed to correlated


@dataclass(eq=False)
class Compiled(Event):
    """How one line's calls of a jitted function fared. Sent when the watch ends."""

    function: str
    site: Site
    jitted: Site = NOWHERE  # where `jit` was applied
    trains: bool = False
    calls: int = 0
    compiles: int = 0
    seconds: float = 0.0  # in the calls that compiled
    # How many compiles each change brought: "function", "shape", "static", "structure",
    # or "model" for a new function of new shapes.
    reasons: dict[str, int] = field(default_factory=dict)
    # The arguments that differed between the last two compiles, as they were each time.
    changed: Mapping[str, tuple[str, str]] = field(default_factory=dict)


@dataclass(eq=False)
class InitShapeMismatch(Event):
    """A Flax Linen layer was handed a parameter that `init` made for another shape."""

    weight: Value
    needed: tuple[int, ...]
    init: Call  # of the whole model
    now: Call
    has_fitted: bool  # whether an earlier call after `init` took the parameter


@dataclass(eq=False)
class Unbatched(Event):
    """Linen's `init` failed on its example, and runs if that is given a batch axis."""

    model: str
    example: Value
    site: Site
