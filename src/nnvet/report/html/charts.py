"""Where the strokes of a chart and the bars of a table go. The templates write the SVG."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from nnvet.model.figures import Curve, Heatmap, Histogram, Table
from nnvet.report.html.scales import Scale, number_text

_LETTER = 6.6  # the width of one, in a tick's label
_MOST_DOTS = 30  # more would run together into the line
_NUMBER = re.compile(r"([-+]?(\d[\d,]*\.?\d*(e[-+]?\d+)?|inf|nan)( ?(%|x|[a-z]{1,5}))?)?", re.I)


@dataclass(frozen=True)
class Axes:
    across: Scale
    up: Scale
    width: int
    height: int
    top: int

    @property
    def right(self) -> int:
        return self.width - 18

    @property
    def bottom(self) -> int:
        return self.height - 24

    @cached_property
    def left(self) -> float:
        return 12 + _LETTER * max((len(label) for _, label in self.up.ticks()), default=0)

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        ticks = [(self._x(share), label) for share, label in self.across.ticks()]
        is_crowded = sum(len(label) + 2 for _, label in ticks) * _LETTER > self.right - self.left
        return ticks[::2] if is_crowded else ticks

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self._y(share), label) for share, label in self.up.ticks()]

    def x(self, number: float) -> float:
        return self._x(self.across.share(number))

    def y(self, number: float) -> float:
        return self._y(self.up.share(number))

    def _x(self, share: float) -> float:
        return round(self.left + share * (self.right - self.left), 1)

    def _y(self, share: float) -> float:
        return round(self.bottom - share * (self.bottom - self.top), 1)


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    words: str = ""  # shown on hover
    strength: float = 1


@dataclass(frozen=True)
class Plot:
    axes: Axes
    paths: dict[str, str] = field(default_factory=dict)  # by series
    boxes: list[Box] = field(default_factory=list)
    dots: dict[str, str] = field(default_factory=dict)  # likewise paths, where points are few


def curve(figure: Curve) -> Plot:
    """The boxes cover the stretches in which a series has no finite value."""
    xs = [*figure.xs, *([] if figure.marked is None else [figure.marked])]
    ys = (y for series in figure.series.values() for y in series)
    up = Scale.around(ys, figure.log_scale).grounded().rounded()
    axes = Axes(Scale.around(xs), up, width=460, height=210, top=20)
    plot = Plot(axes)
    for name, series in figure.series.items():
        strokes: list[str] = []
        dots: list[str] = []
        points = zip(map(axes.x, figure.xs), series, strict=False)
        for is_finite, run in groupby(points, lambda point: math.isfinite(point[1])):
            xs, numbers = map(list, zip(*run, strict=True))
            if is_finite:
                places = [f"{x:g},{axes.y(y):g}" for x, y in zip(xs, numbers, strict=True)]
                strokes.append(_stroke(*places))
                dots += map(_stroke, places)
            else:
                width = max(round(xs[-1] - xs[0], 1), 1)
                plot.boxes.append(Box(xs[0], axes.top, width, axes.bottom - axes.top))
        plot.paths[name] = "".join(strokes)
        plot.dots[name] = "".join(dots) if len(dots) <= _MOST_DOTS else ""
    return plot


def _stroke(*places: str) -> str:
    # The closing "h0" turns a lone point into a dot.
    return f"M{' '.join(places)}h0"


def summary_of(series: Sequence[float]) -> str:
    finite = [number for number in series if math.isfinite(number)]
    if not finite:
        return "never finite"
    facts = {"first": series[0], "lowest": min(finite), "highest": max(finite), "last": series[-1]}
    return " · ".join(f"{name} {number_text(number)}" for name, number in facts.items())


def histogram(figure: Histogram) -> Plot:
    up = Scale.around([0, 4, *figure.counts]).rounded()
    axes = Axes(Scale.around(figure.edges), up, width=290, height=130, top=8)
    boxes = []
    for low, high, count in zip(figure.edges, figure.edges[1:], figure.counts, strict=False):
        # One stray row must show beside a million others.
        height = max(round(axes.bottom - axes.y(count), 1), 1.5)
        width = max(round(axes.x(high) - axes.x(low) - 1, 1), 0.5)
        words = f"{number_text(low, 4)} to {number_text(high, 4)}: {count:,}"
        boxes += [Box(axes.x(low), axes.bottom - height, width, height, words)] * (count > 0)
    return Plot(axes, boxes=boxes)


def peak(figure: Heatmap) -> float:
    return max((abs(cell) for row in figure.rows for cell in row if math.isfinite(cell)), default=0)


def cells(figure: Heatmap) -> Iterator[Box]:
    largest = peak(figure) or 1
    for y, row in enumerate(figure.rows):
        for x, cell in enumerate(row):
            strength = round(abs(cell) / largest, 2) if math.isfinite(cell) else 1
            if strength:
                yield Box(x, y, 1, 1, number_text(cell), strength)


def numeric_columns(table: Table) -> set[int]:
    columns = enumerate(zip(*table.rows, strict=False))
    return {n for n, cells in columns if any(cells) and all(map(_NUMBER.fullmatch, cells))}


def percentages(amounts: Iterable[float], log: bool = False) -> list[float]:
    """The length of each amount's bar. One that is not finite fills its row."""
    amounts = list(amounts)
    scale = Scale.around([0, *amounts], log)
    if scale.is_log:
        scale = Scale(scale.low - 1, scale.high, is_log=True)  # so that the least one shows
    return [
        round(100 * scale.share(amount), 1) * (amount > 0) if math.isfinite(amount) else 100
        for amount in amounts
    ]
