"""The one table of frameworks, by their top-level modules."""

import sys
from functools import partial
from typing import TYPE_CHECKING

from nnvet.adapters.framework import Framework
from nnvet.adapters.jax import Jax
from nnvet.adapters.keras import Keras
from nnvet.adapters.tf import TensorFlow
from nnvet.adapters.torch import Torch
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches

if TYPE_CHECKING:
    from nnvet.adapters.calls import Calls

FRAMEWORKS: dict[str, Framework] = {
    "torch": Torch(),
    "jax": Jax(),
    "tensorflow": TensorFlow(),
    "keras": Keras(),
}


def listen(calls: "Calls", patches: Patches) -> None:
    """To each framework, as the script imports it. Call this once any watch has started."""
    for name, framework in FRAMEWORKS.items():
        attach = calls.hooks.callback(f"{name}-calls", partial(framework.listen, calls, patches))
        patches.on_undo(when_imported(name, attach))


def imported() -> dict[str, Framework]:
    """Keras is first here, because its layers are also its back end's modules."""
    names = ("keras", "torch", "tensorflow", "jax")
    return {name: FRAMEWORKS[name] for name in names if sys.modules.get(name)}
