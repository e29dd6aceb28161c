"""A sheet of an Excel workbook, streamed by openpyxl and laid out as a text table is."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from nnvet.data.reading import source
from nnvet.data.reading.cells import CellParser, by_column
from nnvet.data.reading.layout import Dialect, Layout, arrange, find_decimal
from nnvet.data.reading.rows import Row
from nnvet.data.reading.source import Batch, Source, Table
from nnvet.model.errors import InputError

_HEAD_ROWS = 200  # gets past a title and notes; a sheet is slow to read
Values = tuple[int, list[Any]]  # a row's number, and its cells up to the last that is filled


def read(file: Path, dialect: Dialect, most_gb: float, resources: ExitStack) -> Source:
    with zipfile.ZipFile(file) as archive:
        source.require_size(sum(member.file_size for member in archive.infolist()), most_gb)
    resources.enter_context(_plain_errors())
    results, formulas = (
        resources.enter_context(
            closing(openpyxl.load_workbook(file, read_only=True, data_only=only, keep_links=False))
        )
        for only in (True, False)
    )
    heights = {sheet: sheet.max_row or 0 for sheet in results.worksheets}
    sheet = _choose(results.worksheets, dialect.sheet)
    head = list(islice(_filled(sheet), _HEAD_ROWS))
    if not head:
        raise InputError("it has no rows")
    width = max(len(values) for _, values in head)
    # Only a number that was typed as text has a decimal mark.
    typed = [Row(n, [one.strip() for one in values if isinstance(one, str)]) for n, values in head]
    decimal = dialect.decimal or find_decimal(typed, ",")
    rows = [Row(n, _spelt(values, width, decimal)) for n, values in head]
    layout = replace(arrange(rows, width, dialect.header), decimal=decimal)
    names = list(layout.names.values())
    batches = _batches(_filled(sheet, formulas[sheet.title]), layout, heights[sheet])
    description = f"sheet {sheet.title}, {layout.description}"
    return Source(description, [Table(names, [""] * len(names), batches)])


@contextmanager
def _plain_errors() -> Iterator[None]:
    with warnings.catch_warnings():
        # They tell of styles and extensions that would be lost if the workbook were saved.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            yield
        except (LookupError, SyntaxError, TypeError) as error:  # a part is lacking, or bad XML
            raise InputError(f"it is damaged, or is no Excel workbook: {error}") from error


def _choose(sheets: list[Any], name: str | None) -> Any:
    if name is not None:
        if named := [sheet for sheet in sheets if sheet.title.lower() == name.lower()]:
            return named[0]
        raise InputError(f"it has no sheet {name!r}, only {_titles(sheets)}")
    shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    heads = {sheet: [values for _, values in islice(_filled(sheet), 20)] for sheet in shown}
    tables = [sheet for sheet in shown if sum(map(_is_tabular, heads[sheet])) > 1]
    tables = tables or [sheet for sheet in shown if heads[sheet]] or sheets[:1]
    if len(tables) > 1:
        raise InputError(
            f"the sheets {_titles(tables)} each hold a table; pass --sheet NAME to say which"
        )
    return tables[0]


def _titles(sheets: list[Any]) -> str:
    return ", ".join(repr(sheet.title) for sheet in sheets)


def _is_tabular(values: list[Any]) -> bool:
    """A sheet of notes has one piece of text in a row."""
    filled = [one for one in values if one is not None]
    return len(filled) > 1 or not isinstance(filled[0], str)


def _filled(sheet: Any, formulas: Any = None) -> Iterator[Values]:
    """The rows that are not blank. With `formulas`, one that was never worked out is refused."""
    for one in filter(None, (sheet, formulas)):
        one.reset_dimensions()  # some programs state them wrongly, and rows would be lost
    written = enumerate(formulas.iter_rows() if formulas else (), 1)
    for number, cells in enumerate(sheet.iter_rows(), 1):
        # A formula that gives empty text has the type "str".
        bare = [
            position
            for position, cell in enumerate(cells)
            if cell.value is None and cell is not EMPTY_CELL and cell.data_type != "str"
        ]
        if bare and formulas:
            twins = next(row for n, row in written if n == number)
            if place := next((twins[n].coordinate for n in bare if twins[n].data_type == "f"), ""):
                raise InputError(
                    f"the formula in {place} has no stored result; "
                    "open the workbook in a spreadsheet program, and save it"
                )
        values = [cell.value for cell in cells]
        while values and (values[-1] is None or not str(values[-1]).strip()):
            values.pop()
        if values:
            yield number, values


def _spelt(values: list[Any], width: int, decimal: str) -> list[str]:
    def spelt(value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", decimal)
        if isinstance(value, datetime):
            return str(value).removesuffix(" 00:00:00")
        return (
            "" if value is None else str(int(value) if isinstance(value, bool) else value).strip()
        )

    return [*map(spelt, values), *[""] * (width - len(values))]


def _batches(filled: Iterator[Values], layout: Layout, height: int) -> Iterator[Batch]:
    """`height` is the number of rows that the sheet claims to have."""
    parser = CellParser(len(layout.names), layout.decimal)
    body = ((number, values) for number, values in filled if number > layout.lines_above)
    while part := list(islice(body, source.batch_rows(5 * layout.width))):  # cells are objects
        rows = []
        for number, values in part:
            cells = _spelt(values, layout.width, layout.decimal)
            if len(cells) > layout.width:
                raise InputError(f"row {number} has a cell to the right of the table; clear it")
            rows.append([cells[position] for position in layout.names])
        yield parser.batch(by_column(rows), min(number / height, 1) if height else 1)
