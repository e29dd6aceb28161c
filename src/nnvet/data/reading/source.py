"""A data file of any format, as tables that are read a batch of rows at a time."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvet.data.tables import Floats
from nnvet.model.errors import InputError

MOST_COLUMNS = 20_000  # each has a summary in memory, and a row in the report
BATCH_CELLS = 500_000  # keeps NumPy busy, in a few megabytes


@dataclass
class Batch:
    numbers: Floats  # (columns, rows); NaN for a missing cell or a word
    done: float  # the share of the table that has been read
    # For each column that has words here: its cells as text, and None where one is missing.
    words: dict[int, NDArray[Any]] = field(default_factory=dict)
    # Gives any other column likewise, where the file spells its numbers: 007, 12E45.
    spelt: Callable[[int], NDArray[Any]] | None = None

    def text(self, position: int) -> NDArray[Any]:
        if position in self.words:
            return self.words[position]
        if self.spelt:
            return self.spelt(position)
        numbers = self.numbers[position]
        return np.array([None if np.isnan(one) else f"{one:.15g}" for one in numbers], object)


@dataclass
class Table:
    names: list[str]  # empty strings where the file gives none
    types: list[str]  # empty strings where the cells decide
    batches: Iterable[Batch]
    row_axes: tuple[int, ...] = ()  # of an array; with several, the last is time


@dataclass
class Source:
    layout: str
    tables: list[Table]  # arrays with different numbers of rows make a table each
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)


def require_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")


def require_size(size: int, most_gb: float, qualifier: str = "") -> None:
    if size > most_gb * 1e9:
        raise InputError(
            f"it holds {qualifier}{size / 1e9:.3g} GB, and the limit is {most_gb:g} GB; "
            "raise tool.nnvet.max-data-gb to read it"
        )


def scratch_folder(resources: ExitStack) -> Path:
    return Path(resources.enter_context(TemporaryDirectory(prefix="nnvet-")))


def batch_rows(columns: int) -> int:
    return math.ceil(BATCH_CELLS / max(columns, 1))
