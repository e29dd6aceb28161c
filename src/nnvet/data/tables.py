"""What is known of a data file after one pass over it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Sampled rows by column, in the file's order, shaped (WINDOW, rows): each row, then the rows just
# before it, so that rates can be taken. NaN where a row is missing or of another trajectory.
Sample = Mapping[str, Floats]
WINDOW = 3


@dataclass(frozen=True)
class Column:
    """Counts and ranges cover the whole file. `low`, `high` and `mean` are of finite numbers."""

    name: str
    type: str  # as the file stores it, or "number" or "text" for a text file
    rows: int
    first: float | str | None
    last: float  # NaN if that cell is no number
    missing: int  # empty cells and NaN
    infinite: int
    words: int  # cells that are not numbers
    first_word: tuple[int, str] | None  # with its row, from 1
    low: float | None
    high: float | None
    mean: float | None
    constant: bool
    fingerprint: int  # equal for columns with equal cells

    @property
    def is_numeric(self) -> bool:
        return self.low is not None and self.type != "text"

    def as_text(self) -> "Column":
        """Cells that read as numbers, such as the hash 31e9407, are text like the others."""
        return replace(self, type="text", infinite=0, low=None, high=None, mean=None)


@dataclass(frozen=True)
class Summary:
    file: str
    layout: str  # how the file was read, in words
    rows: int  # of its largest table
    shapes: Mapping[str, tuple[int, ...]]  # by array
    unread: Mapping[str, str]  # arrays that were left out, and why
    columns: Mapping[str, Column]
    sample: Sample  # of the numeric columns
    has_names: bool

    def named_as(self, names: Collection[str]) -> "Summary":
        """With the spelling of `names`. A file without names of its own takes them in order."""
        if not self.has_names and len(names) == len(self.columns):
            renamed = dict(zip(self.columns, names, strict=True))
        else:
            free = {name_key(name): name for name in names if name not in self.columns}
            renamed = {
                own: own if own in names else free.pop(name_key(own), own) for own in self.columns
            }
        columns = {new: replace(self.columns[old], name=new) for old, new in renamed.items()}
        sample = {renamed[old]: rows for old, rows in self.sample.items()}
        return replace(self, columns=columns, sample=sample)

    def with_text(self, names: Collection[str]) -> "Summary":
        columns = {n: one.as_text() if n in names else one for n, one in self.columns.items()}
        sample = {name: rows for name, rows in self.sample.items() if name not in names}
        return replace(self, columns=columns, sample=sample)


@dataclass(frozen=True)
class Clock:
    """The time of each row: a column, or else a fixed step."""

    column: str | None = None
    step: float = 1.0

    def rate(self, values: Floats, sample: Sample) -> Floats:
        """The change of `values` per unit of time. NaN where time starts again."""
        steps = -np.diff(sample[self.column], axis=0) if self.column else np.float64(self.step)
        rates = np.full_like(values, np.nan)
        rates[:-1] = -np.diff(values, axis=0) / np.where(steps > 0, steps, np.nan)
        return rates


def finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def thinned(sample: Sample, most: int = 1000) -> Sample:
    """The same few rows of each column, for a search that tries many things."""
    sizes = {rows.shape[1] for rows in sample.values()}
    kept = {size: np.random.default_rng(0).permutation(size)[:most] for size in sizes}
    return {name: rows[:, kept[rows.shape[1]]] for name, rows in sample.items()}


def name_key(name: str) -> str:
    """What is left of a column's name when case and spacing do not count."""
    return re.sub(r"[\s_]+", "_", name.strip().lower())


def find_name(name: str, names: Collection[str]) -> str | None:
    if name in names:
        return name
    key = name_key(name)
    return next((other for other in names if name_key(other) == key), None)
