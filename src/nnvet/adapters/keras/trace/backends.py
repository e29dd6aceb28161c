"""What Keras's adapter asks of its back end's. These answers are JAX's; the others refine them."""

from typing import Any

import keras

from nnvet.hooks.patches import Function
from nnvet.model.graph import Component, Op
from nnvet.model.training_events import Optimizer

BACKEND: str = keras.backend.backend()

if BACKEND == "torch":
    from torch.compiler import is_dynamo_compiling

    from nnvet.adapters.torch._compat import dynamo_callback


def is_compiling() -> bool:
    """Whether a compiler is reading the Python that runs, so that nnvet must add nothing to it."""
    return BACKEND == "torch" and (is_dynamo_compiling() or bool(dynamo_callback()))


class Backend:
    # Whether its adapter is blind to the ops of a trial run, which builds a graph.
    needs_eager_retry = False

    def is_resting(self) -> bool:
        """Whether its adapter is letting models run unseen for now, to save time."""
        return False

    def quietly(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function whose ops are of no interest."""
        return function(*args, **kwargs)

    def introduce(self, layer: Any, component: Component) -> None:
        """Pass on what is known of a layer, to an adapter that keeps its own notes on layers."""

    def updated(self, optimizer: Optimizer, new_weights: list[Any]) -> None:
        """Tell of an update, to an adapter whose framework keeps gradients between passes."""

    def refuser(self, error: BaseException) -> Op | None:
        """The op that raised `error` in an eager retry."""
        return None
