"""Lets one process of a job replay alone: on one device, with stand-ins for the others' shards."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun
from numpy.typing import NDArray

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.replay.meshes import without_mesh
from nnvet.adapters.jax.trace.arrays import is_key, is_local, is_readable
from nnvet.adapters.jax.trace.tape import Recovery, Run, Tape, is_deleted
from nnvet.engine.capture import UnfaithfulError

# Gives the elements of a shard that another process holds, from one of this process's own.
Fill = Callable[[NDArray[Any], np.random.Generator], NDArray[Any]]


def repeated(own: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """Keeps what each sample must obey, but makes samples equal."""
    return own


def typical(own: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """Makes samples differ and leaves out the extremes, but keeps nothing else."""
    ordered = np.unique(own)
    return random.choice(ordered[ordered.size // 4 :][: ordered.size // 2 + 1], own.shape)


class LocalRecovery(Recovery):
    def __init__(self, tape: Tape, fill: Fill) -> None:
        super().__init__(tape)
        # Between two calls, `pmap` wraps the same memory in new arrays.
        made = {_memory_of(one): one for run in self.runs for one in run.outputs}
        for run in self.runs:
            run.inputs = run.inputs and [made.get(_memory_of(one), one) for one in run.inputs]
        self.has_stood_in = False
        self._fill = fill
        self._random = np.random.default_rng(0)
        self._wholes: dict[int, Any] = {}
        self._compiled = cache(lambda code: jax.jit(jaxpr_as_fun(without_mesh(code))))

    def elements(self, array: Any) -> Any:
        if id(array) not in self._wholes:
            self._wholes[id(array)] = self._whole(super().elements(array))
        return self._wholes[id(array)]

    def run_again(self, run: Run, inputs: list[Any]) -> list[Any]:
        try:
            return list(self._compiled(run.params["jaxpr"])(*inputs))
        except Exception as error:
            raise UnfaithfulError(f"it does not run on one device: {error}") from None

    def _whole(self, array: Any) -> Any:
        if not isinstance(array, jax.Array):
            return array
        if is_key(array):
            bits = self._whole(_compat.bits_of_key(array))
            return jax.random.wrap_key_data(bits, impl=_compat.generator_of(array))
        device = jax.local_devices()[0]  # JAX then refuses any op that still names the mesh
        if is_readable(array):
            return jax.device_put(np.asarray(array), device)
        self.has_stood_in = True
        whole, shards = np.empty(array.shape, array.dtype), array.addressable_shards
        own = [np.asarray(shard.data) for shard in shards]
        for number, index in enumerate(array.sharding.devices_indices_map(array.shape).values()):
            whole[index] = self._fill(own[number % len(own)], self._random)
        for shard, elements in zip(shards, own, strict=True):
            whole[shard.index] = elements
        return jax.device_put(whole, device)


def _memory_of(array: Any) -> object:
    if is_local(array) or is_deleted(array) or is_key(array):
        return id(array)
    return array.addressable_data(0).unsafe_buffer_pointer(), array.shape, array.dtype
