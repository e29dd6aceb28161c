"""Numbers and laws, in words."""

import math

import numpy as np

from nnvet.data.contract import Derivative, Law, Range
from nnvet.data.tables import Floats, Sample


def number(value: float, digits: int = 3) -> str:
    """`0.0333`, `1,190`."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:,.{max(digits, 7)}g}"


def between(low: float, high: float, unit: str = "", digits: int = 3) -> str:
    ends = dict.fromkeys([number(low, digits), number(high, digits)])
    return f"{' to '.join(ends)} {unit}".rstrip()


def extent(values: Floats, unit: str = "") -> str:
    """The range of `values`, less those that lie far from the rest, as a bounce does."""
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    near = values[abs(values - (low + high) / 2) <= 1.5 * (high - low) + 0.01 * abs(high)]
    return between(near.min(), near.max(), unit, digits=2)


def allowed(limits: Range, unit: str) -> str:
    if limits.is_closed:
        return between(limits.low, limits.high, unit, digits=6)
    word, bound = ("most", limits.high) if math.isinf(limits.low) else ("least", limits.low)
    return f"at {word} {between(bound, bound, unit, digits=6)}"


def breach(law: Law, sample: Sample) -> str:
    """How the data departs from `law`."""
    values = law.values(sample)
    if isinstance(law, Derivative):
        ratio = np.median(values)
        if law.admits(values / ratio):
            return f"{law.name} is {number(ratio)} times the rate of change of {law.of}"
        return f"{law.name} is not the rate of change of {law.of}"
    name = f"{law.name} = {law.formula}" if law.formula else law.name
    seen = extent(values) if law.outliers else between(values.min(), values.max())
    return f"{name} is {seen}, but should be {allowed(law.range, law.unit)}"
