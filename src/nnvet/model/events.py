"""The moments at which adapters ask the rules to look."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from nnvet.model.graph import Call, Op, Value
from nnvet.model.location import NOWHERE, Site

Phase = Literal["forward", "backward", "optimizer"]


class Event:
    # Whether the event is one fault, so that only the best rule's answer is wanted.
    exclusive: ClassVar[bool] = False


@dataclass(eq=False)
class Crash(Event):
    """An exception that ended the script or one of its threads, or that it exited for."""

    exclusive = True

    error: BaseException
    op: Op | None = None  # the op that refused its inputs, if one did
    call: Call | None = None  # the innermost component call that the error left
    site: Site = NOWHERE  # the user's frames in the traceback
    # Each frame of the traceback, libraries' too, innermost first. `inputs` are the arrays among
    # its arguments, `outputs` those among its other locals, and `site` is where it was called.
    frames: tuple[Call, ...] = ()
    verdict: Value | None = None  # the truth value on which Python code decided to raise
    traps: tuple[Event, ...] = ()  # earlier mistakes that an adapter knows to bear on this error


@dataclass(eq=False)
class Measured(Event):
    """A traced stretch made a float scalar by a loss or a reduction, or a model returned one."""

    value: Value
    training: bool  # whether gradients were being recorded


@dataclass(eq=False)
class Backward(Event):
    """A traced loss was differentiated."""

    loss: Value
    site: Site
    # The norm of each trainable parameter's gradient; None where it has no gradient at all.
    gradients: Mapping[Value, float | None] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Step:
    """A training step, traced or not. Too frequent for rules, which read `Record.known_steps`."""

    number: int  # from 0
    loss: float | None = None
    gradient_norm: float | None = None
    learning_rate: float | None = None
    site: Site = NOWHERE  # of the update
    optimizer: Site = NOWHERE  # where the optimizer was built


@dataclass(slots=True, eq=False)
class Entered:
    """A component's call begins. Too frequent for rules, which read `Op.call`."""

    call: Call


@dataclass(slots=True, eq=False)
class Left:
    call: Call


@dataclass(eq=False)
class NonFinite(Event):
    """A loss, a gradient or an updated weight is NaN or infinite.

    `value` is the bad value. Its lineage has `contents` as far as the step could be traced.
    """

    exclusive = True

    value: Value
    phase: Phase
    site: Site  # where it was noticed
    step: int
    learning_rate: float | None = None
    batch: Mapping[str, Value] = field(default_factory=dict)
    subject: str = ""  # what `value` is, if not what `phase` implies: "a result"
    unverified: str = ""  # why no faithful trace of the step exists, if none does
    from_elsewhere: bool = False  # whether this process's own share of the step was finite
    # What else the adapter knows, as JSON: "saved" (a file), "scan_iteration", ...
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Joined(Event):
    """This process has become a rank of a distributed job."""

    rank: int
    size: int
    job: str = ""  # the same in all its ranks, and in no other job that is running on this machine
    address: str = ""  # where the ranks meet, if they may have been started without a launcher


@dataclass(eq=False)
class Review(Event):
    """The run goes on, and what is settled by now is wanted, in case it never reaches its `End`.

    Answering uses up no state, and an answer is one that later steps will not take back.
    """


@dataclass(eq=False)
class End(Event):
    """The watch is over."""

    completed: bool  # False after a crash or a signal
