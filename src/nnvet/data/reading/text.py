"""CSV and its relatives. Arrow cuts a block of plain rows, and `Splitter` any other."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
from pyarrow import compute

from nnvet.data.reading.cells import CellParser, by_column, columns_of
from nnvet.data.reading.layout import Dialect, Layout, find_layout
from nnvet.data.reading.rows import Lines, Splitter
from nnvet.data.reading.source import Batch, Source, Table
from nnvet.data.reading.unpacking import TextFile
from nnvet.model.errors import InputError

_LONGEST_MB = 1  # a longer line or field is no table's, or has an open quote
BLOCK_CHARACTERS = 1 << 20  # keeps NumPy busy, in a few megabytes


def read(file: TextFile, dialect: Dialect, resources: ExitStack) -> Source:
    # The limit is the whole process's, and the caller may be a user's script.
    resources.callback(csv.field_size_limit, csv.field_size_limit(_LONGEST_MB << 20))
    stream = resources.enter_context(file.open(_LONGEST_MB))
    lines = Lines(stream)
    layout, splitter = find_layout(lines, dialect)
    lines.number = layout.lines_above
    names = list(layout.names.values())
    batches = _batches(lines, layout, splitter, stream.done)
    return Source(layout.description, [Table(names, [""] * len(names), batches)])


def _batches(
    lines: Lines, layout: Layout, splitter: Splitter, done: Callable[[], float]
) -> Iterator[Batch]:
    width = len(layout.names)
    parser = CellParser(width, layout.decimal)
    while block := lines.block(BLOCK_CHARACTERS):
        cells = _plain_cells(block, splitter)
        if cells is None:
            end = lines.number
            lines.put_back(block)
            cells = by_column(list(_regular_rows(lines, end, splitter)))
        cells = columns_of(cells, layout.width, list(layout.names))
        filled = compute.binary_length(cells).to_numpy().reshape(width, -1).any(axis=0)
        if filled.any():
            cells = cells if filled.all() else cells.filter(np.tile(filled, width))
            yield parser.batch(cells, done())
    splitter.require_certainty()


def _plain_cells(block: str, splitter: Splitter) -> Any:
    """None unless each line is one row, in which quotation marks only enclose whole cells."""
    if splitter.delimiter == " ":
        block = "".join(map(splitter.tidy, io.StringIO(block)))
    has_quotes = '"' in block and splitter.quotes is not False
    if has_quotes and not _is_well_quoted(block, splitter.delimiter):
        return None
    labels, encoded = list(map(str, range(splitter.width))), block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(encoded),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(encoded) + 1, column_names=labels
            ),
            pyarrow.csv.ParseOptions(delimiter=splitter.delimiter, quote_char=has_quotes and '"'),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pyarrow.string())),
        )
    except pyarrow.ArrowInvalid:
        return None
    if not table.num_rows:
        return None
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return compute.utf8_trim_whitespace(pyarrow.concat_arrays(chunks))


def _is_well_quoted(block: str, delimiter: str) -> bool:
    ends = rf"\x{ord(delimiter):02x}\n"
    cell = rf'(?:"(?:[^"\n]|"")*"| *[^" {ends}][^{ends}]*| *)'
    return bool(compute.match_substring_regex(block, f"^(?:{cell}[{ends}])*{cell}$").as_py())


def _regular_rows(lines: Lines, end: int, splitter: Splitter) -> Iterator[list[str]]:
    for line, cells, _ in splitter.rows(lines, end):
        if len(cells) == splitter.width:
            yield cells
        elif not cells[0].startswith("#"):
            text = splitter.delimiter.join(cells)
            remedy = (
                "a quotation mark may be left open: put the cell in quotes, and double those in it"
                if '"' in text
                else "mend that line, or pass --delimiter"
            )
            raise InputError(
                f"the table is {splitter.width} cells wide, but line {line} has {len(cells)}: "
                f"{text[:80]!r}; {remedy}"
            )
