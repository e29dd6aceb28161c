"""What one process of a job knows: of its copy of the weights, and that it is a child."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

from nnvet.model.events import Event
from nnvet.model.location import Site, Span

END = "end"  # in the place of a collective: the rank will issue no more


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


class Collective(NamedTuple):
    """This rank is about to issue one."""

    name: str  # with all that must be the same on every rank: "all_reduce of 4 bytes"
    group: str
    ranks: Callable[[], Sequence[int]]  # of the group
    waits: bool  # whether the script gets no further until all of them have issued it
    site: Site


@dataclass(slots=True)
class Progress:
    passes: int = 0  # forward passes of training that this rank has begun


class Leaving(Event):
    """This rank leaves its job in good order."""


class Issued(NamedTuple):
    """A `Collective` or an `END`, as the other ranks read it."""

    rank: int
    name: str
    group: str
    waits: bool
    passes: int
    step: int
    peers: list[int]  # the group's other ranks on this machine
    counts: Mapping[str, int]  # of the rank's collectives so far, by group
    stack: list[Any]  # the fields of the user's Spans, innermost first

    @property
    def number(self) -> int:
        return self.counts.get(self.group, 0)

    @property
    def spans(self) -> list[Span]:
        return [Span(*fields) for fields in self.stack]


@dataclass(eq=False)
class Parted(Event):
    """The latest collectives of two ranks, side by side. The last pair does not fit."""

    pairs: Sequence[tuple[Issued, Issued]]
