"""Tells a text table's header from the titles above it, and from the units and data below."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from nnvet.data.reading.numeric_header import is_numeric_header, is_years
from nnvet.data.reading.rows import Row
from nnvet.data.reading.spelling import is_number, is_word
from nnvet.model.errors import InputError

_SIGNS = ("$", "€", "£", "¥", "USD", "EUR", "GBP")  # units that pint lacks


class Parts(NamedTuple):
    header: Row | None
    units: Row | None
    body: list[Row]


def divide(rows: list[Row], width: int, header_line: int | None) -> Parts:
    """`width` is that of most rows; `header_line` is 0 for none, and None for unknown."""
    if header_line == 0:
        return Parts(None, None, rows)
    if header_line:
        below = [row for row in rows if row.line >= header_line]
        if not below or below[0].line != header_line:
            raise InputError(f"line {header_line} is blank or too far down to be the header")
        return _below(below[0], below[1:])
    regular = [row for row in rows if len(row.cells) == width]
    filled = median(sum(map(bool, row.cells)) for row in regular)
    reach = max(_reach(row.cells) for row in regular)
    margin = min(next(n for n, cell in enumerate(row.cells) if cell) for row in rows)
    titles = (_is_title(row.cells, width, reach, margin, filled) for row in rows)
    start = next(n for n, is_title in enumerate(titles) if not is_title)
    first, *rest = rows[start:]
    first = Row(first.line, (first.cells + [""] * width)[:width])
    has_header = _is_header(first, [row for row in rest if len(row.cells) == width])
    for above in rows[:start]:
        is_data = not any(map(is_word, above.cells)) and len(above.cells) > 1
        if is_data or (not has_header and 2 * len(above.cells) >= width != len(above.cells)):
            raise InputError(
                f"line {first.line} has {width} cells, but line {above.line} has "
                f"{len(above.cells)}; if a cell is lost or cut at a decimal comma, mend it, or "
                "else say how to read the file with --header and --delimiter"
            )
    if not has_header:
        return Parts(None, None, rows[start:])
    # A title can have as many commas as the header under it.
    wordy = list(takewhile(lambda row: _could_name(row, rest[-10:]), rest))
    while wordy and (wordy[0].line > first.line + 1 or not _holds_units(wordy[0])):
        first, rest = wordy.pop(0), rest[1:]
    # Nearly every letter is some unit's symbol.
    if wordy and all(map(str.isalpha, wordy[0].cells)) and any(" " in one for one in first.cells):
        raise InputError(
            f"line {first.line} may be a title over the header, or the header over a row of "
            f"units; pass --header {wordy[0].line} or --header {first.line} to say which"
        )
    lower = [row.cells for row in rest if len(row.cells) == width]
    if lower and not any(map(is_number, first.cells)) and is_years(lower[0], lower[1:]):
        line = next(row.line for row in rest if len(row.cells) == width)
        raise InputError(
            f"the years on line {line} may be the header under a title, or a row of data; "
            f"pass --header {line} or --header {first.line} to say which"
        )
    return _below(first, rest)


def names_in(header: list[str]) -> list[str]:
    """In lower case, unless case alone tells two apart, as in `t` and `T`."""
    # NumPy writes its header as a comment.
    cells = [re.sub(r"^#\s*(?=\S)", "", header[0]), *header[1:]]
    names = [" ".join(cell.split()) for cell in cells]
    spellings = Counter(name.lower() for name in set(names))
    return [name if spellings[name.lower()] > 1 else name.lower() for name in names]


def _below(header: Row, rest: list[Row]) -> Parts:
    if len(rest) > 1:
        second, body = rest[0], rest[1:]
        is_ruled = all(set(cell) <= {"-"} for cell in second.cells)
        if is_ruled or (_words_over_numbers(second, body[-10:]) and _holds_units(second)):
            return Parts(header, second, body)
    return Parts(header, None, rest)


def _reach(cells: list[str]) -> int:
    """The width without the empty cells that a delimiter at the line's end makes."""
    return max((position for position, cell in enumerate(cells, 1) if cell), default=0)


def _is_title(cells: list[str], width: int, reach: int, margin: int, usually_filled: float) -> bool:
    """`margin` is the number of empty columns to the left of the table."""
    sparse = 2 * sum(map(bool, cells)) <= usually_filled
    return (len(cells) != width and _reach(cells) != reach) or (sparse and is_word(cells[margin]))


def _is_header(first: Row, rest: list[Row]) -> bool:
    if not any(map(is_number, first.cells)):
        return True
    for position, cell in enumerate(first.cells):
        below = [row.cells[position] for row in rest[:10]]
        if is_word(cell) and 2 * sum(map(is_word, below)) <= sum(map(is_number, below)):
            return True
    verdict = is_numeric_header(first.cells, [row.cells for row in rest])
    if verdict is None:
        raise InputError(
            f"line {first.line}, {', '.join(first.cells)[:60]!r}, is unlike the rows below it, and "
            f"may be the header; pass --header {first.line} if it is, or --header 0 if it is data"
        )
    return verdict


def _could_name(row: Row, data: list[Row]) -> bool:
    distinct = len(set(row.cells)) == len(row.cells)
    return distinct and all(map(is_word, row.cells)) and _words_over_numbers(row, data) > 1


def _words_over_numbers(row: Row, data: Iterable[Row]) -> int:
    """How many words `row` has in columns of numbers; none if it has a number itself."""
    if any(is_number(cell) and cell != "1" for cell in row.cells):  # 1 is the unit of a count
        return 0
    lower = [one.cells for one in data if len(one.cells) == len(row.cells) and one != row]
    columns = zip(row.cells, *lower, strict=True)
    return sum(is_word(top) and any(map(is_number, rest)) for top, *rest in columns)


def _holds_units(row: Row) -> bool:
    from nnvet.data.reading.units import units_with  # slow to load, and seldom needed

    words = list(filter(is_word, row.cells))
    if all(word[0] + word[-1] in ("()", "[]") for word in words):
        return True
    known = sum(word in _SIGNS or units_with().knows(word) for word in words)
    is_alone = len(row.cells) > 1 and set(row.cells) <= {"", "-", *words}
    return 2 * known > len(words) and (len(words) > 1 or is_alone)
