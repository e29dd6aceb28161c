"""Every use of Keras's private API. Each name is looked up when it is first used."""

import pkgutil
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, count, islice
from typing import Any

import keras

from nnvet.adapters.loading import variables_of
from nnvet.hooks.patches import Function, Patches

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

# The last thing that a layer's constructor calls. Keras reads the constructor's own signature.
LAYER_MADE = "_initialize_tracker"

CHECK_INPUTS = "_assert_input_compatibility"  # a layer's method, against its `input_spec`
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


def _is_before(minor: int) -> bool:
    return tuple(map(int, keras.__version__.split(".")[:2])) < (3, minor)


def wrap_epochs(patches: Patches, make: Callable[[Function], Function]) -> None:
    """Wrap what yields (first step, last step, iterator of batches) for an `EpochIterator`."""
    kind = _private(_PLACES["EpochIterator"])
    if not _is_before(7):
        patches.wrap(kind, "_enumerate_iterator", partial(_pairs, make) if _is_before(11) else make)
    elif keras.backend.backend() == "tensorflow":
        kind = _private("backend.tensorflow.trainer:TFEpochIterator")
        patches.wrap(kind, "enumerate_epoch", partial(_pairs, make))
    else:
        patches.wrap(kind, "enumerate_epoch", partial(_lists, make))


def _pairs(make: Callable[[Function], Function], original: Function) -> Function:
    """Before 3.11, the last step is not told."""
    steps = make(lambda epoch: ((first, first, batches) for first, batches in original(epoch)))
    return lambda epoch: ((first, batches) for first, _, batches in steps(epoch))


def _lists(make: Callable[[Function], Function], original: Function) -> Function:
    """In 3.6, each step comes with a list of its own batches."""

    def with_iterator(epoch: Any) -> Iterator[tuple[int, Any]]:
        batches = chain.from_iterable(own for _, own in original(epoch))
        return ((first, batches) for first in count(0, epoch.steps_per_execution))

    def with_lists(epoch: Any) -> Iterator[tuple[int, Any]]:
        for first, batches in _pairs(make, with_iterator)(epoch):
            if not (own := list(islice(batches, epoch.steps_per_execution))):
                return
            yield first, own

    return with_lists


def draws_inside_steps() -> bool:
    return _is_before(7) and keras.backend.backend() == "tensorflow"


def draws_its_batch(step: Any) -> bool:
    """Whether it is Keras's own compiled function of an iterator."""
    is_compiled = type(step).__module__.startswith("tensorflow.")
    return is_compiled and step.python_function.__name__ == "one_step_on_iterator"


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
    is_lasting = keras.backend.backend() != "jax"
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
        assigning = variables_of(kept["ex_error"], _private("backend:Variable.assign").__qualname__)
        found = {"self": kept["ex_saveable"]}
        variable, saved = assigning.get("self"), assigning.get("value")
    layers = parts_of(found["self"]) if hasattr(found.get("self"), "_flatten_layers") else []
    owners = (one for one in reversed(layers) if any(own is variable for own in one.weights))
    return next(((owner, variable, saved) for owner in owners), None)
