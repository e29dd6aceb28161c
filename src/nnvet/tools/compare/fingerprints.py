"""Describes an array whatever its layout, and measures how far two descriptions are apart."""

import math
from functools import cache, lru_cache
from itertools import permutations
from typing import Any

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.tools.compare.recording import FLOAT32, Node, Numbers, Statistics

_HUGE = 1e8  # a mask's "minus infinity" is written in many ways, all beyond this
_CHUNK = 1 << 16  # elements; a large array is widened a piece at a time
_MOST_AXES = 5  # whose every order is tried


def numbers_of(array: Any, epsilon: float | None = None, is_kept: bool = True) -> Numbers:
    array = np.asarray(array)
    flat = array.reshape(-1)
    if flat.dtype.kind == "c":
        flat = np.stack([flat.real, flat.imag], -1).reshape(-1)
    if epsilon is None:
        epsilon = max(FLOAT32, float(np.finfo(flat.dtype).eps)) if flat.dtype.kind == "f" else 0
    total, low, high = np.zeros(4), math.inf, -math.inf
    for start in range(0, flat.size, _CHUNK):
        part = flat[start : start + _CHUNK].astype(np.float64)
        sizes = np.abs(part)
        if epsilon and not sizes.max() < _HUGE:
            part = np.where(sizes < _HUGE, part, np.nan_to_num(np.sign(part), nan=3.0))
            sizes = np.abs(part)
        total += part.sum(), sizes.sum(), part @ part, part @ _weights()[: part.size]
        low, high = min(low, part.min()), max(high, part.max())
    mean, size, square, order = (total / flat.size).tolist()
    statistics = Statistics(mean, size, math.sqrt(square), float(low), float(high), order)
    is_kept = is_kept and flat.size <= _CHUNK
    elements = part.astype(np.float32 if epsilon else np.float64) if is_kept else None
    return Numbers(array.shape, epsilon, statistics, elements)


@cache
def _weights() -> Array:
    return np.cos(np.arange(_CHUNK) ** 2 % 1009)


def count_of(numbers: Numbers) -> int:
    return math.prod(numbers.shape)


def statistics_of(numbers: Numbers) -> Statistics:
    assert numbers.statistics
    return numbers.statistics


def lone(node: Node) -> list[float]:
    """Its value, if that is one number."""
    numbers = node.numbers
    return [statistics_of(numbers).mean] if numbers and count_of(numbers) == 1 else []


def is_sequence(numbers: Numbers) -> bool:
    """Indices, labels and names: with these, another order is another value."""
    return not numbers.epsilon and len(numbers.shape) == 1


@lru_cache(maxsize=4096)
def ranked(numbers: Numbers) -> Array:
    return np.sort(numbers.elements)


def distance(first: Numbers, second: Numbers, keeps_order: bool = False) -> float:
    """Relative to their size, and at most 1."""
    one, other = statistics_of(first), statistics_of(second)
    fewer, more = sorted((count_of(first), count_of(second)))
    keeps_order = keeps_order or (is_sequence(first) and is_sequence(second))
    if more % fewer or (keeps_order and more != fewer):
        return 1.0
    if not (scale := max(one.rms, other.rms)):
        return 0.0
    if have_elements(first, second):
        apart = first.elements - second.elements if keeps_order else ranked(first) - ranked(second)
        return min(1.0, math.sqrt(float(apart @ apart) / apart.size) / scale)
    # An extreme is one element, whose rounding nothing averages out.
    extremes = max(abs(one.low - other.low), abs(one.high - other.high)) / 4
    extremes /= max(-one.low, one.high, -other.low, other.high)
    means = max(abs(one[n] - other[n]) for n in (0, 1, 2, *[5] * keeps_order)) / scale
    return min(1.0, max(means, extremes))


def have_elements(first: Numbers, second: Numbers) -> bool:
    if first.elements is None or second.elements is None:
        return False
    return bool(first.elements.size == second.elements.size)


def typical_distance(first: Numbers, second: Numbers) -> float:
    """Of the median element. Adam blows up the rounding of a few gradients that are near zero."""
    if not have_elements(first, second):
        return distance(first, second) / 10
    apart = float(np.median(np.abs(ranked(first) - ranked(second))))
    return apart and apart / max(statistics_of(first).rms, statistics_of(second).rms)


def is_part(part: Numbers, whole: Numbers, tolerance: float) -> bool:
    if part.elements is None or whole.elements is None:
        return False
    probes, among = ranked(part)[:: max(1, part.elements.size // 32)], ranked(whole)
    slack = tolerance * min(statistics_of(whole).rms, statistics_of(part).rms)
    found = np.searchsorted(among, probes + slack, "right") > np.searchsorted(among, probes - slack)
    return bool(found.all())


def is_transposed(first: Numbers, second: Numbers, tolerance: float) -> bool:
    """Whether some order of the axes makes them equal. True if that cannot be told."""
    if len(axes_of(second)) > len(axes_of(first)):  # the one may have merged axes of the other's
        first, second = second, first
    shape = axes_of(first)
    is_known = have_elements(first, second) and first.elements.size == math.prod(shape)
    if not is_known or len(shape) > _MOST_AXES:
        return True
    array, slack = first.elements.reshape(shape), 30 * tolerance * statistics_of(first).rms
    orders = (array.transpose(order).reshape(-1) for order in permutations(range(len(shape))))
    return any(np.abs(one - second.elements).max() <= slack for one in orders)


def axes_of(numbers: Numbers) -> list[int]:
    return [size for size in numbers.shape if size > 1]


def is_varied(numbers: Numbers) -> bool:
    """Whether it has more than two values, so that a match is no chance."""
    statistics = statistics_of(numbers)
    return statistics.low < statistics.high and mask_share(numbers) is None


def mask_share(numbers: Numbers) -> float | None:
    """For an array of two values, the share of the rarer. Masks are written in many ways."""
    mean, _, rms, low, high, _ = statistics_of(numbers)
    if low == high or is_sequence(numbers) or count_of(numbers) < 4:
        return None
    if abs(rms**2 - mean**2 - (high - mean) * (mean - low)) > 1e-9 * (high - low) ** 2:
        return None
    return round(min(mean - low, high - mean) / (high - low), 6)
