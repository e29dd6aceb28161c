"""How far apart two arrays are, relative to their size."""

import numpy as np

from nnvet.analysis.trees import Array


def size_of(*arrays: Array) -> float:
    return max(largest(finite_numbers(array)) for array in arrays)


def difference(first: Array, second: Array, floor: float = 0) -> float:
    """The largest difference, relative to the largest element or to `floor`."""
    if first.shape != second.shape or (np.isfinite(first) != np.isfinite(second)).any():
        return 1.0
    first, second = finite_numbers(first), finite_numbers(second)
    scale = max(largest(first), largest(second), floor)
    return largest(first - second) / scale if scale else 0.0


def largest(numbers: Array) -> float:
    return float(np.abs(numbers).max(initial=0))


def finite_numbers(array: Array) -> Array:
    """In double precision, with zeros for the elements that are not finite."""
    wide = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
    finite = np.isfinite(wide)
    return wide if finite.all() else np.where(finite, wide, 0)
