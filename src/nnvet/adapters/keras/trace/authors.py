"""Whose code a layer runs."""

from functools import cache
from inspect import isfunction
from typing import Any

import keras

from nnvet.source.frames import is_users

_SETTING_UP = {"__init__", "build", "compute_output_shape", "get_config"}


def is_stock(layer: Any) -> bool:
    """Whether a layer is Keras's own, and runs no code of the user's or of another library."""
    is_container = isinstance(layer, keras.Model | keras.layers.Lambda | keras.layers.Pipeline)
    methods = _methods_at_work(layer.__class__)
    return not is_container and all(one.__module__.startswith("keras.") for one in methods)


def is_own(operation: Any) -> bool:
    """Whether the user wrote what a layer, a symbolic operation or a loss computes."""
    codes = (getattr(one, "__code__", None) for one in _methods_at_work(operation.__class__))
    return any(is_users(code.co_filename) for code in codes if code)


@cache
def _methods_at_work(kind: Any) -> list[Any]:
    """A subclass of a layer may keep `call`, and replace a method that it calls."""
    if issubclass(kind, keras.Model) or not issubclass(kind, keras.Layer):
        return [kind.call]
    stock = next(base for base in kind.__mro__ if base.__module__.startswith("keras."))
    added = (vars(base).items() for base in kind.__mro__ if base not in stock.__mro__)
    methods = [(name, one) for items in added for name, one in items if isfunction(one)]
    replaced = (one for name, one in methods if name not in _SETTING_UP and hasattr(stock, name))
    return [kind.call, *replaced]
