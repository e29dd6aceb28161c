"""JAX's arrays as the record describes them."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from nnvet.adapters.jax import _compat
from nnvet.model.contents import Contents
from nnvet.model.graph import Op, Role, Value
from nnvet.model.location import NOWHERE, Site


@cache
def _is_a(dtype: Any, kind: Any) -> bool:
    return bool(jnp.issubdtype(dtype, kind))


def is_key(array: Any) -> bool:
    return _is_a(array.dtype, jax.dtypes.prng_key)


def is_inexact(array: Any) -> bool:
    dtype: Any = array.dtype if hasattr(array, "dtype") else type(array)
    return _is_a(dtype, jnp.inexact)


def to_numpy(array: Any) -> NDArray[Any]:
    """Floats that NumPy has no arithmetic for, such as bfloat16, come as float32."""
    if isinstance(array, jax.Array) and is_key(array):
        array = _compat.bits_of_key(array)
    elements = np.asarray(array)
    return elements.astype(np.float32) if elements.dtype.kind == "V" else elements


def is_finite(array: Any) -> bool:
    return not is_inexact(array) or bool(np.isfinite(to_numpy(array)).all())


def has_nan(array: Any, most: int | None = None) -> bool:
    """Looks at the first `most` elements, or at all."""
    return is_inexact(array) and bool(np.isnan(to_numpy(array).reshape(-1)[:most]).any())


def is_readable(array: Any) -> bool:
    """Whether `array` has numbers, all of which this process holds."""
    if isinstance(array, jax.core.Tracer) or not isinstance(array, jax.Array):
        return isinstance(array, np.ndarray | np.generic)
    return not array.is_deleted() and (array.is_fully_addressable or array.is_fully_replicated)


def own_part(array: Any) -> Any:
    """`array`, or else the shards of it that this process holds, one after another."""
    if is_local(array) or is_readable(array) or array.is_deleted() or not is_inexact(array):
        return array
    return np.concatenate([np.asarray(shard.data) for shard in array.addressable_shards])


def key_of(entry: Any) -> Any:
    """What one step of a path through a tree holds: a key, an index or the name of a field."""
    names = (name for name in ("key", "idx", "name") if hasattr(entry, name))
    return next((getattr(entry, name) for name in names), entry)


def is_local(array: Any) -> bool:
    """Whether no other process has a part in `array`. If one has, an op may be a collective."""
    return isinstance(array, jax.core.Tracer) or getattr(array, "is_fully_addressable", True)


def describe(array: Any, op: Op | None = None, site: Site = NOWHERE) -> Value:
    """A Value without contents, made by `op` or else first seen at `site`."""
    kind = _compat.typeof(array)
    shape, dtype = getattr(kind, "shape", ()), str(getattr(kind, "dtype", "token"))
    if op is None:
        return Value(shape, dtype, site=site, role=Role.INPUT)
    return Value(shape, dtype, op=op, site=op.site)


def with_contents(array: Any, op: Op | None = None, site: Site = NOWHERE) -> Value:
    value = describe(array, op, site)
    if value.dtype not in ("token", "void"):
        value.contents = Contents(partial(to_numpy, array))
    return value
