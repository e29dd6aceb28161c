"""From numbers to places along an axis, and round numbers to label it with."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

TICKS = 5  # their labels fit a small chart
_LARGEST = 1e300  # the width of an axis must itself be finite


@dataclass(frozen=True)
class Scale:
    """`low` and `high` are exponents of ten if `is_log`."""

    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, numbers: Iterable[float], log: bool = False) -> "Scale":
        """The tightest scale for the finite `numbers`. Logarithmic only where that helps."""
        finite = [_capped(number) for number in numbers if math.isfinite(number)] or [0, 1]
        low, high = min(finite), max(finite)
        positive = min((number for number in finite if number > 0), default=high)
        if log and low >= 0 and high > 30 * positive:
            return cls(math.log10(positive), math.log10(high), is_log=True)
        if high - low <= max(abs(high) * 1e-9, 1 / _LARGEST):
            margin = abs(high) / 2 if abs(high) > 1 / _LARGEST else 1
            return cls(low - margin, high + margin)
        return cls(low, high)

    def grounded(self) -> "Scale":
        """Starting at zero, unless that would flatten the picture."""
        return Scale(0, self.high) if not self.is_log and 0 < self.low < self.high / 2 else self

    def rounded(self) -> "Scale":
        """Widened to end on ticks."""
        step = self._step()
        low, high = math.floor(self.low / step) * step, math.ceil(self.high / step) * step
        return Scale(low, high, self.is_log)

    def share(self, number: float) -> float:
        """0 at the low end, and 1 at the high end. Zero lies at the low end of a log scale."""
        place = _capped(number)
        if self.is_log:
            place = math.log10(place) if place > 0 else self.low
        return min(max((place - self.low) / (self.high - self.low), 0), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """The share and the label of each."""
        step = self._step()
        first, last = math.ceil(self.low / step - 1e-6), math.floor(self.high / step + 1e-6)
        places = [count * step for count in range(first, last + 1)]
        labels = [
            _power_text(round(one)) if self.is_log else number_text(one, 10) for one in places
        ]
        shares = [(place - self.low) / (self.high - self.low) for place in places]
        return list(zip(shares, labels, strict=True))

    def _step(self) -> float:
        least = (self.high - self.low) / TICKS
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= least * 0.999)
        return max(step, 1) if self.is_log else step


def number_text(number: float, digits: int = 3) -> str:
    """`0.25`, `1,200`, `3e-7`, `NaN`."""
    if math.isnan(number):
        return "NaN"
    if 1000 <= abs(number) < 1e6:
        return f"{number:,.{max(digits, 6)}g}" if digits > 3 else f"{number:,.0f}"
    if number and math.isfinite(number) and not 1e-3 <= abs(number) < 1e6:
        mantissa, exponent = f"{number:.{digits - 1}e}".split("e")
        return f"{float(mantissa):.{digits}g}e{int(exponent)}"
    return f"{number + 0.0:.{digits}g}"


def _power_text(exponent: int) -> str:
    return number_text(10.0**exponent) if abs(exponent) < 4 else f"1e{exponent}"


def _capped(number: float) -> float:
    return min(max(number, -_LARGEST), _LARGEST)
