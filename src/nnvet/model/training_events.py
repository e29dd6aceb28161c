"""Events about a training loop that runs without an error."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from nnvet.model.events import Event
from nnvet.model.graph import Component, Value
from nnvet.model.location import NOWHERE, Site, Span


@dataclass(eq=False)
class Tally(Event):
    """What has been counted so far. Sent at each `Review`, and once more when the watch ends.

    Before it is final, a rule answers only what later steps cannot take back.
    """

    is_final: bool = field(default=False, kw_only=True)


@dataclass(eq=False)
class WeightsChanged(Event):
    """Parameters that had no gradient in a traced pass are not forgotten after all.

    They got a gradient in another pass or follow a moving average ("trained"), or were loaded
    from a checkpoint ("set").
    """

    parameters: Sequence[Value]
    how: Literal["trained", "set"]


@dataclass(eq=False)
class ReadOut(Event):
    """The script took a value out of the framework, such as predictions or a count of hits."""

    value: Value


@dataclass(eq=False)
class Scheduled(Event):
    """How a scheduler has been used. Sent at each `Review`, and when the watch ends."""

    optimizer: Site
    built: Site
    peak: float  # the rate that its factors apply to, or that it is to reach
    follows_metric: bool = False
    by_hand: bool = (
        False  # there is no scheduler, so `peak` is the rate that the optimizer was given
    )
    length: int | None = None  # in turns, if the rate rises again after that
    given: float = 0.0  # the rate that the optimizer was built with
    came_late: bool = False  # whether its optimizer had made updates before it was built
    stepped: Site = NOWHERE
    turns: int = 0
    updates: int = 0  # by its optimizer, since it was built


@dataclass
class UpdateFaults:
    """One way for an update to go wrong: how often it did, and the lines of the latest time."""

    count: int = 0
    chances: int = 0  # updates since the first time, up to the latest
    first: int = 0
    backward: Site = NOWHERE
    update: Site = NOWHERE
    culprit: Site = NOWHERE


@dataclass(eq=False)
class Cycled(Tally):
    """How one optimizer's gradients were made, applied and cleared."""

    optimizer: Site
    passes: int = 0  # backward passes that reached its weights
    updates: int = 0
    zeroings: int = 0  # of all its weights
    # The latest of each.
    backward: Site = NOWHERE
    zeroing: Site = NOWHERE
    # Updates that applied a gradient which...
    repeated: UpdateFaults = field(
        default_factory=UpdateFaults
    )  # an earlier update had applied already
    leaked: UpdateFaults = field(
        default_factory=UpdateFaults
    )  # was left by another optimizer's loss
    emptied: UpdateFaults = field(default_factory=UpdateFaults)  # had been cleared altogether
    thinned: UpdateFaults = field(
        default_factory=UpdateFaults
    )  # lacked passes that had been cleared unused
    wiped_passes: int = 0
    stray_update: Site = NOWHERE  # belongs here, but went to another optimizer for the second time
    had_gradients: bool = False  # at any of its updates
    uncovered: bool = False  # whether a module was cleared that has only some of its weights
    is_one_loop: bool = True  # whether all its updates came from one line
    moved: bool = False  # whether its weights changed, though it made no update
    read: bool = False  # whether the script looked at gradients


# Why weights that no optimizer holds seem meant to be trained.
Reason = Literal[
    "unregistered",  # `holder` keeps them in a plain `attribute`
    "rebuilt",  # they are made anew in each forward pass
    "elsewhere",  # the optimizer's own weights have no part in the loss
    "added",  # they joined the optimizer's model after it was built
    "unfrozen",  # they were frozen when it was built
    "doubled",  # the optimizer holds the same weights as another
    "unsorted",  # the optimizer has a group without any weights
    "omitted",  # it holds nothing of their model
]


@dataclass(eq=False)
class Untrained(Tally):
    """Weights get gradients, but no optimizer holds them and they never change."""

    parameters: Sequence[Value]
    reason: Reason
    optimizer: Site
    update: Site
    are_newer: bool = False  # than the optimizer
    came_late: bool = False  # whether they were made once training had begun
    holder: Component | None = None
    attribute: str = ""


@dataclass(eq=False)
class ModeSet(Event):
    """The script took a model out of evaluation mode."""


@dataclass(eq=False)
class SecondLook(Event):
    """A model in training mode is given the batch that it has just been trained on."""

    site: Site


@dataclass(eq=False)
class BatchRepeated(Event):
    """A model in training mode is given one batch again, with no update since, and no gradients."""

    site: Site


@dataclass(eq=False)
class UpdatedInEval(Event):
    """A model is being trained in evaluation mode, and nothing suggests that this is meant."""

    model: Component
    switch: Site
    call: Site
    updates: int
    effects: Collection[str]  # of its layers, which the mode switches off: "dropout"


@dataclass(eq=False)
class GraphsKept(Event):
    """The graphs of many passes are alive at once, and their number is rising."""

    graphs: int
    kept: Sequence[Value]  # losses and outputs of those passes that the script still holds
    carriers: Sequence[Site]  # of ops that took in their own result of an earlier pass
    hooks: Sequence[Span]  # a line in each of the user's forward hooks
    site: Site  # of the backward pass, or of the model's call if there is none
    evaluating: bool


@dataclass
class Loaders:
    """Where the loader was built that each of the script's lines last drew a batch from."""

    by_site: dict[Site, Site] = field(default_factory=dict)


@dataclass(eq=False)
class WorkersRepeat(Event):
    """A training loader's workers repeat each other."""

    loader: Site
    workers: int
    # What they draw from: an attribute's or a global's name, or a library's global generator.
    # Empty if all that is known is that their batches are equal.
    generator: str
    is_global: bool
    code: Sequence[Span]  # a line in each of the user's scopes in which it may be set up
    across_epochs: bool = False  # only one epoch's workers repeat those of the epoch before
