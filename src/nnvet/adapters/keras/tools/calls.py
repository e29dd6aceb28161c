"""Hears the outermost calls of layers. A compiled step of `fit` is its back end's to hear."""

from typing import Any

import keras

from nnvet.adapters.calls import CHECK, Calls, ModelCall
from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.tools.subject import subject_class, with_tensors
from nnvet.adapters.keras.trace.backends import is_compiling
from nnvet.analysis.trees import flatten
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.patches import Patches


def listen(calls: Calls, patches: Patches) -> None:
    def describe(layer: Any, /, *args: Any, **kwargs: Any) -> ModelCall | None:
        is_symbolic = any(isinstance(one, keras.KerasTensor) for one in flatten((args, kwargs)))
        if is_symbolic or _compat.in_symbolic_scope():
            return None
        args, kwargs = with_tensors(subject_class().kept((args, kwargs)))
        training = bool(kwargs.get("training"))
        return calls.new("model", subject_class(), layer, args, kwargs, training)

    def tell(proceed: Proceed, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        call = calls.described(describe, layer, *args, **kwargs)
        with calls.in_model():
            result = proceed(layer, *args, **kwargs)
        returned(call, result)

    def tell_stateless(
        proceed: Proceed, layer: Any, trainable: Any, others: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        """This is how JAX's steps call a model. It takes the variables first, and returns them."""
        variables = (*layer.trainable_variables, *layer.non_trainable_variables)
        own = {name: given for name, given in kwargs.items() if name != "return_losses"}
        values = zip(variables, (*trainable, *others), strict=True)
        with keras.StatelessScope(values, initialize_variables=False):
            call = calls.described(describe, layer, *args, **own)
        with calls.in_model():
            result = proceed(layer, trainable, others, *args, **kwargs)
        returned(call, result[0])

    def returned(call: ModelCall | None, result: Any) -> None:
        if call:  # a first call has only now made them
            call.weights = call.function.trainable_variables  # type: ignore[attr-defined]
        calls.returned(call, result)

    def is_heard() -> bool:
        return not is_compiling() and calls.is_heard()

    patches.wrap(keras.Layer, "__call__", calls.hooks.around(CHECK, tell, is_heard))
    patches.wrap(keras.Layer, "stateless_call", calls.hooks.around(CHECK, tell_stateless, is_heard))
    built = after(lambda optimizer, variables: calls.note_optimizer(optimizer, variables))
    patches.wrap(_compat.BaseOptimizer, "build", calls.hooks.around(CHECK, built))
