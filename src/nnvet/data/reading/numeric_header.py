"""Tells whether the numbers in a table's first row name its columns: years, wavelengths, 0 1 2.

Two things speak for it. The numbers follow a pattern that the rows below lack, or each is out of
place in its column. Both together decide; one alone leaves a doubt.
"""

import math
from collections.abc import Callable
from itertools import pairwise

from nnvet.data.reading.spelling import is_number, is_word, value_of

_YEARS = range(1800, 2101)
_MOST_CELLS = 20_000  # that are looked at below the row
_FEWEST_ROWS = 3  # a range of fewer values says nothing
Cells = list[str]


def is_numeric_header(row: Cells, below: list[Cells]) -> bool | None:
    """None if it cannot be told."""
    positions = [position for position, cell in enumerate(row) if is_number(cell)]
    labels = [row[position] for position in positions]
    below = below[: max(_MOST_CELLS // len(row), 10)]
    lower = [[cells[position] for position in positions] for cells in below]
    if not lower or len(set(labels)) < len(labels):
        return False

    def is_special(has_pattern: Callable[[list[float]], bool], share: float) -> bool:
        rows = (list(map(value_of, cells)) for cells in lower)
        return has_pattern([*map(value_of, labels)]) and (
            sum(map(has_pattern, rows)) <= share * len(lower)
        )

    columns = list(zip(labels, zip(*lower, strict=True), strict=True))
    are_far = all(_is_far(*column) for column in columns)
    are_whole = all(_is_whole_over_fractions(*column) for column in columns)
    has_corner = not row[0] and all(cells[0] for cells in below)
    if is_special(_are_years, 0.2):
        if len(labels) == 1:
            return _verdict(are_far, are_whole)
        are_regular = is_special(_is_series, 0.2) or is_special(_count_up, 0.2)
        return _verdict(are_far or are_whole or has_corner or are_regular, True)
    if len(labels) == 1:
        return False
    # pandas numbers the columns that have no name.
    if labels == list(map(str, range(len(labels)))):
        are_all = len(labels) == len(row) and any("." in cell for cell in lower[0])
        is_telling = len(labels) > 2 and is_special(_is_series, 0.5)
        return _verdict(are_far or has_corner or are_all or (are_whole and is_telling), is_telling)
    if is_special(_is_series, 0):
        is_telling = len(lower) >= _FEWEST_ROWS and (are_whole or len(labels) > 3)
        return _verdict(are_far or has_corner, is_telling)
    return _verdict(False, are_far or (has_corner and are_whole))


def _verdict(is_sure: bool, is_possible: bool) -> bool | None:
    return None if is_possible and not is_sure else is_sure


def is_years(row: Cells, below: list[Cells]) -> bool:
    numbers = [value_of(cell) for cell in row if is_number(cell)]
    return len(numbers) > 1 and _are_years(numbers) and is_numeric_header(row, below) is True


def _are_years(numbers: list[float]) -> bool:
    in_order = sorted(set(numbers)) in (numbers, numbers[::-1])
    return in_order and all(one.is_integer() and int(one) in _YEARS for one in numbers)


def _count_up(numbers: list[float]) -> bool:
    return len(numbers) > 1 and all(after - before == 1 for before, after in pairwise(numbers))


def _is_series(numbers: list[float]) -> bool:
    """Three or more, in even steps or by one factor."""
    if len(numbers) < 3:
        return False
    scales = [numbers, [*map(math.log, numbers)]] if min(numbers) > 0 else [numbers]
    steps = ([after - before for before, after in pairwise(scale)] for scale in scales)
    return any(all(abs(one - each[0]) < 0.02 * abs(each[0]) for one in each) for each in steps)


def _is_far(label: str, column: tuple[str, ...]) -> bool:
    numbers = [one for one in map(value_of, column) if math.isfinite(one)]
    if not numbers:
        return any(map(is_word, column))
    low, high = min(numbers), max(numbers)
    # A few values show little of their column's range.
    room = (high - low) * max(1, 30 / len(numbers)) if len(numbers) >= _FEWEST_ROWS else 0
    room = room or 10 * max(abs(low), abs(high), 1)
    return not low - room <= value_of(label) <= high + room


def _is_whole_over_fractions(label: str, column: tuple[str, ...]) -> bool:
    numbers = list(filter(is_number, column))
    return label.isdecimal() and 2 * sum(one.lstrip("-").isdecimal() for one in numbers) < len(
        numbers
    )
