"""What is known of the updates of weights, beyond the ops in the record."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnvet.model.graph import Op
from nnvet.model.location import NOWHERE, Site


@dataclass
class Updates:
    """In `Record.state`."""

    # An optimizer that its back end does not know, as Keras's: its name, epsilon and line.
    optimizer: str = ""
    epsilon: float | None = None
    built: Site = NOWHERE
    # The script's own writes to its weights in a recent step. Their inputs begin with the weight.
    writes: Sequence[Op] = ()
