"""What only a framework can tell of a batch: its stock losses, and the data of its own loop."""

import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nnvet.adapters.calls import Calls, ModelCall
from nnvet.analysis.trees import Array, Arrays, Path, leaves
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches
from nnvet.model.location import Site

CHECK = "batches"
MOST_ELEMENTS = 1 << 24  # of one array: a large batch of images, but not a language model's logits


@dataclass(eq=False)
class Loss:
    """A loss or a metric that holds the model's output against a target."""

    kind: str  # as `Kind.LOSS` names it; by hand, the op that compares: "sub", "eq", "gather"
    site: Site  # on Keras, of `compile`
    target: Array
    prediction: Array | None = None  # None if it is too large, or inside a compiled step
    expects: str = ""  # "logits", "probabilities" or "log-probabilities", where it says
    ignored: int | None = None  # the label that does not count
    reduction: str = "mean"
    weights: Array | None = None  # of each sample or position
    is_masked: bool = False  # whether anything else may keep some of its terms from counting
    path: Path | None = None  # of the call's argument that is the target, if one is


@dataclass
class Fed:
    """A batch that a framework's own loop gave to its step."""

    model: Any
    training: bool
    inputs: Arrays
    losses: list[Loss] = field(default_factory=list)


@dataclass
class Tap:
    """Between the adapters and the one who listens to batches."""

    calls: Calls
    compared: Callable[[Loss], None]
    wants_targets: Callable[[], bool]  # whether the operands of a loss by hand should be kept
    # Set by an adapter: what its loop fed to this call. It has no inputs if the call is no step.
    fed: Callable[[ModelCall], Fed | None] = lambda call: None

    def attach(self, patches: Patches) -> None:
        def listen(name: str) -> None:
            importlib.import_module(f"nnvet.adapters.{name}.tools.batches").listen(self, patches)

        for name in ("torch", "keras"):
            attach = self.calls.hooks.callback(CHECK, partial(listen, name))
            patches.on_undo(when_imported(name, attach))


def load_in_process(patches: Patches) -> None:
    """PyTorch's loaders start no workers, so that a data set's code runs where it can be seen."""

    def attach() -> None:
        from nnvet.adapters.torch.tools.batches import without_workers

        without_workers(patches)

    when_imported("torch", attach)


def is_array(thing: Any) -> bool:
    """Of any framework."""
    return hasattr(type(thing), "__array__") and hasattr(thing, "dtype")


def as_numpy(thing: Any, most: int = MOST_ELEMENTS) -> Array | None:
    """None if it is too large, or has no plain numbers. It may share the memory of `thing`."""
    try:
        if math.prod(thing.shape) > most:
            return None
        if "torch" in sys.modules and hasattr(thing, "detach"):
            from nnvet.adapters.torch.trace.contents import to_numpy

            thing = to_numpy(thing.detach())
        array = np.asarray(thing)
        array = array.astype(np.float32) if array.dtype.kind == "V" else array  # bfloat16
    except (TypeError, ValueError, RuntimeError):  # sparse, ragged, a key, or a tracer
        return None
    return array if array.dtype.kind in "biuf" else None


def arrays_in(tree: Any, path: Path = ()) -> dict[Path, Array]:
    found = {at: as_numpy(leaf) for at, leaf in leaves(tree, is_array, path).items()}
    return {at: array for at, array in found.items() if array is not None}
