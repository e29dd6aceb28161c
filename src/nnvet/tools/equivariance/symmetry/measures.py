"""Relative errors: of an output against what it should be, and of a hidden value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnvet.analysis.distance import difference, finite_numbers, largest, size_of
from nnvet.analysis.trees import Array
from nnvet.tools.equivariance.symmetry.groups import Family, Transform
from nnvet.tools.equivariance.symmetry.words import relabelled

_MASK_FILL = 1e4


class Shift(NamedTuple):
    multiples: frozenset[float]  # of the offset, by which elements moved; none if all stayed
    error: float  # how badly that describes them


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
    rows = rows / (largest(rows) or 1)
    before, after = rows @ rows.conj().swapaxes(1, 2)
    scale = max(largest(before), largest(after)) or 1
    # After a normalisation, inner products feel only the square of a small error; gaps feel it all.
    gaps = np.linalg.norm(rows[:, 0] - rows[:, 1], axis=1)
    return max(largest(before - after) / scale, float(np.ptp(gaps) / scale**0.5))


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
    change, scale = finite_numbers(moved) - finite_numbers(plain), size_of(plain, moved) or 1
    # With xyz on an axis of their own, each point may have a weight of its own.
    fits = [
        _along(change, axis, offset) for axis, size in enumerate(change.shape) if size in (2, 3)
    ]
    multiples, misses = min([*fits, _in_any_layout(change, offset)], key=lambda fit: fit[1])
    is_still = largest(change) < 1e-5 * scale
    amounts = [] if is_still else np.ravel(abs(multiples).round(4)).tolist()
    return Shift(frozenset(amounts) - {0}, misses / scale)


def _along(change: Array, axis: int, offset: Array) -> tuple[Array, float]:
    rows, step = np.moveaxis(change, axis, -1), offset[: change.shape[axis]]
    multiples = np.asarray(rows @ step / (step @ step))
    return multiples, largest(rows - multiples[..., None] * step)


def _in_any_layout(change: Array, offset: Array) -> tuple[Array, float]:
    change, most = np.abs(change), largest(change)
    multiple = most / largest(offset)
    misses = np.minimum.reduce([np.abs(change - multiple * abs(step)) for step in (0, *offset)])
    # Elements that all move alike would fit some multiple, whatever moved them.
    is_uniform = bool((change[change > 1e-6 * most] > (1 - 1e-5) * most).all())
    fits = abs(multiple - 1) < 1e-3 or not is_uniform
    return np.array(multiple), largest(misses) if fits else most


def _without_masks(runs: Sequence[Array]) -> Array:
    """One row for each run. A mask's huge fill would drown every other element."""
    rows = finite_numbers(np.stack([array.ravel() for array in runs]))
    fill, *others = set(np.abs(rows).max(axis=1, initial=0))
    if others or fill < _MASK_FILL or runs[0].dtype.kind != "f":
        return rows
    return np.where(np.abs(rows) >= fill * (1 - 1e-3), 0, rows)
