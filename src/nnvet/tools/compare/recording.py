"""What is kept of a run: a digest of each step, its printed lines, and a graph of a few steps."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

from nnvet.model.location import Span

Stack = tuple[Span, ...]  # the user's frames, innermost first
Settings = dict[str, Any]  # numbers, flags, short words, and tuples of those

FLOAT32 = 2.0**-23


class Role(StrEnum):
    COMPUTED = auto()
    MOVED = auto()  # its elements are its inputs', picked, joined or rearranged
    STATEMENT = auto()  # by Python or NumPy, which may have done either
    CARRIED = auto()  # it comes from steps that were not traced
    GENERATOR = auto()  # a random generator's state
    GRADIENT = auto()
    RATE = auto()


class Statistics(NamedTuple):
    """All but the last stay the same however the elements are arranged or repeated."""

    mean: float
    size: float  # the mean of the absolute values
    rms: float
    low: float
    high: float
    order: float  # the mean with fixed weights by position


@dataclass(slots=True, eq=False)
class Numbers:
    shape: tuple[int, ...]
    epsilon: float  # of its type, and 0 for integers
    statistics: Statistics | None  # None until the run has ended
    elements: Any = None  # a flat array, if it is small enough to keep


@dataclass(slots=True, eq=False)
class Call:
    """The user's call of a library's function or class, with the defaults filled in."""

    name: str
    stack: Stack
    settings: Settings
    is_class: bool = False


@dataclass(slots=True, eq=False)
class Node:
    """One value, and the op or statement that made it. Its inputs have lower numbers."""

    name: str
    role: Role
    stack: Stack
    stretch: int  # how many steps had begun; a step begins as its gradient is taken
    inputs: tuple[int, ...]
    numbers: Numbers | None
    settings: Settings = field(default_factory=dict)
    maker: Call | None = None  # that built the library's layer or optimizer which ran the op
    bound: Stack = ()  # the statements that then assigned or returned it, in order


class Digest(NamedTuple):
    """Of one step. What is unknown is NaN."""

    loss: float  # summed over the passes of the step
    size: float  # the sum of the weights' absolute values, before the update
    squares: float
    rate: float


@dataclass(slots=True)
class Line:
    """What one `print` wrote, less its own fixed words."""

    text: str
    span: Span
    stretch: int
    node: int | None = None
    clocks: int = 0  # how many of its parts come from a clock


@dataclass
class Recording:
    title: str = ""
    failure: str = ""  # why the script did not run to its end
    gaps: list[str] = field(default_factory=list)  # what nnvet failed to record
    steps: int = 0
    digests: dict[int, Digest] = field(default_factory=dict)  # of every step, or of every nth
    lines: list[Line] = field(default_factory=list)  # the first and the last
    nodes: list[Node] = field(default_factory=list)
    # The nodes of a traced step's "weights", "loss" and "gradients", by the step and that word.
    results: dict[tuple[int, str], list[int]] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    loop: Stack = ()  # where the last step began
    sources: dict[str, list[str]] = field(default_factory=dict)  # by file, in order of first use
