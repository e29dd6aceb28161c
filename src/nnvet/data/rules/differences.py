"""How one column differs between two files.

A difference counts only if it is both large and beyond what two samples of one source show.
"""

import math
from dataclasses import dataclass

import numpy as np

from nnvet.data.tables import Floats, Summary, finite

LEAST_FACTOR = 1.5  # two samples of one quantity differ by less
# Two samples of one source pass this Kolmogorov-Smirnov bound about once in 50,000 times.
_CRITICAL = 2.4
# Where values are too few for that test: a factor that is suspicious, and one that needs no test.
_GROSS_FACTOR, _HUGE_FACTOR = 8.0, 25.0
_STRETCHES = 8


@dataclass(frozen=True)
class Difference:
    scale: float  # of this file over the other; 1 if only the origin differs
    shift: float = 0  # of this file's origin
    certain: bool = True


class Values:
    """The sampled values of a column."""

    def __init__(self, summary: Summary, name: str) -> None:
        rows = summary.sample[name]
        self._in_order, self._steps = finite(rows[0]), finite(rows[0] - rows[1])
        self.rows = summary.columns[name].rows
        self.sorted, self.distinct = np.sort(self._in_order), np.unique(self._in_order)
        axes = [shape[:-2] for shape in summary.shapes.values() if len(shape) > 2]
        self._trajectories = min(map(math.prod, axes), default=1)

    @property
    def tick(self) -> float | None:
        """The usual step of a column that counts upwards, as time does."""
        rising = self._steps[self._steps > 0]
        return float(np.median(rising)) if rising.size > 2 * (self._steps < 0).sum() else None

    @property
    def size(self) -> float:
        sizes = abs(self.sorted)
        return float(sizes.clip(max=np.quantile(sizes[sizes > 0], 0.95)).mean())

    @property
    def independent(self) -> float:
        """How many independent values they are worth."""
        variance = self.sorted.var()
        if not self._steps.size or not variance > 0:
            return 1
        # Rows of one trajectory repeat each other: the fraction is one minus their correlation.
        count = self.rows * float(np.mean(self._steps**2) / (2 * variance))
        if self.sorted.size >= 2 * _STRETCHES:
            # Noise can hide a slow drift from neighbours, but not from long stretches.
            means = [stretch.mean() for stretch in np.array_split(self._in_order, _STRETCHES)]
            by_stretch = _STRETCHES * float(variance / np.var(means, ddof=1))
            count = by_stretch if by_stretch < count / 3 else count
        # A few values that repeat may be the settings of a few runs.
        most = self.sorted.size if self.tick else self.distinct.size
        return max(min(max(count, self._trajectories), most), 1)

    @property
    def is_whole(self) -> bool:
        return bool((self.distinct % 1 == 0).all())


def difference(ours: Values, theirs: Values) -> Difference | None:
    a, b = ours.sorted, theirs.sorted
    if not (a.any() and b.any()) or same_ends(a, b) or _count_alike(ours, theirs):
        return None
    if converted := _converted(a, b) or _converted(ours.distinct, theirs.distinct):
        return converted
    middle_a, middle_b = float(np.median(a)), float(np.median(b))
    spreads = [np.ptp(np.quantile(values, [0.1, 0.9])) for values in (a, b)]
    spread_a, spread_b = spreads if all(spreads) else (np.ptp(a), np.ptp(b))
    size, spread = ours.size / theirs.size, float(spread_a / spread_b)
    # A scale shows better in the sizes of values that lie around zero.
    if max(_distance(a, b), _distance(abs(a), abs(b))) < _bound(ours, theirs):
        if not are_few(ours, theirs) or not apart(size, _GROSS_FACTOR):
            return None
        varied = min(ours.distinct.size, theirs.distinct.size) >= 5
        usual = float(np.median(abs(a[a != 0])) / np.median(abs(b[b != 0])))
        is_huge = all(apart(ratio, _HUGE_FACTOR) for ratio in (size, spread, usual))
        return Difference(size, certain=varied and is_huge and not apart(size / spread, 3))
    if not apart(spread):
        shift = middle_a - middle_b
        return Difference(1, shift) if abs(shift) > spread_b / 2 else None
    if apart(size / spread) or not apart(size):
        return Difference(spread, middle_a - spread * middle_b)
    return Difference(size)


def are_few(ours: Values, theirs: Values) -> bool:
    """Whether the test is so weak that only a gross factor would show."""
    return _bound(ours, theirs) >= 0.6


def _bound(ours: Values, theirs: Values) -> float:
    return _CRITICAL * math.sqrt(1 / ours.independent + 1 / theirs.independent)


def apart(ratio: float, factor: float = LEAST_FACTOR) -> bool:
    return not 1 / factor < ratio < factor


def same_ends(a: Floats, b: Floats) -> bool:
    """As with labels or flags: they may be mixed otherwise, but their unit is the same."""
    return bool(max(abs(a[0] - b[0]), abs(a[-1] - b[-1])) <= 0.1 * (b[-1] - b[0]))


def _count_alike(ours: Values, theirs: Values) -> bool:
    """A later or longer stretch of time, or of identifiers, is no other unit."""
    if ours.tick and theirs.tick and not apart(ours.tick / theirs.tick, 1.1):
        return True
    both = (ours, theirs)
    if not (ours.is_whole and theirs.is_whole):
        return False
    if all(one.distinct.size == one.sorted.size > 4 for one in both):
        return all(np.ptp(one.sorted) < 2 * one.rows for one in both)
    disjoint = ours.sorted[0] > theirs.sorted[-1] or theirs.sorted[0] > ours.sorted[-1]
    return disjoint and all(0 < np.ptp(one.distinct) < one.distinct.size for one in both)


def _converted(a: Floats, b: Floats) -> Difference | None:
    """If `a` holds the very numbers of `b`, on another scale or origin. That needs no test."""
    if a.size != b.size or np.unique(b).size < 3 or not np.ptp(a):
        return None
    scale = float(np.ptp(a) / np.ptp(b))
    shift, tolerance = float(a[0] - scale * b[0]), 1e-3 * np.ptp(a)
    if not abs(scale * b + shift - a).max() <= tolerance:
        return None
    shift = shift if abs(shift) > tolerance + 1e-3 * abs(a[0]) else 0
    if _is_smooth(a, 3 * tolerance) and (shift or not apart(scale, _HUGE_FACTOR)):
        return None
    return Difference(scale if apart(scale, 1.01) else 1, shift)


def _is_smooth(values: Floats, tolerance: float) -> bool:
    """Any two ramps match each other on some scale, and so do any two short lists."""
    if np.unique(values).size < 8:
        return True
    places = np.linspace(-1, 1, values.size)
    return bool(abs(np.polyval(np.polyfit(places, values, 3), places) - values).max() <= tolerance)


def _distance(a: Floats, b: Floats) -> float:
    """The largest gap between the two cumulative distributions."""
    points = np.concatenate([a, b])
    below_a, below_b = (np.searchsorted(np.sort(one), points, "right") / one.size for one in (a, b))
    return float(abs(below_a - below_b).max())
