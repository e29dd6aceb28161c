"""Finds the delimiter, the header and the decimal mark of a text table from its first lines."""

from collections import Counter
from dataclasses import dataclass, replace
from statistics import mode

from nnvet.data.reading.header import divide, names_in
from nnvet.data.reading.rows import Lines, Row, Splitter
from nnvet.data.reading.source import require_width
from nnvet.data.reading.spelling import is_number, marks_that_read
from nnvet.model.errors import InputError

_HEAD_ROWS = 1000  # gets past a preamble, and shows each column's kind
_HEAD_CHARACTERS = 200_000  # likewise, where the rows are wide
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}


@dataclass(frozen=True)
class Dialect:
    """What the user says of a text file or a workbook. The rest is found."""

    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None  # its line, from 1; 0 if there is none
    encoding: str | None = None
    quotes: bool | None = None  # whether a quotation mark can enclose a cell
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter and (len(self.delimiter.encode()) > 1 or self.delimiter in '"\r\n'):
            raise InputError(f"the delimiter must be one ASCII character, not {self.delimiter!r}")
        if self.header and self.header < 0:
            raise InputError(f"the header's line is 0 or more, not {self.header}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(str(error)) from error


@dataclass(frozen=True)
class Layout:
    lines_above: int  # the lines before the first row of data
    width: int
    names: dict[int, str]  # of the columns in use, by position; empty strings without a header
    description: str
    decimal: str = "."


def find_layout(lines: Lines, dialect: Dialect) -> tuple[Layout, Splitter]:
    delimiter = dialect.delimiter or _delimiter(lines, dialect.quotes)
    splitter = Splitter(delimiter, dialect.quotes)
    splitter.width = _usual_width(_head(lines, splitter))
    if not splitter.width:
        raise InputError("it has no rows")
    rows = _head(lines, splitter)
    layout = arrange(rows, _usual_width(rows), dialect.header)
    body = [row for row in rows if row.line > layout.lines_above]
    decimal = dialect.decimal or find_decimal(body, delimiter)
    mark = "decimal comma" if decimal == "," else "decimal point"
    description = f"{DELIMITERS.get(delimiter, delimiter)}, {mark}, {layout.description}"
    layout = replace(layout, decimal=decimal, description=description)
    return layout, replace(splitter, width=layout.width, doubtful=None)


def arrange(rows: list[Row], width: int, header_line: int | None) -> Layout:
    """The layout of a table that starts with `rows`, most of which have `width` cells."""
    require_width(width)
    header, units, body = divide(rows, width, header_line)
    given = names_in(header.cells) if header else [""] * width
    # Spreadsheets pad a table with empty columns.
    used = {position for row in body for position, cell in enumerate(row.cells) if cell}
    names = {n: name for n, name in enumerate(given) if name or n in used}
    facts = [
        f"header on line {header.line}" if header else "no header",
        *([f"units on line {units.line}"] if units else []),
    ]
    # pandas and R number the rows in a first column without a name.
    if any(given) and not given[0] and body and all(row.cells[0].isdecimal() for row in body):
        del names[0]
        facts.append("row numbers left out")
    above = units or header
    lines_above = above.line if above else body[0].line - body[0].height
    return Layout(lines_above, len(given), names, ", ".join(facts))


def _head(lines: Lines, splitter: Splitter, most: int = _HEAD_ROWS) -> list[Row]:
    lines.number = characters = 0
    rows = []
    for row in splitter.rows(lines):
        rows.append(row)
        characters += sum(map(len, row.cells)) + len(row.cells)
        if len(rows) == most or (characters > _HEAD_CHARACTERS and len(rows) > 10):
            break
    return rows


def _usual_width(rows: list[Row]) -> int:
    # Of equally common widths, the last: titles come first.
    return mode(len(row.cells) for row in reversed(rows)) if rows else 0


def _delimiter(lines: Lines, quotes: bool | None) -> str:
    """The one that cuts rows of one width, with the largest share of numbers in them."""
    scores = {}
    for delimiter in DELIMITERS:
        rows = _head(lines, Splitter(delimiter, quotes), 100)
        rows = [row for row in rows if not row.cells[0].startswith("#")] or rows
        width = _usual_width(rows)
        if width > 1:
            regular = [row.cells for row in rows if len(row.cells) == width]
            numbers = sum(is_number(cell) for cells in regular for cell in cells)
            share = numbers / (width * len(rows))
            if delimiter != " " or share > 0.5:
                scores[delimiter] = (share, len(regular))
    return max(scores, key=scores.__getitem__, default=",")


def find_decimal(body: list[Row], delimiter: str) -> str:
    marked = [(row.line, cell) for row in body for cell in row.cells if "," in cell or "." in cell]
    votes = Counter(marks_that_read(cell) for _, cell in marked)
    if votes["."] or votes[","]:
        return "," if votes[","] > votes["."] else "."
    for line, cell in marked:
        if is_number(cell) and ("," in cell or delimiter == ";"):
            raise InputError(
                f"{cell} on line {line} may have a decimal mark or a thousands separator; "
                "pass --decimal , or --decimal . to say which mark is the decimal one"
            )
    return "," if delimiter == ";" else "."
