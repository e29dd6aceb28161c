"""A Parquet file, or a folder of them that makes one table, as Spark and Arrow write it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import parquet, types

from nnvet.data.reading import source
from nnvet.data.reading.cells import CellParser
from nnvet.data.reading.source import Batch, Source, Table
from nnvet.model import data_files as tables
from nnvet.model.errors import InputError

_PANDAS_INDEX = "__index_level_"
_BUFFER_BYTES = 1 << 16  # for each column; without a buffer, a whole row group is read at once


@dataclass(frozen=True)
class _Part:
    file: Path
    rows: int
    schema: Any
    keys: dict[str, Any]  # from its folders, such as year=2024


def read(file: Path) -> Source:
    return _gather("Parquet", [_part(file, {})])


def read_folder(folder: Path, most_gb: float) -> Source:
    from pyarrow import dataset  # slow to load

    if (folder / "_delta_log").is_dir():
        raise InputError("it is a Delta table, whose files hold deleted rows too; export it first")
    files = sorted(filter(_is_part, _visible_files(folder)), key=_natural_order)
    if not files:
        raise InputError("it is a folder with no Parquet file; name a file in it")
    source.require_size(sum(file.stat().st_size for file in files), most_gb)
    parts = []
    for file in files:
        path = file.relative_to(folder).as_posix()
        names = re.findall(r"([^/=]+)=[^/]*/", path)
        folders = dataset.HivePartitioning(pyarrow.schema(dict.fromkeys(names, pyarrow.string())))
        keys = dataset.get_partition_keys(folders.parse(path))
        try:
            parts.append(_part(file, {name: keys.get(name) for name in names}))
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"{path}: {error}") from error
    return _gather(f"Parquet, {len(parts):,} file{'s' * (len(parts) > 1)}", parts)


def _visible_files(folder: Path) -> Iterator[Path]:
    """Writers mark what is no data with a dot or an underscore: _SUCCESS, _temporary, .crc."""
    for path in folder.iterdir():
        if path.is_dir() and (path.name[0] not in "._" or "=" in path.name):
            yield from _visible_files(path)
        elif path.name[0] not in "._":
            yield path


def _is_part(file: Path) -> bool:
    if file.suffix or not file.is_file():
        return file.suffix.lower() in tables.PARQUET_SUFFIXES
    with file.open("rb") as stream:  # Hive gives its files no ending
        return stream.read(4) == b"PAR1"


def _natural_order(file: Path) -> list[str]:
    """Puts part-2 before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in file.parts]


def _part(file: Path, keys: dict[str, Any]) -> _Part:
    with parquet.ParquetFile(file) as reader:
        return _Part(file, reader.metadata.num_rows, reader.schema_arrow, keys)


def _gather(layout: str, parts: list[_Part]) -> Source:
    kinds: dict[str, str] = {}
    unread = {}
    for part in parts:
        for field in part.schema:
            if types.is_nested(field.type) or "binary" in str(field.type):
                unread[field.name] = f"its type is {field.type}"
            elif not field.name.startswith(_PANDAS_INDEX):
                kinds[field.name] = _common_kind(kinds.get(field.name, "null"), field, part)
    kinds |= {name: "" for part in parts for name in part.keys if name not in kinds}
    kinds = {name: kind for name, kind in kinds.items() if name not in unread}
    source.require_width(len(kinds) + len(unread))
    table = Table(list(kinds), list(kinds.values()), _batches(parts, kinds))
    return Source(layout, [table] if kinds else [], unread=unread)


def _kind(stored: Any) -> str:
    """As NumPy names it, where NumPy has it."""
    if types.is_floating(stored):
        return f"float{stored.bit_width}"
    tests = (types.is_integer, types.is_decimal, types.is_boolean, types.is_duration, types.is_null)
    return str(stored) if any(test(stored) for test in tests) else "text"


def _common_kind(before: str, field: Any, part: _Part) -> str:
    kinds = {before, _kind(field.type)} - {"null"} or {"null"}
    if len(kinds) == 1:
        return kinds.pop()
    if any(kind.startswith(("text", "duration")) for kind in kinds):
        raise InputError(
            f"{field.name} is {_kind(field.type)} in {part.file}, but {before} in the files "
            "before it; write them all with one schema"
        )
    return "number"


def _batches(parts: list[_Part], kinds: dict[str, str]) -> Iterator[Batch]:
    rows, total = 0, sum(part.rows for part in parts)
    for part in parts:
        stored = set(part.schema.names)
        names = [name for name in kinds if name in stored]
        with parquet.ParquetFile(part.file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as reader:
            size = source.batch_rows(len(kinds))
            for block in reader.iter_batches(size, columns=names, use_threads=False):
                rows += block.num_rows
                yield _batch(block, part.keys, kinds, rows / total)


def _batch(block: Any, keys: dict[str, Any], kinds: dict[str, str], done: float) -> Batch:
    """A column that the block's file lacks is missing."""
    batch = Batch(np.full((len(kinds), block.num_rows), np.nan), done)
    stored = dict(zip(block.schema.names, block.columns, strict=True))
    for position, (name, kind) in enumerate(kinds.items()):
        column = stored.get(name)
        if column is None:
            column = pyarrow.repeat(pyarrow.scalar(keys.get(name), pyarrow.string()), len(block))
        if not kind:
            key = CellParser(1).batch(column.slice(0, 1).fill_null(""), done)
            batch.numbers[position] = key.numbers[0]
            batch.words[position] = key.text(0).repeat(len(block))
        elif kind == "text":
            batch.words[position] = column.cast(pyarrow.string()).to_numpy(zero_copy_only=False)
        else:
            counts = column.view(pyarrow.int64()) if types.is_duration(column.type) else column
            numbers = counts.cast(pyarrow.float64(), safe=False)
            batch.numbers[position] = numbers.to_numpy(zero_copy_only=False)
    return batch
