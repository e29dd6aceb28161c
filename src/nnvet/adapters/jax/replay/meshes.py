"""Takes code off its mesh, so that the interpreter can see into it on one device."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, primitives
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.shards import on_one_device

_ONLY_PLACING = ("pvary", "sharding_constraint", "reshard")


def mesh_of(arrays: Iterable[Any]) -> Any:
    places = (getattr(array, "sharding", None) for array in arrays)
    return next((place.mesh for place in places if isinstance(place, NamedSharding)), None)


def place_of(var: Any, mesh: Any) -> NamedSharding:
    """On every device, unless its type says how it is shared out."""
    is_typed = getattr(mesh, "explicit_axes", None)
    return NamedSharding(mesh, var.aval.sharding.spec if is_typed else PartitionSpec())


def on_mesh(mesh: Any) -> AbstractContextManager[object]:
    """An op whose types name the axes of a mesh runs only within it, and others only without."""
    return jax.set_mesh(mesh) if hasattr(jax, "set_mesh") else nullcontext()


def as_vmap(eqn: JaxprEqn) -> ClosedJaxpr:
    body = eqn.params["jaxpr"]
    body = ClosedJaxpr(without_mesh(body) if hasattr(jax, "set_mesh") else body, [])
    whole = on_one_device(body, dict(eqn.params["mesh"].shape), *_compat.sharded_axes(eqn.params))
    kinds: list[Any] = [atom.aval for atom in eqn.invars]
    return jax.make_jaxpr(whole)(*(jax.ShapeDtypeStruct(one.shape, one.dtype) for one in kinds))


def without_mesh(thing: Any) -> Any:
    """A jaxpr, or a setting in one, whose types say nothing of devices."""
    if isinstance(thing, Jaxpr):
        return _plain_jaxpr(thing)
    if isinstance(thing, ClosedJaxpr):
        return thing.map_jaxpr(_plain_jaxpr)
    if isinstance(thing, Mesh):
        return _plain_call().params["ctx_mesh"]
    if type(thing) is tuple:
        return tuple(map(without_mesh, thing))
    return None if isinstance(thing, Sharding) else thing


def _plain_jaxpr(jaxpr: Jaxpr) -> Jaxpr:
    renewed: dict[int, Any] = {}

    def atoms(old: Sequence[Any]) -> list[Any]:
        for atom in (one for one in old if id(one) not in renewed):
            kind = jax.core.ShapedArray(atom.aval.shape, atom.aval.dtype, atom.aval.weak_type)
            if isinstance(atom, Literal):
                renewed[id(atom)] = Literal(np.array(atom.val, kind.dtype), kind)
            else:
                renewed[id(atom)] = _compat.variable_for(kind)
        return [renewed[id(atom)] for atom in old]

    def plain(eqn: JaxprEqn) -> Any:
        primitive, params = eqn.primitive, {k: without_mesh(v) for k, v in eqn.params.items()}
        if primitive.name == "shard_map":
            primitive, params = primitives.closed_call_p, {"call_jaxpr": as_vmap(eqn)}
        elif primitive is _plain_call().primitive:
            unplaced = _plain_call().params["in_shardings"]
            params["in_shardings"] = unplaced * len(eqn.invars)
            params["out_shardings"] = unplaced * len(eqn.outvars)
        elif primitive.name == "psum_invariant":
            primitive, params = jax.lax.psum_p, {**params, "axis_index_groups": None}
        elif primitive.name in _ONLY_PLACING:
            primitive, params = jax.lax.copy_p, {}
        ends = atoms(eqn.invars), atoms(eqn.outvars)
        return eqn.replace(*ends, primitive, params, ctx=_plain_call().ctx)

    variables = {key: atoms(getattr(jaxpr, key)) for key in ("constvars", "invars", "outvars")}
    renamed: Jaxpr = jaxpr.replace(**variables, eqns=list(map(plain, jaxpr.eqns)))
    return renamed


@cache
def _plain_call() -> Any:
    """An equation from outside any mesh, for its context and its settings."""
    return jax.make_jaxpr(jax.jit(lambda x: -x))(1.0).eqns[0]
