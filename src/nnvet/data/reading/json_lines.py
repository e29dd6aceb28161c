"""JSON Lines: an object on each line, whose keys name the columns.

Arrow's reader fixes the columns and their types at its first block, and fails on a file in which
they change. So Python's parser reads the file twice: once for the columns, and once for the cells.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from types import NoneType
from typing import Any

import numpy as np
import pyarrow

from nnvet.data.reading.cells import CellParser
from nnvet.data.reading.source import Batch, Source, Table, batch_rows, require_width
from nnvet.data.reading.unpacking import TextFile, TextStream
from nnvet.model.errors import InputError

_LONGEST_MB = 100  # a line may hold a whole book
_BATCH_CHARACTERS = 1 << 21  # bounds memory where the records are long
_FORM = "JSON Lines has one whole object on each line"
# With a leading zero or more digits than a float keeps, it is an identifier.
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9]+)?")
Record = dict[str, Any]


class _Numeral:
    """Stands for the type of a number that is stored as a string."""


def read(file: TextFile, resources: ExitStack) -> Source:
    held = defaultdict[str, set[type]](set)
    with file.open(_LONGEST_MB) as stream:
        for record in _records(stream):
            for key, value in record.items():
                is_numeral = type(value) is str and _NUMERAL.fullmatch(value)
                held[key].add(_Numeral if is_numeral else type(value))
            require_width(len(held))
    unread = {key: "it holds lists or objects" for key in held if held[key] & {list, dict}}
    kinds = {key: _kind(held[key] - {NoneType}) for key in held if key not in unread}
    batches = _batches(resources.enter_context(file.open(_LONGEST_MB)), kinds)
    tables = [Table(list(kinds), list(kinds.values()), batches)] if kinds else []
    return Source("JSON Lines", tables, unread=unread)


def _kind(types: set[type]) -> str:
    """Empty where strings stand among numbers, so that the cells decide, as in a text table."""
    if types <= {float, bool}:
        return "bool" if types == {bool} else "number"
    return "text" if str in types and types <= {str, _Numeral} else ""


def _records(stream: TextStream) -> Iterator[Record]:
    decode = json.JSONDecoder(parse_int=float).decode
    for number, line in enumerate(iter(stream.read, ""), 1):
        if line.isspace():
            continue
        try:
            record = decode(line.rstrip())
        except json.JSONDecodeError as error:
            raise InputError(
                f"line {number}, column {error.colno}: {error.msg}; {_FORM}"
            ) from error
        except RecursionError as error:
            raise InputError(f"line {number} is nested too deeply") from error
        if not isinstance(record, dict):
            raise InputError(f"line {number} is {line.strip()[:40]!r}, but {_FORM}")
        yield record


def _batches(stream: TextStream, kinds: dict[str, str]) -> Iterator[Batch]:
    records: list[Record] = []
    start, most_rows = 0, batch_rows(len(kinds))
    for record in _records(stream):
        records.append(record)
        if len(records) == most_rows or stream.characters - start > _BATCH_CHARACTERS:
            yield _batch(records, kinds, stream.done())
            records, start = [], stream.characters
    if records:
        yield _batch(records, kinds, 1)


def _batch(records: list[Record], kinds: dict[str, str], done: float) -> Batch:
    batch = Batch(np.full((len(kinds), len(records)), np.nan), done)
    for position, (key, kind) in enumerate(kinds.items()):
        values = [record.get(key) for record in records]
        if kind == "text":
            batch.words[position] = np.array(values, object)
        elif kind:
            batch.numbers[position] = np.array(values, float)
        else:
            column = CellParser(1).batch(pyarrow.array(map(_spelt, values)), done)
            batch.numbers[position], batch.words[position] = column.numbers[0], column.text(0)
    return batch


def _spelt(value: str | float | None) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else repr(float(value)).removesuffix(".0")
