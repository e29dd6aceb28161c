"""Lets the recorder see the functions that are not jitted, and the primitives under the rest."""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.vocabulary import of_function, of_primitive
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind

# Each of these checks its arguments in Python, or is lost in the primitives that it binds.
_NUMPY = """arange zeros ones full empty eye linspace zeros_like ones_like full_like concatenate
    concat hstack vstack stack split array_split reshape squeeze expand_dims repeat tile
    broadcast_to einsum pad take flip roll"""
_NN = "softmax logsumexp gelu one_hot dot_product_attention"
_BARE = {name: getattr(jax.nn, name) for name in _NN.split()}
_METHODS = "reshape squeeze repeat __getitem__"
_LOSSES = {
    "cross_entropy": """softmax_cross_entropy safe_softmax_cross_entropy
        softmax_cross_entropy_with_integer_labels""",
    "binary_cross_entropy": "sigmoid_binary_cross_entropy",
    "mse": "l2_loss squared_error",
    "huber": "huber_loss",
}
# Their functions are traced before they are bound, and `Scopes` has linked their results.
_CONTROL_FLOW = {"scan", "while", "cond", "remat2"}


def watch_functions(recorder: Recorder, patches: Patches) -> None:
    classes = _compat.array_class(), jax.core.Tracer
    _watch_activations(recorder, jax.nn, _NN.split(), patches)
    places = [(jnp, _NUMPY), (jax.image, "resize"), (jax.lax, "stop_gradient")]
    for owner, names in [*places, *((cls, _METHODS) for cls in classes)]:
        for name in names.split():
            patches.wrap(owner, name, observed(recorder, name, of_function(name)))
    patches.wrap(jax.lax, "stop_gradient", recorder.hook(_for_each_leaf))
    for name in ("array", "asarray"):
        patches.wrap(jnp, name, recorder.hook(partial(_convert, recorder), recorder.listens))
    for kind in list(_compat.binders()):
        patches.wrap(kind, "bind", recorder.hook(partial(_bind, recorder), recorder.listens))


def watch_aliases(recorder: Recorder, library: str, patches: Patches) -> None:
    """If a library was imported before the watch, its `softmax` is still the bare one."""
    module = sys.modules[library]
    bare = [name for name in _NN.split() if vars(module).get(name) is _BARE[name]]
    _watch_activations(recorder, module, bare, patches)


def _watch_activations(
    recorder: Recorder, module: ModuleType, names: list[str], patches: Patches
) -> None:
    """A model may hold one of these, and Equinox would print it as a "wrapped function"."""
    for name in names:
        patches.wrap(module, name, observed(recorder, name, of_function(name)))
        del getattr(module, name).__wrapped__


def watch_losses(recorder: Recorder, patches: Patches) -> None:
    for loss, names in _LOSSES.items():
        for name in names.split():
            make = observed(recorder, name, (loss, Kind.LOSS))
            wrap_exported(patches, "optax.losses", name, make)


def wrap_exported(
    patches: Patches, module: str, name: str, make: Callable[[Function], Function]
) -> None:
    """Also in the top package, unless that is still being imported and so will take the wrapper."""
    top = sys.modules[module.partition(".")[0]]
    # A private module keeps the original if it can, so that earlier references still pickle.
    owners = [top] if "._" in module and name in vars(top) else [sys.modules[module], top]
    for owner in owners:
        if name in vars(owner):
            patches.wrap(owner, name, make)


def observed(
    recorder: Recorder, spelling: str, meaning: tuple[str, Kind]
) -> Callable[[Function], Function]:
    def call(proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        describe = partial(recorder.describe, spelling, meaning, proceed.original, args, kwargs)
        recorder.observe(partial(proceed, *args, **kwargs), describe, _same)

    return recorder.hook(call)


def _for_each_leaf(proceed: Proceed, /, x: Any) -> None:
    """One op for each array of a tree, so that each keeps its own lineage."""
    proceed.original = partial(jax.tree.map, proceed.original)
    proceed(x)


def _convert(recorder: Recorder, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
    def describe() -> Op:
        source = args[0] if args else None
        if isinstance(source, jax.Array):
            return recorder.describe("astype", of_function("astype"), None, args[:1], {})
        if isinstance(source, list | tuple) and source and isinstance(source[0], jax.Array):
            return recorder.describe("stack", of_function("stack"), None, source, {"axis": 0})
        return recorder.describe("array", of_function("array"), None, args[:1], {})

    recorder.observe(partial(proceed, *args, **kwargs), describe, _same)


def _bind(
    recorder: Recorder, proceed: Proceed, primitive: Primitive, /, *args: Any, **params: Any
) -> None:
    def describe() -> Op:
        if name := _compat.bound_function(args, params):  # with its own derivative, such as relu
            arrays = [one for one in args if type(one).__name__ != "WrappedFun"]
            return recorder.describe(name, of_function(name), None, arrays, {})
        return recorder.describe(primitive.name, of_primitive(primitive.name), None, args, params)

    if primitive.name != "shard_map":  # whose body is the script's own code
        run = partial(proceed, primitive, *args, **params)
        recorder.observe(run, describe, None if primitive.name in _CONTROL_FLOW else _same)


def _same(results: Any) -> Any:
    return results
