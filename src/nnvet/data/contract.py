"""What a data file is expected to hold. Units are resolved to plain factors by now."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from nnvet.data.tables import Clock, Floats, Sample, finite

_ROUNDING = 1e-6  # a bound such as 0.1 is a little larger in float32
# Bounces and collisions break a law of motion on some rows.
OUTLIERS = 0.1


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf

    def excludes(self, values: Floats) -> NDArray[np.bool_]:
        low, high = self.low - abs(self.low) * _ROUNDING, self.high + abs(self.high) * _ROUNDING
        return (values < low) | (values > high)

    @property
    def is_closed(self) -> bool:
        return math.isfinite(self.high - self.low)


@dataclass(frozen=True)
class ColumnTerms:
    unit: str = ""
    range: Range = Range()
    may_be_missing: bool = False
    is_text: bool = False


@dataclass(frozen=True, eq=False)
class Bounded:
    """A quantity that stays in a range: a column, or a formula over columns."""

    name: str
    columns: tuple[str, ...]
    unit: str
    range: Range
    measure: Callable[[Sample], Floats]
    outliers: float = OUTLIERS  # the share of rows that may lie outside
    formula: str = ""

    def values(self, sample: Sample) -> Floats:
        return finite(self.measure(sample)[0])

    def admits(self, values: Floats) -> bool:
        return values.size > 0 and bool(self.range.excludes(values).mean() <= self.outliers)

    def holds(self, sample: Sample) -> bool:
        return self.admits(self.values(sample))


@dataclass(frozen=True, eq=False)
class Derivative:
    """The column `name` is the rate of change of the column `of`."""

    name: str
    of: str
    clock: Clock
    conversion: float = 1.0  # from the unit of `of` per unit of time to the unit of `name`
    tolerance: float = 0.05

    @property
    def columns(self) -> tuple[str, ...]:
        return self.name, self.of

    def values(self, sample: Sample) -> Floats:
        """The stated rate over the measured one, for each step on which something moves.

        Integrators use the rate at a step's start, middle or end: the closest one is taken.
        """
        measured = self.clock.rate(sample[self.of], sample)[0] * self.conversion
        end, start = sample[self.name][:2]
        moving = np.isfinite(measured + start + end) & ((measured != 0) | (start != 0))
        ratios: Floats = np.stack([start, (start + end) / 2, end])[:, moving] / measured[moving]
        if not moving.any():
            return np.empty(0)
        scatter = np.median(abs(ratios / np.median(ratios, axis=1, keepdims=True) - 1), axis=1)
        closest: Floats = ratios[np.argmin(np.nan_to_num(scatter, nan=np.inf))]
        return closest

    def admits(self, values: Floats) -> bool:
        return values.size > 0 and bool(np.median(abs(values - 1)) <= self.tolerance)

    def holds(self, sample: Sample) -> bool:
        return self.admits(self.values(sample))


Law = Bounded | Derivative


@dataclass(frozen=True)
class Motion:
    """The laws that a file's numbers obey, whatever its contract says."""

    clock: Clock
    derivatives: list[Derivative]
    # Of each rate that keeps changing in one direction, as a falling speed does.
    accelerations: dict[str, Floats]


@dataclass(frozen=True)
class Contract:
    columns: Mapping[str, ColumnTerms]  # in order
    laws: Sequence[Law] = ()
    own_units: Mapping[str, float] = field(default_factory=dict)  # {"40 pixel = 1 m": 40.0}
