"""What one process of a job knows: of its copy of the weights, and that it is a child."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from nnvet.model.events import Event
from nnvet.model.location import Span


class Resumed(Event):
    """This process is a child, and is watched from here on: it has begun, or ended a task."""


class Deed(StrEnum):
    """What a line did that can set replicas apart."""

    BYPASS = auto()  # ran the model without its wrapper, so that gradients were not averaged
    NO_SYNC = auto()  # held the averaging off until after the update
    CAST = auto()  # gave the weights new tensors, of which the wrapper knows nothing
    UPDATE = auto()
    SCHEDULE = auto()
    CLIP = auto()
    LOAD = auto()
    WRITE = auto()  # wrote to a weight or a gradient in place


@dataclass(frozen=True, slots=True)
class Act:
    deed: Deed
    span: Span
    first_pass: int


@dataclass(frozen=True, slots=True)
class Weight:
    name: str
    size: int
    built: Span | None
    optimizer: Span | None
    peers: list[int]  # the ranks with which a wrapper keeps it in step; empty if none does


@dataclass(frozen=True, slots=True)
class Sample:
    """The weights as a backward pass found them."""

    number: int  # of the pass
    step: int
    norms: list[float]
    learning_rate: float | None


@dataclass(slots=True)
class Replica:
    """Sent once, as the process joins its job, and filled in from then on."""

    weights: list[Weight] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    acts: list[Act] = field(default_factory=list)
    # Whether the rank takes its share of one data set, or exchanges gradients by hand.
    shares_work: bool = False
