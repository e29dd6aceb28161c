"""Every use of Keras's private API. Each name is looked up when it is first used."""

import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any

from nnvet.adapters.loading import variables_of

BaseOptimizer: Any
CompileLoss: Any
EpochIterator: Any
in_symbolic_scope: Callable[[], bool]

_PLACES = {
    "BaseOptimizer": "optimizers.base_optimizer:BaseOptimizer",
    "CompileLoss": "trainers.compile_utils:CompileLoss",
    "EpochIterator": "trainers.epoch_iterator:EpochIterator",
    "in_symbolic_scope": "backend.common.symbolic_scope:in_symbolic_scope",
}

# A generator method that yields (first step, last step, iterator of batches), on every back end.
EPOCH_STEPS = "_enumerate_iterator"
# The last thing that a layer's constructor calls. Keras reads the constructor's own signature.
LAYER_MADE = "_initialize_tracker"

COMPUTE_LOSS = "_compute_loss"  # the model's method through which a stock step gets its loss
PURGE = "_purge_model_variables"  # the model's method that hands its state over to JAX's steps
TRIAL_RUN = "compute_output_spec"  # the back end's way to run a function for the shapes it gives


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = _private(_PLACES[name])
    return globals()[name]


@cache
def _private(place: str) -> Any:
    return pkgutil.resolve_name(f"keras.src.{place}")


def backend() -> Any:
    return _private("backend:")


def nn_ops() -> Any:
    """Where every cross-entropy ends up, however it was asked for."""
    return getattr(backend(), "ops", backend()).nn


def parts_of(layer: Any) -> list[Any]:
    """`layer` and every layer inside it."""
    return list(layer._flatten_layers())


def own_weights(layer: Any) -> dict[str, Any]:
    """The back end's array behind each trainable variable of `layer` itself, by name."""
    scope = _private("backend.common.stateless_scope:get_stateless_scope")()
    found = (
        (v, None if scope is None else scope.get_current_value(v))
        for v in layer._trainable_variables
    )
    return {v.name: v._value if array is None else array for v, array in found}


def arrays_of(variables: Any) -> list[Any]:
    """The back end's own variable behind each. None on JAX, which has new arrays at each step."""
    is_lasting = backend().backend() != "jax"
    return [getattr(variable, "_value", variable) for variable in variables if is_lasting]


def weights_of(optimizer: Any) -> list[Any]:
    """Those that it was built for."""
    return list(optimizer._trainable_variables)


def declares_input(layer: Any) -> bool:
    """Whether it was given `input_shape`."""
    return hasattr(layer, "_input_shape_arg")


def global_generator(make: bool) -> Any:
    """What `keras.random` draws from without a seed. Making it draws from Python's generator."""
    seeds = _private("random.seed_generator:")
    if make:
        return seeds.global_seed_generator()
    name = getattr(seeds, "GLOBAL_SEED_GENERATOR", "global_seed_generator")
    return _private("backend.common.global_state:get_global_attribute")(name)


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


def refused_weight(error: BaseException) -> tuple[Any, Any, Any] | None:
    """The layer, its variable and the saved array, if `set_weights` or `load_weights` raised."""
    found = variables_of(error, "Layer.set_weights")
    variable, saved = found.get("variable"), found.get("value")
    # A file is read to its end, and the errors on the way are kept for one message.
    if kept := variables_of(error, "_raise_loading_failure"):
        assigning = variables_of(kept["ex_error"], "Variable.assign")
        found = {"self": kept["ex_saveable"]}
        variable, saved = assigning.get("self"), assigning.get("value")
    layers = parts_of(found["self"]) if hasattr(found.get("self"), "_flatten_layers") else []
    owners = (one for one in reversed(layers) if any(own is variable for own in one.weights))
    return next(((owner, variable, saved) for owner in owners), None)
