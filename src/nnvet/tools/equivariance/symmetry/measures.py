"""Relative errors: of an output against what it should be, and of a hidden value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.tools.equivariance.symmetry.groups import Family, Transform
from nnvet.tools.equivariance.symmetry.words import relabelled

_MASK_FILL = 1e4


class Shift(NamedTuple):
    multiples: frozenset[float]  # of the offset, by which elements moved; none if all stayed
    error: float  # how badly that describes them


def size_of(*arrays: Array) -> float:
    return max(_largest(_numbers(array)) for array in arrays)


def difference(first: Array, second: Array, floor: float = 0) -> float:
    """The largest difference, relative to the largest element or to `floor`."""
    if first.shape != second.shape or (np.isfinite(first) != np.isfinite(second)).any():
        return 1.0
    first, second = _numbers(first), _numbers(second)
    scale = max(_largest(first), _largest(second), floor)
    return _largest(first - second) / scale if scale else 0.0


def unsoundness(runs: Sequence[Array], transform: Transform) -> float:
    """How far a hidden value is from following `transform` in any fixed way.

    `runs` are its numbers on x, a.x, g.x and g.a.x. It is sound if the transform keeps its inner
    products, as every orthogonal action does. Under a translation it must stay or be shifted.
    """
    if transform.family is Family.TRANSLATION:
        return shift_of(runs[0], runs[2], transform.offset).error
    if len({array.size for array in runs}) > 1:
        return 1.0
    rows = _without_masks(runs).reshape(2, 2, -1)
    rows = rows / (_largest(rows) or 1)
    before, after = rows @ rows.conj().swapaxes(1, 2)
    scale = max(_largest(before), _largest(after)) or 1
    # After a normalisation, inner products feel only the square of a small error; gaps feel it all.
    gaps = np.linalg.norm(rows[:, 0] - rows[:, 1], axis=1)
    return max(_largest(before - after) / scale, float(np.ptp(gaps) / scale**0.5))


def reordering_error(runs: Sequence[Array], transform: Transform) -> float:
    """How far it is from holding the same elements in another order, as an edge list may."""
    plain, moved = runs[0], runs[2]
    if plain.size != moved.size:
        return 1.0
    pairs = (_without_masks([one, moved]) for one in labellings(plain, transform))
    return min(difference(*np.sort(pair)) for pair in pairs)


def labellings(array: Array, transform: Transform) -> list[Array]:
    """`array`, and what it becomes if it holds indices into a permuted set."""
    if array.dtype.kind not in "iu" or array.min(initial=0) < 0:
        return [array]
    fitting = (order for size, order in transform.orders.items() if array.max(initial=0) < size)
    return [array, *(relabelled(array, order) for order in fitting)]


def shift_of(plain: Array, moved: Array, offset: Array) -> Shift:
    if plain.shape != moved.shape:
        return Shift(frozenset(), 1.0)
    change, scale = _numbers(moved) - _numbers(plain), size_of(plain, moved) or 1
    # With xyz on an axis of their own, each point may have a weight of its own.
    fits = [
        _along(change, axis, offset) for axis, size in enumerate(change.shape) if size in (2, 3)
    ]
    multiples, misses = min([*fits, _in_any_layout(change, offset)], key=lambda fit: fit[1])
    is_still = _largest(change) < 1e-5 * scale
    amounts = [] if is_still else np.ravel(abs(multiples).round(4)).tolist()
    return Shift(frozenset(amounts) - {0}, misses / scale)


def _along(change: Array, axis: int, offset: Array) -> tuple[Array, float]:
    rows, step = np.moveaxis(change, axis, -1), offset[: change.shape[axis]]
    multiples = np.asarray(rows @ step / (step @ step))
    return multiples, _largest(rows - multiples[..., None] * step)


def _in_any_layout(change: Array, offset: Array) -> tuple[Array, float]:
    change, largest = np.abs(change), _largest(change)
    multiple = largest / _largest(offset)
    misses = np.minimum.reduce([np.abs(change - multiple * abs(step)) for step in (0, *offset)])
    # Elements that all move alike would fit some multiple, whatever moved them.
    is_uniform = bool((change[change > 1e-6 * largest] > (1 - 1e-5) * largest).all())
    fits = abs(multiple - 1) < 1e-3 or not is_uniform
    return np.array(multiple), _largest(misses) if fits else largest


def _without_masks(runs: Sequence[Array]) -> Array:
    """One row for each run. A mask's huge fill would drown every other element."""
    rows = _numbers(np.stack([array.ravel() for array in runs]))
    fill, *others = set(np.abs(rows).max(axis=1, initial=0))
    if others or fill < _MASK_FILL or runs[0].dtype.kind != "f":
        return rows
    return np.where(np.abs(rows) >= fill * (1 - 1e-3), 0, rows)


def _largest(numbers: Array) -> float:
    return float(np.abs(numbers).max(initial=0))


def _numbers(array: Array) -> Array:
    wide = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
    finite = np.isfinite(wide)
    return wide if finite.all() else np.where(finite, wide, 0)
