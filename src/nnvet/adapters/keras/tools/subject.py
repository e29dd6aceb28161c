"""The capture of a Keras model, which builds on that of its back end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import keras
import numpy as np

from nnvet.adapters.keras import _compat
from nnvet.analysis.trees import Arrays, leaves, with_leaves
from nnvet.engine.isolation import Guard, Isolation
from nnvet.engine.subject import Subject, Trial, is_blank, shake
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches
from nnvet.model.errors import InputError
from nnvet.model.graph import Call, Component
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import constructor_site, current_site, is_users, site_of
from nnvet.source.standins import call_from

_births: IdentityMap[Any, Site] = IdentityMap()


def note_construction(patches: Patches) -> None:
    def of_layer(original: Function) -> Function:
        def note(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            _births[layer] = constructor_site(layer)
            return original(layer, *args, **kwargs)

        return note

    def of_operation(original: Function) -> Function:
        def note(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
            _births.setdefault(operation, current_site())
            return original(operation, *args, **kwargs)

        return note

    patches.wrap(keras.Layer, _compat.LAYER_MADE, of_layer)
    patches.wrap(keras.Operation, "symbolic_call", of_operation)


def is_array(thing: object) -> bool:
    return isinstance(thing, np.ndarray) or bool(keras.ops.is_tensor(thing))


def subject_of(model: Callable[..., Any], args: tuple[Any, ...]) -> Subject | None:
    if not leaves(args, is_array):
        return None
    return subject_class()(model, with_tensors(args))


def with_tensors(tree: Any) -> Any:
    arrays = leaves(tree, lambda thing: isinstance(thing, np.ndarray))
    return with_leaves(tree, {path: _as_tensor(array) for path, array in arrays.items()})


def _as_tensor(array: Any) -> Any:
    """NumPy's floats come as float64, which a layer would narrow at once."""
    dtype = keras.config.floatx() if array.dtype.kind == "f" else None
    return keras.ops.convert_to_tensor(array, dtype)


def _backends_subject() -> type[Subject]:
    match backend := keras.backend.backend():
        case "torch":
            from nnvet.adapters.torch.tools.subject import TorchSubject

            return TorchSubject
        case "jax":
            from nnvet.adapters.jax.tools.subject import JaxSubject

            return JaxSubject
        case "tensorflow":
            from nnvet.adapters.tf.tools.subject import TensorFlowSubject

            return TensorFlowSubject
    raise InputError(f"nnvet cannot test a model on the Keras back end {backend!r}")


@cache
def subject_class() -> type[Subject]:
    base: Any = _backends_subject()

    class KerasSubject(base):  # type: ignore[misc]
        packages = (*base.packages, "keras")

        @classmethod
        def state_of(cls, model: Any) -> dict[str, Any]:
            """The variables include random seeds. On JAX, a step passes the weights in too."""
            is_jax = keras.backend.backend() == "jax"
            variables = [one for one in model.variables if is_jax or not one.trainable]
            values = cls.kept([keras.ops.convert_to_tensor(one.value) for one in variables])
            pairs = list(zip(variables, values, strict=True))
            return {**super().state_of(model), "variables": pairs}

        def isolation(self, trial: Trial, guard: Guard) -> Isolation:
            def with_layers(thing: Any, undo: ExitStack) -> object | None:
                """The scope sees to variables, and a layer keeps what its first call builds."""
                kind = type(thing)
                is_unbuilt = issubclass(kind, keras.Layer) and not thing.built
                is_left = is_unbuilt or issubclass(kind, keras.Variable)
                return thing if is_left else guard(thing, undo)

            isolation: Isolation = super().isolation(trial, with_layers)
            return isolation

        def call(self, trial: Trial) -> Any:
            with _Layers(self, trial).watched():
                return super().call(trial)

        def gradients(self, trial: Trial, weights: Arrays) -> Any:
            with _Layers(self, trial).watched():
                return super().gradients(trial, weights)

    return KerasSubject


class _Layers:
    """Keeps the layers' variables as they are, and runs each layer from the line that made it."""

    def __init__(self, subject: Subject, trial: Trial) -> None:
        self._subject, self._trial = subject, trial
        # PyTorch's subject sees layers as modules, and JAX's sees no call as it runs.
        self._trace = trial.trace if keras.backend.backend() == "tensorflow" else None
        self._scope = keras.StatelessScope(_earlier_variables(subject))
        self._running: list[Any] = []  # layers

    @contextmanager
    def watched(self) -> Iterator[None]:
        patches = Patches()
        patches.wrap(keras.Layer, "__call__", self._calling_layer)
        patches.wrap(keras.Operation, "__call__", _calling_operation)
        # A model may declare a length that none of its layers needs. Each layer checks for itself.
        patches.wrap(keras.Model, _compat.CHECK_INPUTS, lambda original: lambda *given: None)
        try:
            with self._scope:
                yield
        finally:
            patches.undo()

    def _calling_layer(self, original: Function) -> Function:
        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self._running:
                self._vary(layer, kwargs)
            if isinstance(layer, keras.layers.Dropout) and not self._trial.dropout:
                args, kwargs = args[:1], {**kwargs, "training": False}
            is_direct = site_of(sys._getframe(1)).direct
            place = NOWHERE if is_direct else _births.get(layer, NOWHERE)
            # A layer's own parts were made with it, and belong to the line that called it.
            is_part = bool(self._running) and place == _births.get(self._running[-1])
            return call_from(NOWHERE if is_part else place, run, layer, *args, **kwargs)

        def run(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._running.append(layer)
            entered = self._enter(layer)
            try:
                return original(layer, *args, **kwargs)
            finally:
                self._running.pop()
                if self._trace and entered:
                    self._trace.leave(entered)

        return call

    def _enter(self, layer: Any) -> Call | None:
        if self._trace is None:
            return None
        is_own = is_users(type(layer).call.__code__.co_filename)
        built, path = _births.get(layer, NOWHERE), ".".join(one.name for one in self._running)
        call = Call(
            Component(type(layer).__name__, built, path, is_users=is_own), current_site(), {}
        )
        self._trace.enter(call)
        return call

    def _vary(self, model: Any, kwargs: dict[str, Any]) -> None:
        if self._trial.other_mode:
            kwargs["training"] = not kwargs.get("training")
            self._subject.changed.add("other_mode")
        for variable in model.trainable_variables if self._trial.shaken else ():
            if self._scope.get_current_value(variable) is None and is_blank(variable.numpy()):
                moved = (variable.numpy() + shake(variable.shape)).astype(variable.dtype)
                self._scope.add_update((variable, keras.ops.convert_to_tensor(moved)))
                self._subject.changed.add("shaken")


def _earlier_variables(subject: Subject) -> Any:
    """During a `fit` on JAX, the variables themselves are empty."""
    start = subject.start
    is_needed = start and (start.is_current or keras.backend.backend() == "jax")
    return start.state["variables"] if start and is_needed else None


def _calling_operation(original: Function) -> Function:
    """A functional model runs an operation long after the line that wrote it."""

    def call(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
        place = NOWHERE if isinstance(operation, keras.Layer) else _births.get(operation, NOWHERE)
        return call_from(place, original, operation, *args, **kwargs)

    return call
