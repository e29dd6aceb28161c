"""What a value of the running script looks like, in any framework."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

ARRAY, INTEGER, SIZES, LAYER = "array", "integer", "sizes", "layer"
_MOST_PARTS = 32  # a longer container is data, and is not looked into


@dataclass(frozen=True, slots=True)
class Look:
    """Two values that look alike are taken to bring the same crash about, or neither does."""

    kind: str
    shape: tuple[int | None, ...] = ()
    dtype: str = ""
    detail: Hashable = None


def is_array(thing: object) -> bool:
    kind = type(thing)
    is_shaped = hasattr(kind, "shape") and hasattr(kind, "dtype")
    return is_shaped and not isinstance(thing, Integral | float)


def look_of(thing: Any) -> Look:
    if thing is None or isinstance(thing, bool | float | str | slice):
        return Look(type(thing).__name__, detail=repr(thing))
    if isinstance(thing, Integral):
        return Look(INTEGER, detail=int(thing))
    if is_array(thing):
        return Look(ARRAY, tuple(thing.shape), str(thing.dtype), _array_detail(thing))
    if isinstance(thing, Mapping) and len(thing) <= _MOST_PARTS:
        return Look("mapping", detail=tuple((str(k), look_of(v)) for k, v in thing.items()))
    if isinstance(thing, list | tuple) and len(thing) <= _MOST_PARTS:
        parts = tuple(map(look_of, thing))
        are_sizes = all(part.kind in (INTEGER, "NoneType") for part in parts)
        kind = SIZES if are_sizes else "sequence"
        return Look(kind, (len(parts),), detail=(isinstance(thing, list), parts))
    is_layer = callable(thing) and hasattr(thing, "__dict__") and not hasattr(thing, "__name__")
    return Look(LAYER if is_layer else type(thing).__name__, detail=object())  # like no other


def _array_detail(array: Any) -> Hashable:
    """What else makes an op refuse an array: its layout, place and graph, and an index's range."""
    detail: list[object] = [type(array).__module__.partition(".")[0]]
    with suppress(Exception):  # only PyTorch's arrays have these
        detail += [array.requires_grad, array.device.type, array.is_contiguous()]
    if "float" not in str(array.dtype):
        with suppress(Exception):  # it is empty, or stands for values that are not known yet
            detail += [int(array.min()), int(array.max()), int(array.sum())]
    return tuple(detail)
