"""The one table of frameworks, by their top-level modules."""

import sys

from nnvet.adapters.framework import Framework
from nnvet.adapters.jax import Jax
from nnvet.adapters.keras import Keras
from nnvet.adapters.tf import TensorFlow
from nnvet.adapters.torch import Torch

FRAMEWORKS: dict[str, Framework] = {
    "torch": Torch(),
    "jax": Jax(),
    "tensorflow": TensorFlow(),
    "keras": Keras(),
}


def imported() -> dict[str, Framework]:
    """Keras is first here, because its layers are also its back end's modules."""
    names = ("keras", "torch", "tensorflow", "jax")
    return {name: FRAMEWORKS[name] for name in names if sys.modules.get(name)}
