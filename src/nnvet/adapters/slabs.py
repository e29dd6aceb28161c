"""Keeps small arrays outside the C heap.

Lasting small blocks between a step's activations split the gaps that those leave. That raised the
peak memory of a GPT-2 by a fifth.
"""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

SLAB_BYTES = 256 << 10  # many small copies to a system call, and little to waste
_ALIGNMENT = 16  # suits the widest dtype, complex128


class Slabs:
    """A slab is given back once no array in it is left."""

    def __init__(self) -> None:
        self._free: NDArray[np.uint8] = np.empty(0, np.uint8)

    def copy(self, array: NDArray[Any]) -> NDArray[Any]:
        size = -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        if size > len(self._free):
            # ACCESS_COPY: a forked child gets pages of its own.
            slab = mmap.mmap(-1, max(size, SLAB_BYTES), access=mmap.ACCESS_COPY)
            self._free = np.frombuffer(slab, np.uint8)
        kept = self._free[: array.nbytes].view(array.dtype).reshape(array.shape)
        self._free = self._free[size:]
        kept[...] = array
        return kept
