"""Tests on the rows of arrays: the samples along their first axis."""

from collections.abc import Sequence

import numpy as np

from nnvet.analysis.trees import Array

_MOST_COMPARED = 1 << 16  # elements, to which a line is fitted


def flat(array: Array) -> Array:
    return array.reshape(len(array) if array.ndim else 1, -1)


def keys_of(array: Array) -> Array:
    """A number for each row, which a cast to float32 or trailing zeros do not change."""
    with np.errstate(all="ignore"):
        bits = (flat(array).astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    odd = np.arange(1, 2 * bits.shape[1], 2, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = bits * odd
    keys: Array = ((mixed ^ (mixed >> np.uint64(29))) * odd).sum(1)
    return keys


def share_in(rows: Array, others: Array) -> float:
    return float(np.isin(keys_of(rows), keys_of(others)).mean())


def affine_map(before: Array, after: Array) -> tuple[Array, Array] | None:
    """The gain and the offset, for each element of a row, if `after` is `before` rescaled.

    `after` may be only the first rows. One row alone has a map for each channel, or one in all.
    """
    is_head = before.shape[1:] == after.shape[1:] and after.ndim > 1 and len(before) > len(after)
    before = before[: len(after)] if is_head else before
    if before.size != after.size or after.size < 8:
        return None
    rows = max(_MOST_COMPARED // after[0].size, 8)
    x, y = (one.reshape(after.shape)[:rows].astype(float) for one in (before, after))
    every = tuple(range(after.ndim))
    for axes in (every, every[:-1], every[1:], (0, *every[2:]), (0,)):
        dx, dy = x - x.mean(axes, keepdims=True), y - y.mean(axes, keepdims=True)
        variance = (dx * dx).mean(axes, keepdims=True)
        gain = (dx * dy).mean(axes, keepdims=True) / np.where(variance > 0, variance, 1)
        is_exact = np.abs(dy - gain * dx).max() <= 1e-4 * np.abs(y).max()
        if is_exact and x.size > 3 * variance.size and gain.any():
            gain = np.where(variance > 0, gain, np.nan)
            return gain, (y - gain * x).mean(axes, keepdims=True)
    return None


def joined(arrays: Sequence[Array], most: int = 1 << 22) -> Array:
    """The rows of those that are like the first, up to about `most` elements."""
    alike = [one for one in arrays if one.shape[1:] == arrays[0].shape[1:]]
    return np.concatenate(alike[: most // alike[0].size + 1])


def distinct(array: Array) -> Array:
    """Where each row is for the first time."""
    return np.sort(np.unique(keys_of(array), return_index=True)[1])


def repeats(array: Array) -> float:
    """The share of rows that repeat an earlier one."""
    return 1 - len(distinct(array)) / len(array)


def are_windows(array: Array) -> bool:
    """Whether many of its numbers are there more than once."""
    return len(np.unique(array)) < 0.75 * array.size


def ranks(array: Array) -> Array:
    return array.ravel().argsort().argsort()


def correlation(one: Array, other: Array) -> float:
    x, y = (array.ravel() - array.mean(dtype=float) for array in (one, other))
    return float(x @ y / (np.sqrt((x @ x) * (y @ y)) or 1))
