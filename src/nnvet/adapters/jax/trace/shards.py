"""Sees into what `pmap` and `shard_map` run on each device."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun

from nnvet.hooks.patches import Function

Split = Mapping[int, Sequence[str]]  # by an array's axis, the mesh's axes that share it out


def is_mappable(eqn: JaxprEqn) -> bool:
    """Whether `vmap` can stand in for this `shard_map`, as it can for every `pmap`."""
    is_typed = any(map(eqn.params.get, ("check_vma", "check_rep", "rewrite")))
    return eqn.primitive.name == "shard_map" and (hasattr(jax, "set_mesh") or not is_typed)


def on_one_device(
    body: ClosedJaxpr, mesh: dict[str, int], ins: Sequence[Split], outs: Sequence[Split]
) -> Function:
    """Each axis of the mesh becomes a leading axis of the arrays, over which collectives reduce."""
    run: Any = jaxpr_as_fun(body)
    for name, size in reversed(mesh.items()):
        mapped = tuple(0 if name in _labels(split, 0) else None for split in ins)
        run = jax.vmap(run, mapped, 0, name, size)

    def shares(split: Split, axis: int) -> int:
        return math.prod(mesh[name] for name in split.get(axis, ()))

    def share_out(array: Any, split: Split) -> Any:
        labels = _labels(split, array.ndim)
        sizes = mesh | {axis: n // shares(split, axis) for axis, n in enumerate(array.shape)}
        order = [labels.index(label) for label in sizes if label in labels]
        return array.reshape([sizes[label] for label in labels]).transpose(order)

    def join(array: Any, split: Split) -> Any:
        shape = [n * shares(split, axis) for axis, n in enumerate(array.shape[len(mesh) :])]
        labels = _labels(split, len(shape))
        array = array[tuple(slice(None) if name in labels else 0 for name in mesh)]
        present = [label for label in (*mesh, *range(len(shape))) if label in labels]
        return array.transpose(list(map(present.index, labels))).reshape(shape)

    return lambda *arrays: list(map(join, run(*map(share_out, arrays, ins)), outs))


def _labels(split: Split, rank: int) -> list[Any]:
    """The axes of the mesh and of the array, in the order in which its elements lie."""
    axes = sorted({*split, *range(rank)})
    return [label for axis in axes for label in (*split.get(axis, ()), axis)]
