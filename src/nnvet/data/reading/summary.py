"""Sums up a data file in one pass, in bounded memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvet.data.reading.source import Batch, Source, Table
from nnvet.data.reading.spelling import is_code, is_number
from nnvet.data.tables import WINDOW, Column, Floats, Summary
from nnvet.model.errors import InputError

SAMPLE_ROWS = 20_000  # gives quantiles to about a percent
SAMPLE_CELLS = 1_000_000  # fewer rows of a wide table, to bound memory


def summarise(file: Path, source: Source, progress: Callable[[float], object]) -> Summary:
    """`progress` is told the share of the file that has been read."""
    given = [name for table in source.tables for name in table.names]
    names, width = _distinct(given), len(given)
    columns: dict[str, Column] = {}
    sample: dict[str, Floats] = {}
    sizes = []
    for number, table in enumerate(source.tables):
        tally, codes = _Tally(len(table.names)), _Codes(table)
        reservoir = _Reservoir(table, min(SAMPLE_ROWS, math.ceil(SAMPLE_CELLS / width)))
        for batch in table.batches:
            if batch.numbers.size:
                reservoir.add(batch.numbers, tally.rows)
                tally.add(batch)
                codes.add(batch)
            progress((number + batch.done) / len(source.tables))
        sizes.append((tally.rows * len(table.names), tally.rows))
        windows = reservoir.windows()
        for position, stored_type in enumerate(table.types):
            name = next(names)
            columns[name] = tally.column(
                position, name, "text" if position in codes else stored_type
            )
            if columns[name].is_numeric:
                sample[name] = windows[position]
    _, rows = max(sizes, default=(0, 0))
    if not rows:
        reasons = "".join(f"; {name} was left out: {why}" for name, why in source.unread.items())
        raise InputError(f"it has no rows of data{reasons}")
    shapes = source.shapes or {"": (rows, width)}
    return Summary(
        str(file), source.layout, rows, shapes, source.unread, columns, sample, any(given)
    )


def _distinct(names: list[str]) -> Iterator[str]:
    uses = Counter[str]()
    for position, given in enumerate(names):
        name = given or f"column_{position}"
        uses[name] += 1
        yield name if uses[name] == 1 else f"{name} ({uses[name]})"


class _Tally:
    def __init__(self, width: int) -> None:
        self.rows = 0
        self._first: list[float | str | None] = [None] * width
        self._last = np.full(width, np.nan)
        self._first_text: dict[int, str | None] = {}
        self._first_words: dict[int, tuple[int, str]] = {}
        self._varied_words: set[int] = set()
        self._finite, self._infinite, self._words = np.zeros((3, width), np.int64)
        self._low, self._high = np.full(width, np.inf), np.full(width, -np.inf)
        self._sum = np.zeros(width)
        self._fingerprints = np.zeros(width, np.uint64)
        self._random = np.random.default_rng(0)

    def add(self, batch: Batch) -> None:
        numbers = batch.numbers
        if not self.rows:
            self._first = [None if math.isnan(cell) else cell for cell in numbers[:, 0].tolist()]
            self._first_text = {position: cells[0] for position, cells in batch.words.items()}
        self._last = numbers[:, -1].copy()
        finite = np.isfinite(numbers)
        self._finite += finite.sum(axis=1)
        self._infinite += np.isinf(numbers).sum(axis=1)
        self._low = np.minimum(self._low, numbers.min(axis=1, where=finite, initial=np.inf))
        self._high = np.maximum(self._high, numbers.max(axis=1, where=finite, initial=-np.inf))
        self._sum += numbers.sum(axis=1, where=finite)
        bits = np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64)
        for position, cells in batch.words.items():
            self._add_words(position, np.where(np.isnan(numbers[position]), cells, ""))
            bits[position] ^= np.fromiter(map(hash, cells), np.int64).view(np.uint64)
        # A sum with a random weight for each row. Round numbers end in zero bits, hence the fold.
        weights = self._random.integers(2**64, size=numbers.shape[1], dtype=np.uint64)
        self._fingerprints += ((bits ^ (bits >> np.uint64(32))) * weights).sum(axis=1)
        self.rows += numbers.shape[1]

    def _add_words(self, position: int, cells: NDArray[Any]) -> None:
        rows = np.flatnonzero(cells.astype(bool))
        if not rows.size:
            return
        self._words[position] += rows.size
        first = self.rows + int(rows[0]) + 1, cells[rows[0]]
        row, word = self._first_words.setdefault(position, first)
        if row == 1:
            self._first[position] = word
        if (cells[rows] != word).any():
            self._varied_words.add(position)

    def column(self, position: int, name: str, stored_type: str) -> Column:
        finite, infinite, words = (
            int(counts[position]) for counts in (self._finite, self._infinite, self._words)
        )
        kind = stored_type or ("text" if words > finite + infinite else "number")
        numeric = finite > 0
        low, high = float(self._low[position]), float(self._high[position])
        one_word = words == self.rows and position not in self._varied_words
        column = Column(
            name=name,
            type=kind,
            rows=self.rows,
            first=self._first[position],
            last=float(self._last[position]),
            missing=self.rows - finite - infinite - words,
            infinite=infinite,
            words=words,
            first_word=self._first_words.get(position),
            low=low if numeric else None,
            high=high if numeric else None,
            mean=float(self._sum[position] / finite) if numeric else None,
            constant=finite + words > 1 and (one_word or (low == high and not words)),
            fingerprint=int(self._fingerprints[position]),
        )
        if kind != "text":
            return column
        return replace(column, first=self._first_text.get(position, column.first)).as_text()


class _Codes:
    """Finds the columns of codes, many of which may read as numbers: 347082, PC 17599, 31e9407.

    The numbers of such a column are all whole, and most of its other cells look like codes.
    """

    _MOST_CELLS = 1000  # that are looked at in a column
    _HUGE = 2.0**53  # no count is larger

    def __init__(self, table: Table) -> None:
        self._whole = np.flatnonzero([not kind for kind in table.types])
        self._odd = defaultdict[int, list[str]](list)  # words, and huge numbers

    def add(self, batch: Batch) -> None:
        numbers = batch.numbers[self._whole]
        stays = ~((numbers < 0) | (numbers > np.floor(numbers))).any(axis=1)
        self._whole, numbers = self._whole[stays], numbers[stays]
        huge = numbers > self._HUGE
        for position, is_huge, values in zip(self._whole.tolist(), huge, numbers, strict=True):
            room = self._MOST_CELLS - len(self._odd[position])
            if room and (position in batch.words or is_huge.any()):
                cells = batch.text(position)[is_huge | np.isnan(values)]
                odd = (cell for cell in cells if cell and not cell.isdecimal())
                self._odd[position] += islice(odd, room)

    def __contains__(self, position: int) -> bool:
        odd = self._odd[position]
        if not odd or position not in self._whole:
            return False
        codes = list(filter(is_code, odd))
        # One word, even if it comes often, may be a slip or a repeated header.
        are_varied = len(set(codes)) > 1 or all(map(is_number, odd))
        return are_varied and 2 * len(codes) > len(odd)


class _Reservoir:
    """A uniform sample of rows, each with the rows before it: those that drew the lowest lots."""

    def __init__(self, table: Table, size: int) -> None:
        width = len(table.names)
        self._size = size
        self._steps = table.row_axes[-1] if len(table.row_axes) > 1 else None
        self._random = np.random.default_rng(0)
        self._before = np.full((width, WINDOW - 1), np.nan)
        self._parts: list[Floats] = [np.empty((width, WINDOW, 0))]
        self._lots = np.empty(0)
        self._highest_lot = 1.0

    def add(self, numbers: Floats, first_row: int) -> None:
        lots = self._random.random(int(numbers.shape[1]))
        chosen = np.flatnonzero(lots < self._highest_lot)
        padded = np.concatenate([self._before, numbers], axis=1)
        back = np.arange(WINDOW)[:, None]
        windows = padded[:, chosen + WINDOW - 1 - back]
        if self._steps:
            windows[:, (first_row + chosen) % self._steps < back] = np.nan
        self._before = padded[:, 1 - WINDOW :].copy()
        self._parts.append(windows)
        self._lots = np.concatenate([self._lots, lots[chosen]])
        if self._lots.size > 1.5 * self._size:
            self._thin()

    def windows(self) -> Floats:
        """Shaped (columns, WINDOW, rows), with the rows in the file's order."""
        self._thin()
        return self._parts[0]

    def _thin(self) -> None:
        kept = np.sort(np.argsort(self._lots)[: self._size])
        self._parts = [np.concatenate(self._parts, axis=2)[:, :, kept]]
        self._lots = self._lots[kept]
        if kept.size == self._size:
            self._highest_lot = float(self._lots.max())
