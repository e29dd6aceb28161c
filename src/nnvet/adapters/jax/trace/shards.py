"""Sees into what `pmap` and `shard_map` run on each device."""

from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.values import ANY_TRACE, Scope
from nnvet.hooks.patches import Function
from nnvet.model.kinds import Kind


def across_devices(recorder: Recorder, run: Function) -> None:
    """Bind a `shard_map`, whose body is the script's own code, and mark its loss and weights."""
    values, scope = recorder.values, Scope([], trace=ANY_TRACE)
    if not values.scopes:
        return
    arrays = list(values.inside(scope, run))
    inner = scope.results[-1] if scope.results and len(scope.results[-1]) == len(arrays) else []
    for array, share in zip(arrays, inner, strict=False):
        if share is not None and (share.from_loss or share.from_gradient):
            values.assign(array, values.derive("shard_map", Kind.OTHER, share, array))


def is_mappable(eqn: JaxprEqn) -> bool:
    """Whether `vmap` can stand in for this `shard_map`, as it can for every `pmap`."""
    if eqn.primitive.name != "shard_map":
        return False
    return len(eqn.params["mesh"].axis_names) == 1 and bool(_compat.sharded_axes(eqn.params))


def as_vmap(eqn: JaxprEqn) -> ClosedJaxpr:
    """For the interpreter."""
    [(name, devices)] = eqn.params["mesh"].shape.items()
    body, axes = ClosedJaxpr(eqn.params["jaxpr"], []), _compat.sharded_axes(eqn.params) or ()
    whole = on_one_device(body, name, devices, *axes)
    kinds: list[Any] = [atom.aval for atom in eqn.invars]
    return jax.make_jaxpr(whole)(*(jax.ShapeDtypeStruct(one.shape, one.dtype) for one in kinds))


def on_one_device(
    body: ClosedJaxpr, name: Any, devices: int, in_axes: Any, out_axes: Any
) -> Function:
    """An axis has a row for each device, and collectives reduce over it."""

    def whole(*arrays: Any) -> list[Any]:
        parts = [_split(*pair, devices) for pair in zip(arrays, in_axes, strict=True)]
        positions = [axis or 0 for axis in out_axes]
        results = jax.vmap(jaxpr_as_fun(body), in_axes, positions, name, devices)(*parts)
        return [_joined(*pair) for pair in zip(results, out_axes, strict=True)]

    return whole


def _split(array: Any, axis: int | None, devices: int) -> Any:
    if axis is None:
        return array
    before, (size, *after) = array.shape[:axis], array.shape[axis:]
    return array.reshape(*before, devices, size // devices, *after)


def _joined(array: Any, axis: int | None) -> Any:
    return array[0] if axis is None else jax.lax.collapse(array, axis, axis + 2)
