"""Where two runs first differ, by their digests and by what they print."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from nnvet.tools.compare.matching import GROWTH, ROUNDING
from nnvet.tools.compare.recording import Line, Recording

_NUMBER = re.compile(r"(?<![\w.])[-+]?(\d[\d,]*(?=\.\d)|\d+)?(?:\.(\d+))?(?<=\d)(?:e([-+]?\d+))?")
_WORD = re.compile(r"[^\W\d_]+")
_SUDDEN = 30  # a real change shows at once; rounding doubles in a step at the most
_CLEAR = 1e-3  # a value within rounding of a kink moves a loss by less than this


@dataclass(frozen=True)
class Series:
    """The relative difference between two runs, at each step that both have a digest of."""

    steps: list[int]
    loss: list[float]  # NaN where one of them has none
    weights: list[float]
    rate: list[float]
    rounding: float

    @classmethod
    def of(cls, old: Recording, new: Recording) -> "Series":
        steps = sorted(old.digests.keys() & new.digests.keys())
        pairs = [(old.digests[step], new.digests[step]) for step in steps]
        # A loss that falls towards zero keeps the rounding of the values that it is made from.
        least = abs(pairs[0][0].loss) / 100 if pairs else 0
        epsilons = [node.numbers.epsilon for node in (*old.nodes, *new.nodes) if node.numbers]
        return cls(
            steps,
            [_apart(one.loss, other.loss, least) for one, other in pairs],
            [max(_apart(one[n], other[n]) for n in (1, 2)) for one, other in pairs],
            [_apart(one.rate, other.rate) for one, other in pairs],
            max(ROUNDING, 2 * max(epsilons, default=0)),
        )

    @property
    def agrees(self) -> bool:
        """Either is enough: a loss may be scaled, and a weight may have no effect."""
        loss, weights = _known(self.loss), _known(self.weights)
        is_same_loss = len(loss) > 1 and max(loss) <= 3 * self.rounding
        return is_same_loss or (len(weights) > 2 and max(weights) <= self.rounding / GROWTH)

    @cached_property
    def best(self) -> list[float]:
        """The loss, unless the weights say that the two runs mean other things by it."""
        first = _known(self.loss[:2])
        return self.loss if first and not (self.agrees and max(first) > 1e-4) else self.weights

    @property
    def largest(self) -> float:
        return max(_known(self.best), default=0)

    @cached_property
    def leap(self) -> int | None:
        """The step at which a difference is suddenly too large to have grown from rounding."""
        bounds = (max(_CLEAR, _SUDDEN * top) for top in self._tops)
        pairs = zip(self.steps, self.best, bounds, strict=False)
        return next((step for step, now, bound in pairs if now > bound), None)

    @cached_property
    def _tops(self) -> list[float]:
        """The largest difference before each step, and at the end."""
        return list(accumulate(self.best, max, initial=self.rounding))

    @property
    def rate_step(self) -> int | None:
        pairs = zip(self.steps, self.rate, strict=True)
        return next((step for step, apart in pairs if apart > GROWTH * ROUNDING), None)

    def noise_at(self, step: int) -> float:
        """How far rounding has grown by then."""
        step = step if self.leap is None else min(step, self.leap - 1)
        return self._tops[bisect_right(self.steps, step)]

    def onsets(self) -> list[int]:
        """The steps at which the difference leaps. Step 0 stands for one that creeps in."""
        found = set()
        for one, floor in zip(
            (self.loss, self.weights), (self.rounding / 3, self.rounding / 100), strict=True
        ):
            known = [0 if math.isnan(value) else value for value in one]
            before = accumulate(known, max, initial=floor)
            leaps = (n for n, now, top in zip(self.steps, known, before) if now > _SUDDEN * top)  # noqa: B905
            if (step := next(leaps, None)) is not None:
                found.add(step)
        found.update([] if self.rate_step is None else [self.rate_step + 1])
        return sorted(found) or [0]


def _apart(first: float, second: float, least: float = 0) -> float:
    if math.isnan(first) or math.isnan(second):
        return math.nan
    if first == second or math.isinf(first) or math.isinf(second):
        return float(first != second)
    return abs(first - second) / max(abs(first), abs(second), least)


def _known(values: list[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


@dataclass(frozen=True)
class Printed:
    """Two lines that stand for each other, and differ."""

    old: Line
    new: Line
    words: tuple[str, str]  # the first that differ
    is_clear: bool  # whether they are fractions, which no rewording or rounding would so change
    places: tuple[int, int] = (0, 0)  # among the lines of their runs


@dataclass(frozen=True)
class _Token:
    text: str
    number: float | None = None
    unit: float = 0  # of its last digit, if it is a fraction


def tokens_of(line: Line) -> list[_Token]:
    found = []
    for match in _NUMBER.finditer(line.text):
        _, fraction, exponent = match.groups()
        power = min(int(exponent or 0) - len(fraction or ""), 300)
        unit = 10.0**power if fraction or exponent else 0
        found.append(_Token(match[0], float(match[0].replace(",", "")), unit))
    words = _WORD.findall(_NUMBER.sub(" ", line.text))
    return found + [_Token(word) for word in words if word not in _WRAPPINGS]


# What the frameworks put around the numbers of an array.
_WRAPPINGS = {
    "tensor",
    "Tensor",
    "Array",
    "array",
    "dtype",
    "float",
    "int",
    "np",
    "tf",
    "grad",
    "fn",
}

Lines = list[tuple[int, Line]]


def printed_differences(old: Recording, new: Recording, series: Series) -> Iterator[Printed]:
    """In order. Lines pair up by position, or else once those that both runs have are left out."""
    first, second = ([e for e in enumerate(run.lines) if tokens_of(e[1])] for run in (old, new))
    if len(first) != len(second):
        first, second = _unshared(first, second, series), _unshared(second, first, series)
    for (place, line), (other, twin) in zip(first, second, strict=False):
        if found := difference_of(line, twin, GROWTH * series.noise_at(twin.stretch)):
            yield replace(found, places=(place, other))


def difference_of(line: Line, twin: Line, tolerance: float = _CLEAR) -> Printed | None:
    tokens, others = tokens_of(line), tokens_of(twin)
    lost, gained = _missing(tokens, others, tolerance), _missing(others, tokens, tolerance)
    if len(tokens) == len(others) and not any(one.unit for one in (*tokens, *others)):
        pairs = [pair for pair in zip(tokens, others, strict=True) if pair[0] != pair[1]]
        lost, gained = [one for one, _ in pairs], [one for _, one in pairs]
    if len(lost) <= line.clocks or len(gained) <= twin.clocks:
        return None
    one, other = (max(side, key=lambda token: token.unit > 0) for side in (lost, gained))
    is_fraction = one.unit and other.unit and len(tokens) == len(others)
    is_clear = is_fraction and _apart(one.number or 0, other.number or 0, 0.01) > _CLEAR
    return Printed(line, twin, (one.text, other.text), bool(is_clear))


def _unshared(lines: Lines, others: Lines, series: Series) -> Lines:
    """Those with a fraction or a word that the other run prints nowhere near."""
    by_stretch: dict[int, list[_Token]] = {}
    for _, line in others:
        by_stretch.setdefault(line.stretch, []).extend(tokens_of(line))
    found = []
    for place, line in lines:
        near = [one for n in (0, -1, 1) for one in by_stretch.get(line.stretch + n, ())]
        if others and line is lines[-1][1]:  # the last word, after whatever number of steps
            near += tokens_of(others[-1][1])
        tolerance = GROWTH * series.noise_at(line.stretch)
        if near and len(_missing(tokens_of(line), near, tolerance)) > line.clocks:
            found.append((place, line))
    return found


def _missing(tokens: list[_Token], others: list[_Token], tolerance: float) -> list[_Token]:
    texts = {one.text for one in others}
    return [
        token
        for token in tokens
        if token.text not in texts and not any(_is_alike(token, one, tolerance) for one in others)
    ]


def _is_alike(first: _Token, second: _Token, tolerance: float) -> bool:
    """A share may be printed as a percentage."""
    if first.number is None or second.number is None or not (first.unit or second.unit):
        return False
    for factor in (1, 100, 0.01):
        slack = 1.01 * max(first.unit, second.unit * factor) + tolerance * abs(first.number)
        if abs(first.number - second.number * factor) <= slack:
            return True
    return False
