"""Every use of Keras's private API."""

from typing import Any

from keras.src import backend
from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.optimizers.base_optimizer import BaseOptimizer
from keras.src.random import seed_generator
from keras.src.trainers.compile_utils import CompileLoss
from keras.src.trainers.epoch_iterator import EpochIterator

__all__ = ["BaseOptimizer", "CompileLoss", "EpochIterator", "in_symbolic_scope"]

# A generator method that yields (first step, last step, iterator of batches), on every back end.
EPOCH_STEPS = "_enumerate_iterator"
# The last thing that a layer's constructor calls. Keras reads the constructor's own signature.
LAYER_MADE = "_initialize_tracker"

COMPUTE_LOSS = "_compute_loss"  # the model's method through which a stock step gets its loss
PURGE = "_purge_model_variables"  # the model's method that hands its state over to JAX's steps
TRIAL_RUN = (backend, "compute_output_spec")  # runs a function for the shapes that it gives

nn_ops = backend.ops.nn  # where every cross-entropy ends up, however it was asked for


def parts_of(layer: Any) -> list[Any]:
    """`layer` and every layer inside it."""
    return list(layer._flatten_layers())


def own_weights(layer: Any) -> dict[str, Any]:
    """The back end's array behind each trainable variable of `layer` itself, by name."""
    scope = get_stateless_scope()
    found = ((v, scope and scope.get_current_value(v)) for v in layer._trainable_variables)
    return {v.name: v._value if array is None else array for v, array in found}


def declares_input(layer: Any) -> bool:
    """Whether it was given `input_shape`."""
    return hasattr(layer, "_input_shape_arg")


def global_generator(make: bool) -> Any:
    """What `keras.random` draws from without a seed. Making it draws from Python's generator."""
    if make:
        return seed_generator.global_seed_generator()
    return global_state.get_global_attribute(seed_generator.GLOBAL_SEED_GENERATOR)


def has_schedule(optimizer: Any) -> bool:
    return callable(optimizer._learning_rate)


def loss_settings(loss: Any) -> dict[str, Any]:
    return dict(getattr(loss, "_fn_kwargs", {}))


def graph_inputs(model: Any) -> list[Any]:
    """The symbolic inputs of a functional or a built sequential model."""
    return list(getattr(getattr(model, "_functional", model), "_inputs", ()))


def maker_of(tensor: Any) -> Any:
    """The layer or operation that gave a symbolic tensor."""
    history = getattr(tensor, "_keras_history", None)
    return history and history.operation
