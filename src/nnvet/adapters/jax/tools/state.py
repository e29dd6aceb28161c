"""JAX's arrays and pytrees, for checkpoints and set-up."""

import sys
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import jax
import numpy as np

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.arrays import key_of
from nnvet.adapters.state import FrameworkState, Stored
from nnvet.model.machine import Framework


class _Jax(FrameworkState):
    def to_stored(self, thing: Any) -> Stored | None:
        if not isinstance(thing, jax.Array):
            return None
        if jax.numpy.issubdtype(thing.dtype, jax.dtypes.prng_key):
            bits = np.asarray(jax.random.key_data(thing))
            return Stored(bits, f"key:{_compat.generator_of(thing)}")
        return Stored.of(np.asarray(thing))

    def from_stored(self, stored: Stored) -> Any:
        if stored.dtype.startswith("key:"):
            bits = jax.numpy.asarray(stored.array)
            return jax.random.wrap_key_data(bits, impl=stored.dtype.removeprefix("key:"))
        return jax.numpy.asarray(stored.as_numpy())

    def load(self, thing: Any, state: Any) -> Any:
        if isinstance(thing, jax.Array) and len(thing.devices()) > 1:
            return jax.device_put(state, thing.sharding)
        return None

    def children_of(self, thing: Any) -> Mapping[Any, Any] | None:
        if not _is_node(thing):
            return None
        children, _ = _one_level(thing)
        # An activation function, as Equinox keeps among its leaves, is code and not state.
        return {
            key: child for key, child in children.items() if not callable(child) or _is_node(child)
        }

    def with_children(self, thing: Any, children: Mapping[Any, Any]) -> Any:
        old, structure = _one_level(thing)
        twin = structure.unflatten([children.get(key, child) for key, child in old.items()])
        nnx = sys.modules.get("flax.nnx")
        if not (nnx and isinstance(thing, nnx.Variable | _compat.nnx_object())):
            return twin
        # Flax NNX's pytrees are shared by reference, as PyTorch's modules are.
        nnx.update(thing, twin if isinstance(twin, nnx.Variable | nnx.State) else nnx.state(twin))
        return thing

    def describe(self) -> Framework:
        devices = tuple(one.device_kind for one in jax.devices() if one.platform != "cpu")
        plugins = metadata.entry_points(group="jax_plugins").names
        cuda = next((name.partition("cuda")[2] for name in plugins if "cuda" in name), "")
        return Framework("jax", jax.__version__, devices, cuda)


def disable_jit() -> None:
    jax.config.update("jax_disable_jit", True)


def _is_node(thing: Any) -> bool:
    return not jax.tree_util.all_leaves([_as_tree(thing)])


def _as_tree(thing: Any) -> Any:
    """Before Flax 0.11, an NNX object is no pytree, but its state is."""
    nnx = sys.modules.get("flax.nnx")
    if nnx and isinstance(thing, _compat.nnx_object()) and jax.tree_util.all_leaves([thing]):
        return nnx.state(thing)
    return thing


def _one_level(node: Any) -> tuple[dict[Any, Any], Any]:
    node = _as_tree(node)
    pairs, structure = jax.tree_util.tree_flatten_with_path(
        node, is_leaf=lambda part: part is not node
    )
    return {_key(*path): child for path, child in pairs}, structure


def _key(entry: Any) -> Any:
    """A mapping's own key, which may be a number; else the name of a field or an index."""
    is_own = isinstance(entry, jax.tree_util.DictKey)
    return entry.key if is_own else str(key_of(entry))


FRAMEWORK = _Jax()
