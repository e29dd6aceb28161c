"""Sees into what `pmap` and `shard_map` run on each device."""

from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun

from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.hooks.patches import Function
from nnvet.model.kinds import Kind


def across_devices(recorder: Recorder, run: Function) -> None:
    """Bind a `shard_map`, whose body is the script's own code, and mark its loss and weights."""
    values, results = recorder.values, run()
    # The body is traced afresh, and so counts as a function of the outermost `jit`.
    traced = values.scopes[0].results if len(values.scopes) == 1 else []
    arrays = list(results)
    inner = traced[-1] if traced and len(traced[-1]) == len(arrays) else []
    for array, share in zip(arrays, inner, strict=False):
        if share is not None and (share.from_loss or share.from_gradient):
            values.assign(array, values.derive("shard_map", Kind.OTHER, share, array))


def is_mappable(eqn: JaxprEqn) -> bool:
    """Whether `vmap` can stand in for this `shard_map`, as it can for every `pmap`."""
    if eqn.primitive.name != "shard_map":
        return False
    return len(eqn.params["mesh"].axis_names) == 1 and not eqn.params["check_vma"]


def as_vmap(eqn: JaxprEqn) -> ClosedJaxpr:
    """For the interpreter: an axis has a row for each device, and collectives reduce over it."""
    [(name, devices)] = eqn.params["mesh"].shape.items()
    body = jaxpr_as_fun(ClosedJaxpr(eqn.params["jaxpr"], []))
    in_axes, out_axes = (
        [next((axis for axis, part in enumerate(spec) if part), None) for spec in eqn.params[key]]
        for key in ("in_specs", "out_specs")
    )

    def whole(*arrays: Any) -> list[Any]:
        parts = [_split(*pair, devices) for pair in zip(arrays, in_axes, strict=True)]
        positions = [axis or 0 for axis in out_axes]
        results = jax.vmap(body, in_axes, positions, name, devices)(*parts)
        return [_joined(*pair) for pair in zip(results, out_axes, strict=True)]

    kinds: list[Any] = [atom.aval for atom in eqn.invars]
    return jax.make_jaxpr(whole)(*(jax.ShapeDtypeStruct(one.shape, one.dtype) for one in kinds))


def _split(array: Any, axis: int | None, devices: int) -> Any:
    if axis is None:
        return array
    before, (size, *after) = array.shape[:axis], array.shape[axis:]
    return array.reshape(*before, devices, size // devices, *after)


def _joined(array: Any, axis: int | None) -> Any:
    return array[0] if axis is None else jax.lax.collapse(array, axis, axis + 2)
