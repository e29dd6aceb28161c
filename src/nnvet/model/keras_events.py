"""Events about the traps of Keras and TensorFlow."""

from dataclasses import dataclass

from nnvet.model.events import Event
from nnvet.model.graph import Component, Op, Value
from nnvet.model.location import Site


@dataclass(eq=False)
class NoGradients(Event):
    """A gradient tape gave None for all that it was asked about."""

    loss: Value
    site: Site
    sources: tuple[Value, ...]
    untaped: tuple[Op, ...]  # those behind the loss that ran while the tape was not recording


@dataclass(eq=False)
class UsedUnbuilt(Event):
    """A Keras model's weights were wanted before it had any."""

    model: Component
    site: Site
    is_sequential: bool


@dataclass(eq=False)
class LossCalled(Event):
    """A Keras loss ran or was traced. The lineage of its inputs has one op for each layer."""

    op: Op
    recovers_logits: bool  # whether the back end undoes a last softmax or sigmoid by itself


class OwnLossCalled(LossCalled):
    """The loss is the user's own, and so does not say what it expects."""


@dataclass(eq=False)
class BackendChosenLate(Event):
    """KERAS_BACKEND was set to another back end after Keras had read it."""

    wanted: str
    used: str
    site: Site
    imported: Site
