"""The facts of a training loop that runs without an error, in the same words for every framework.

An event says what happened, never whether it was right. An adapter may skip the steps that only
repeat earlier ones, so counts are of the steps that were watched.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from nnvet.model.events import Event
from nnvet.model.graph import Call, Component, Op, Value
from nnvet.model.location import NOWHERE, Site, Span


@dataclass(eq=False)
class Tally(Event):
    """What has been counted so far. Sent at each `Review`, and once more when the watch ends.

    Before it is final, a rule answers only what later steps cannot take back.
    """

    is_final: bool = field(default=False, kw_only=True)


@dataclass(eq=False)
class Optimizer:
    """Stands for one of the script's, and lives as long. Built nowhere if updates are by hand."""

    built: Site
    holds_weights: bool = True  # Keras's and Optax's are handed theirs at each update


@dataclass(eq=False)
class Built(Event):
    optimizer: Optimizer


@dataclass(eq=False)
class Differentiated(Event):
    """A backward pass added to gradients that stay with the weights. `Backward` has the ops."""

    site: Site
    # Whose weights it reached, and whether they still had gradients from before an update.
    reached: Mapping[Optimizer, bool]
    is_finite: bool
    sees_readings: bool  # whether a `GradientsRead` would have been sent since the pass before


@dataclass(eq=False)
class GradientsRead(Event):
    by_script: bool  # or else by an optimizer


@dataclass(eq=False)
class Cleared(Event):
    """An optimizer's gradients were cleared: all, unless through a module that has only a part."""

    optimizer: Optimizer
    site: Site
    through: Literal["optimizer", "module", "part", "hand"]


@dataclass(eq=False)
class Updated(Event):
    optimizer: Optimizer
    site: Site
    has_gradients: bool = True
    is_blank: bool = False  # whether nothing was put in the place of gradients that were cleared
    is_replaced: bool = False  # whether they are of the script's own making
    wants_next: bool = False  # a rule sets this to have the next step watched as well


@dataclass(eq=False)
class WeightsChanged(Event):
    """Sent at least once for each weight and way, where the adapter can see it.

    "trained": they got a gradient in a pass that was not traced, or follow a moving average.
    "updated": something other than an optimizer that holds them wrote to them during training.
    "set": they were loaded, or frozen.
    """

    parameters: Sequence[Value]
    how: Literal["trained", "updated", "set"]
    holder: Optimizer | None = None


@dataclass(eq=False)
class Written(Event):
    """In one of the first steps, the script wrote to an array in place, outside every model."""

    op: Op


@dataclass(eq=False)
class WeightsRead(Event):
    """Weights were used outside a training step."""

    weights: Sequence[Value]
    written: int  # the step of the newest numbers among them
    step: int
    site: Site
    is_captured: bool = False  # whether a compiled function has them as constants
    sees_all: bool = True  # whether other readings are being told too


@dataclass(eq=False)
class ModeSet(Event):
    """The script switched a model between training and evaluation."""

    site: Site
    training: bool
    is_scripts: bool = True  # as opposed to a library's, which loads a trained model


@dataclass(eq=False)
class Called(Event):
    """An outermost model ran. Sent where it is traced, follows a `ModeSet`, or repeats a batch."""

    model: Component
    site: Site
    training: bool
    has_gradients: bool
    # "trained": the latest that had gradients; "repeated": given here before, in this very step.
    batch: Literal["trained", "repeated"] | None = None


@dataclass(eq=False)
class ModelUpdated(Event):
    """An optimizer is about to update a model, or a part of one, that is in evaluation mode."""

    model: Component
    switch: ModeSet
    call: Site
    share: float  # of its weights, that the optimizer trains
    effects: Collection[str]  # of its layers, which the mode switches off: "dropout"
    has_statistics: bool  # False if it has batch normalisation, and that has never seen a batch
    is_part: bool  # of a model in training mode
    wants_next: bool = False  # as in `Updated`


@dataclass(eq=False)
class LayerRan(Event):
    """A layer that depends on the mode ran, where no op's arguments tell the mode."""

    call: Call
    output: Value
    effect: str  # that training mode has: "dropout", "batch normalisation"
    training: bool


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


# Why weights that no optimizer holds seem meant to be trained.
Reason = Literal[
    "unregistered",  # `holder` keeps them in a plain `attribute`
    "rebuilt",  # they are made anew in each forward pass
    "frozen",  # the optimizer's own weights need no gradient
    "unused",  # they are of the same model, but have no part in the loss
    "elsewhere",  # they are of another model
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
class GraphsKept(Event):
    """The graphs of many passes are alive at once, and their number is rising."""

    graphs: int
    kept: Sequence[Value]  # losses and outputs of those passes that the script still holds
    carriers: Sequence[Site]  # of ops that took in their own result of an earlier pass
    hooks: Sequence[Span]  # a line in each of the user's forward hooks
    site: Site  # of the backward pass, or of the model's call if there is none
    evaluating: bool


@dataclass(eq=False)
class Drawn(Event):
    """A line drew a batch from a loader, for the first time or from another than before."""

    site: Site
    loader: Site  # where it was built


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
