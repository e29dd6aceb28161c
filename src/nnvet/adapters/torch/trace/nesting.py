"""Swaps tensors for Values inside nested arguments, and back."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from nnvet.model.graph import Foreign, Value

_PLAIN = frozenset(
    {int, float, bool, complex, str, type(None), type(...)}
    | {torch.dtype, torch.device, torch.Size, torch.memory_format, torch.layout}
)
_MOST_PLAIN_ITEMS = 64  # a longer list of numbers is data, and no shape


def encode(thing: Any, on_tensor: Callable[[Tensor], Value], on_other: Callable[[Any], Any]) -> Any:
    kind = type(thing)
    if kind in _PLAIN:
        return thing
    if isinstance(thing, Tensor):
        return on_tensor(thing)
    if kind is tuple or kind is list:
        # A long list of numbers is data, which the record does not keep.
        if len(thing) <= _MOST_PLAIN_ITEMS or isinstance(thing[0], Tensor):
            return kind([encode(part, on_tensor, on_other) for part in thing])
    elif kind is dict:
        return {key: encode(part, on_tensor, on_other) for key, part in thing.items()}
    elif kind is slice:
        return slice(*encode((thing.start, thing.stop, thing.step), on_tensor, on_other))
    elif kind.__module__ == "numpy" and hasattr(kind, "__float__") and not hasattr(kind, "__len__"):
        return thing.item()
    return on_other(thing)


def decode(thing: Any, restore: Callable[[Any], Any]) -> Any:
    """Undo `encode`. `restore` gets each Value, and each thing that `on_other` gave."""
    kind = type(thing)
    if kind in _PLAIN:
        return thing
    if kind is tuple or kind is list:
        return kind([decode(part, restore) for part in thing])
    if kind is dict:
        return {key: decode(part, restore) for key, part in thing.items()}
    if kind is slice:
        return slice(*decode((thing.start, thing.stop, thing.step), restore))
    return restore(thing)


def as_foreign(thing: Any) -> Foreign:
    kind = type(thing)
    if kind.__module__ == "numpy" and hasattr(thing, "shape"):
        return Foreign(f"numpy.{kind.__name__}", str(thing.dtype), tuple(thing.shape))
    return Foreign(kind.__name__, shape=(len(thing),) if kind in (list, tuple) else None)


def tensors_in(thing: Any) -> list[Tensor]:
    """The tensors in a result, in a repeatable order."""
    if isinstance(thing, Tensor):
        return [thing]
    if isinstance(thing, dict):
        thing = tuple(dict.values(thing))
    if isinstance(thing, tuple | list):
        return [tensor for part in thing if type(part) not in _PLAIN for tensor in tensors_in(part)]
    return []
