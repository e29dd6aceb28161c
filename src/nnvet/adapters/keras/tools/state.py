"""Keras's models and optimizers, for checkpoints and set-up. Their values are NumPy arrays."""

from typing import Any

import keras
import numpy as np

from nnvet.adapters.keras._compat import global_generator
from nnvet.adapters.state import FrameworkState, Stored
from nnvet.model.errors import InputError
from nnvet.model.machine import Framework


class _Keras(FrameworkState):
    def to_stored(self, thing: Any) -> Stored | None:
        return Stored.of(np.asarray(thing.numpy())) if isinstance(thing, keras.Variable) else None

    def state_of(self, thing: Any) -> Any:
        if isinstance(thing, keras.random.SeedGenerator):
            return thing.state
        if isinstance(thing, keras.Optimizer):
            return list(thing.variables)
        if not isinstance(thing, keras.Layer):
            return None
        if not (thing.built or thing.weights):
            raise InputError(f"{thing.name} is not built, so it has no weights: call it once first")
        optimizer = getattr(thing, "optimizer", None)
        trained = optimizer is not None and optimizer.built
        return {
            "weights": thing.weights,
            "seeds": _seeds(thing),
            "optimizer": optimizer if trained else None,
        }

    def load(self, thing: Any, state: Any) -> Any:
        if isinstance(thing, keras.Variable):
            thing.assign(state)
        elif isinstance(thing, keras.random.SeedGenerator):
            thing.state.assign(state)
        elif isinstance(thing, keras.Optimizer):
            _assign(thing.name, thing.variables, state)
        elif isinstance(thing, keras.Layer):
            _assign(thing.name, [*thing.weights, *_seeds(thing)], state["weights"] + state["seeds"])
            optimizer = getattr(thing, "optimizer", None)
            if optimizer is not None and state["optimizer"] is not None:
                if not optimizer.built:
                    optimizer.build(thing.trainable_variables)
                self.load(optimizer, state["optimizer"])
        else:
            return None
        return thing

    def random_state(self) -> Any:
        return global_generator(make=False)

    def set_random_state(self, state: Any) -> None:
        self.load(global_generator(make=True), state)

    def describe(self) -> Framework:
        return Framework("keras", keras.__version__, backend=backend())


def backend() -> str:
    return str(keras.backend.backend())


def _seeds(layer: Any) -> list[Any]:
    """The states of its seed generators, such as dropout's: the variables that are no weights."""
    others = {id(variable) for variable in (*layer.weights, *layer.metrics_variables)}
    return [variable for variable in layer.variables if id(variable) not in others]


def _assign(owner: str, variables: list[Any], values: list[Any]) -> None:
    if len(variables) != len(values):
        raise InputError(
            f"{owner} has {len(variables)} variables, and the checkpoint has {len(values)}; "
            "build it as it was built when it was saved"
        )
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


FRAMEWORK = _Keras()
