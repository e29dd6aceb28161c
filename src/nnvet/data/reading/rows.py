"""Cuts the lines of a text table into rows.

A cell that starts with a quotation mark may be quoted, and run over several lines, or may be plain
text that happens to start so. CSV parsers assume the first, and lose the rows up to the next mark.
Here the reading that fits the table is taken, and if both fit, the user is asked.
"""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nnvet.data.reading.spelling import is_number, is_word
from nnvet.model.errors import InputError

_ENCLOSED = re.compile(r'^\s*"([^"]*)"\s*$')


class Row(NamedTuple):
    line: int  # its last
    cells: list[str]
    height: int = 1  # in lines


class Stream(Protocol):
    def read(self, least: int = 0) -> str: ...


class Lines(Iterator[str]):
    """Lines that can be read again, back to the start of the last block, by lowering `number`."""

    def __init__(self, stream: Stream) -> None:
        self.number = 0  # of the last one read
        self._stream = stream
        self._kept: list[str] = []
        self._dropped = 0

    def __next__(self) -> str:
        index = self.number - self._dropped
        if index == len(self._kept):
            if not (line := self._stream.read()):
                raise StopIteration
            self._kept.append(line)
        self.number += 1
        return self._kept[index]

    def block(self, least: int) -> str:
        """The next lines in one string. Empty at the end."""
        text = "".join(self._kept[self.number - self._dropped :]) + self._stream.read(least)
        self.number += text.count("\n") + (text[-1:] not in "\n")
        self._kept, self._dropped = [], self.number
        return text

    def put_back(self, block: str) -> None:
        self._kept = list(io.StringIO(block))
        self.number = self._dropped = self.number - len(self._kept)


@dataclass
class Splitter:
    delimiter: str
    quotes: bool | None  # whether a quotation mark can enclose a cell; None to find out
    width: int = 0  # 0 while it is unknown
    # What the file has shown so far:
    has_strays: bool = False  # a mark that encloses nothing
    has_breaks: bool = False  # a quoted cell whose lines cannot be rows
    doubtful: Row | None = None  # the first row, taken as quoted, whose lines could be rows

    def rows(self, lines: Lines, until: float = math.inf) -> Iterator[Row]:
        """Those that start by line `until`, and are not blank."""
        while lines.number < until and (line := next(lines, "")):
            above = lines.number - 1
            is_plain = '"' not in line or self.quotes is False
            cells = self._plain(line) if is_plain else self._with_marks(line, lines)
            cells = list(map(str.strip, cells))
            if any(cells):
                yield Row(lines.number, cells, lines.number - above)

    def require_certainty(self) -> None:
        """Call at the file's end, since any of its rows may settle the doubt."""
        if self.doubtful and (self.has_strays or not self.has_breaks):
            last, _, height = self.doubtful
            raise InputError(
                f"the quotation marks on lines {last - height + 1} and {last} may enclose one "
                f"cell, or be plain text in {height} rows; pass --quotes or --no-quotes to say "
                "which"
            )

    def tidy(self, line: str) -> str:
        """Leaves one space between aligned cells, and none after the `#` of NumPy's `savetxt`."""
        if self.delimiter != " ":
            return line
        return " ".join(line.split()).replace("# ", "#", 1) + "\n"

    def _plain(self, line: str) -> list[str]:
        return self.tidy(line).split(self.delimiter)

    def _with_marks(self, line: str, lines: Lines) -> list[str]:
        start, taken = lines.number, [line]

        def onwards() -> Iterator[str]:
            yield line
            for following in lines:
                taken.append(following)
                yield following

        quoted = self._quoted(onwards(), strict=True)
        if quoted and self._is_quoted(Row(lines.number, quoted, len(taken)), taken):
            return quoted
        lines.number = start
        plain = self._plain(line)
        if len(plain) == self.width:
            self.has_strays = True
            return [_ENCLOSED.sub(r"\1", cell) for cell in plain]
        lenient = self._quoted([line], strict=False)
        return lenient if not self.width or len(lenient) == self.width else plain

    def _quoted(self, lines: Iterable[str], strict: bool) -> list[str]:
        """The first row by the rules of CSV; no cells if it breaks them."""
        reader = csv.reader(
            map(self.tidy, lines), delimiter=self.delimiter, skipinitialspace=True, strict=strict
        )
        try:
            return next(reader)
        except csv.Error:
            return []

    def _is_quoted(self, row: Row, lines: list[str]) -> bool:
        if self.quotes or not self.width:
            return True
        if len(row.cells) != self.width:
            # A title or a short row, unless the marks would enclose a tab, which text seldom holds.
            fits = len(self._plain(lines[0])) == self.width
            return row.height == 1 and not (fits and self.delimiter == "\t")
        if row.height == 1:
            return True
        alone = [self._plain(line) for line in lines if line.strip()]
        if 2 * sum(_are_alike(cells, row.cells) for cells in alone) <= len(alone):
            self.has_breaks = True
        elif self.has_strays and not self.has_breaks:
            return False
        else:
            self.doubtful = self.doubtful or row
        return True


def _are_alike(cells: list[str], row: list[str]) -> bool:
    return len(cells) == len(row) and not any(
        is_number(model.strip()) and is_word(cell.strip())
        for cell, model in zip(cells, row, strict=True)
    )
