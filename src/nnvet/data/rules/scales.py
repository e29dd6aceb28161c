"""Breaches of a contract that one factor accounts for: the data is in other units.

A range only bounds the factor, so each broken law gives an interval, and laws whose intervals
overlap make one finding.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnvet.analysis.wording import listed
from nnvet.data.contract import Bounded, Derivative, Law, Range
from nnvet.data.rules.words import between, breach, number
from nnvet.data.tables import Floats, Sample
from nnvet.model.findings import Finding, Severity

UNITS_FIX = "convert the data in one place, where it is loaded, and state its units in a contract"
_LEAST_FACTOR = 1.5  # below it, a quantity is out of its range rather than in other units
_GROSS_FACTOR = 5.0  # from here on it is the units, even if no single factor makes all values fit
_SLACK = 1.05  # for rounding, and the ends of a sample


@dataclass
class Rescaling:
    """Laws that are off by one factor, which lies from `least` to `most` and is above 1."""

    too_large: dict[Law, bool]
    least: float
    most: float
    own_unit: str = ""

    @property
    def factor(self) -> float:
        return self.least if math.isinf(self.most) else math.sqrt(self.least * self.most)

    def overlaps(self, least: float, most: float) -> bool:
        return least <= self.most * _SLACK and self.least <= most * _SLACK

    def divisors(self, holding: Sequence[Law]) -> dict[str, float]:
        """For each column that is known to be off: by its range, or as the rate of one that is."""
        divisors = {
            law.name: self.factor if is_large else 1 / self.factor
            for law, is_large in self.too_large.items()
            if isinstance(law, Bounded) and not law.formula
        }
        for law in holding:
            if isinstance(law, Derivative) and (known := divisors.keys() & law.columns):
                divisors |= dict.fromkeys(law.columns, divisors[known.pop()])
        return divisors


def find_rescalings(
    broken: Sequence[Law], sample: Sample, own_units: Mapping[str, float]
) -> list[Rescaling]:
    groups: list[Rescaling] = []
    singles = filter(None, (_rescaling(law, sample) for law in broken))
    for one in sorted(singles, key=lambda one: one.most / one.least):
        fitting = [group for group in groups if group.overlaps(one.least, one.most)]
        if not fitting:
            groups.append(one)
            continue
        group = min(fitting, key=lambda group: group.least)
        group.too_large |= one.too_large
        group.least, group.most = sorted([max(group.least, one.least), min(group.most, one.most)])
    for group in groups:
        for equation, size in own_units.items():
            factor = max(size, 1 / size)
            # Without an upper bound, any factor would fit, however far from what was seen.
            if group.overlaps(factor, factor) and factor < _GROSS_FACTOR * group.least:
                group.own_unit, group.least, group.most = equation, factor, factor
    return sorted(groups, key=lambda group: -len(group.too_large))


def unit_mismatch(group: Rescaling, sample: Sample, holding: Sequence[Law]) -> Finding:
    # A law of nature is better evidence than a range that someone chose.
    laws = sorted(group.too_large, key=lambda law: isinstance(law, Bounded) and not law.formula)
    known = group.divisors(holding).keys()
    suspects = {name for law in laws if known.isdisjoint(law.columns) for name in _inputs(law)}
    columns = [name for name in sample if name in known or name in suspects]
    if group.own_unit:
        reason = f"; {group.own_unit} would account for it"
    elif math.isinf(group.most):
        reason = f", by a factor of {number(group.least, 2)} or more"
    else:
        reason = f", by a factor of {between(group.least, group.most, digits=2)}"
    return Finding(
        "unit-mismatch",
        Severity.ERROR,
        f"the data is not in the contract's units: {breach(laws[0], sample)}",
        notes=(
            *(breach(law, sample) for law in laws[1:6]),
            f"the scale is off in {'some of ' * bool(suspects)}{listed(columns, most=12)}{reason}",
        ),
        evidence={"factor": group.factor, "columns": columns},
        fix=UNITS_FIX,
    )


def _inputs(law: Law) -> tuple[str, ...]:
    time = law.clock.column if isinstance(law, Derivative) else None
    return (*law.columns, time) if time else law.columns


def _rescaling(law: Law, sample: Sample) -> Rescaling | None:
    values = law.values(sample)
    if isinstance(law, Derivative):
        usual = float(np.median(values))
        divisors = (usual, usual) if usual > 0 and law.admits(values / usual) else None
    else:
        divisors = _divisors(values, law.range, law.outliers / 2 if law.formula else 0.01)
    if divisors is None:
        return None
    low, high = divisors
    least, most = (low, high) if low > 1 else (1 / high, 1 / low if low else math.inf)
    return Rescaling({law: low > 1}, least, most) if least >= _LEAST_FACTOR else None


def _divisors(values: Floats, limits: Range, tail: float) -> tuple[float, float] | None:
    """The least and the greatest divisor that bring all but each `tail` within `limits`."""
    if limits.excludes(values).mean() <= 0.5:
        return None
    if limits.high <= 0:
        values, limits = -values, Range(-limits.high, -limits.low)
    bottom, top = map(float, np.quantile(values, [tail, 1 - tail]))
    if limits.low < 0:
        least = max(top / limits.high, bottom / limits.low)
        return (least, math.inf) if least > 0 else None
    if bottom < 0 or top <= 0 or limits.high <= 0 or (bottom == 0 and limits.low > 0):
        return None
    least, most = top / limits.high, bottom / limits.low if limits.low else math.inf
    if least <= most:
        return least, most
    # The values vary more than the limits allow: these divisors bring some of them near.
    least, most = bottom / limits.high / _LEAST_FACTOR, top / limits.low * _LEAST_FACTOR
    return (least, most) if max(least, 1 / most) >= _GROSS_FACTOR else None
