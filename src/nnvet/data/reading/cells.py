"""Turns cells that are spelt out as text into batches of numbers and words."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from nnvet.data.reading import spelling
from nnvet.data.reading.source import Batch
from nnvet.data.tables import Floats

_FLOAT = pyarrow.float64()


class CellParser:
    """Takes all columns in one Arrow array, so that a wide table costs no more calls."""

    def __init__(self, width: int, decimal: str = ".") -> None:
        self._width = width
        self._decimal = decimal
        # The columns that have held more than plain numbers, and need the slow way.
        self._irregular = set(range(width) if decimal == "," else ())

    def batch(self, cells: Any, done: float) -> Batch:
        """`cells` holds one column after the other."""
        rows = len(cells) // self._width
        numbers = np.empty((self._width, rows))

        def joined(positions: list[int]) -> Any:
            return columns_of(cells, self._width, positions)

        def cast(positions: list[int]) -> None:
            try:
                numbers[positions] = joined(positions).cast(_FLOAT).to_numpy().reshape(-1, rows)
            except pyarrow.ArrowInvalid:
                if len(positions) == 1:
                    self._irregular.update(positions)
                else:
                    for position in positions:
                        cast([position])

        def spelt(position: int) -> NDArray[Any]:
            column = joined([position])
            text = compute.if_else(_is_missing(compute.utf8_lower(column)), None, column)
            return np.asarray(text.to_numpy(zero_copy_only=False))

        if plain := [n for n in range(self._width) if n not in self._irregular]:
            cast(plain)
        words = {}
        if positions := sorted(self._irregular):
            values, is_word = _parse_spellings(joined(positions), self._decimal)
            numbers[positions] = values.reshape(-1, rows)
            has_words = map(np.any, is_word.reshape(-1, rows))
            words = {n: spelt(n) for n, has in zip(positions, has_words, strict=True) if has}
        return Batch(numbers, done, words, spelt)


def by_column(rows: Sequence[Sequence[str]]) -> Any:
    return pyarrow.array(list(chain.from_iterable(zip(*rows, strict=True))), pyarrow.string())


def columns_of(cells: Any, width: int, positions: Sequence[int]) -> Any:
    if len(positions) == width:
        return cells
    rows = len(cells) // width
    return pyarrow.concat_arrays([cells.slice(n * rows, rows) for n in positions])


def _is_missing(lower: Any) -> Any:
    return compute.is_in(lower, pyarrow.array(spelling.MISSING))


def _parse_spellings(cells: Any, decimal: str) -> tuple[Floats, NDArray[np.bool_]]:
    """The numbers, and which cells are words."""
    lower = compute.utf8_lower(cells)
    is_number = compute.match_substring_regex(lower, spelling.NUMBER[decimal])
    plain = compute.if_else(is_number, lower, "nan")
    plain = compute.replace_substring_regex(plain, spelling.GROUPING[decimal], "")
    for spelt, sign in ((",", "."), (spelling.MINUS, "-")):
        plain = compute.replace_substring(plain, spelt, sign)
    no_word = compute.or_(is_number, _is_missing(lower))
    return plain.cast(_FLOAT).to_numpy(), ~no_word.to_numpy(zero_copy_only=False)
