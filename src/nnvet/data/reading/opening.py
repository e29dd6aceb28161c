"""Chooses the reader for a file, and names the file in whatever goes wrong."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import pyarrow

from nnvet.config import load_config
from nnvet.data.reading import arrays, json_lines, parquet, text
from nnvet.data.reading.layout import Dialect
from nnvet.data.reading.source import Source, require_size
from nnvet.data.reading.unpacking import TextFile
from nnvet.model import data_files as tables
from nnvet.model.errors import InputError

MOST_GB = 50.0  # reading more takes longer than anyone waits for a check
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".ckpt")
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_UNREADABLE = (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@contextmanager
def opened(file: Path, dialect: Dialect) -> Iterator[Source]:
    most_gb = load_config().amount("max-data-gb") or MOST_GB
    try:
        with ExitStack() as resources:
            yield _open(file, dialect, most_gb, resources)
    except UnicodeError as error:
        raise InputError(
            f"cannot read {file} as {dialect.encoding or 'UTF-8'} text: save it as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from error
    except (*_UNREADABLE, pyarrow.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {file}: {reason}") from error


def _open(file: Path, dialect: Dialect, most_gb: float, resources: ExitStack) -> Source:
    size, suffix = file.stat().st_size, file.suffix.lower()
    if file.is_dir():
        return parquet.read_folder(file, most_gb)
    if not file.is_file():
        raise InputError("it is not a regular file")
    if not size:
        raise InputError("it is empty")
    require_size(size, most_gb)
    with file.open("rb") as stream:
        if stream.read(2) in _PICKLE_STARTS or suffix in _PICKLE_SUFFIXES:
            raise InputError(f"it is a pickle, {arrays.NO_PICKLES}")
    if suffix not in tables.BINARY_SUFFIXES:
        return _open_text(TextFile(file, dialect.encoding, most_gb), dialect, resources)
    if suffix in tables.PARQUET_SUFFIXES:
        return parquet.read(file)
    if suffix in tables.HDF5_SUFFIXES:
        return arrays.read_hdf5(file, most_gb, resources)
    if suffix == ".npz":
        return arrays.read_npz(file, most_gb, resources)
    if suffix == ".npy":
        return arrays.read_npy(file)
    if not find_spec("openpyxl"):
        raise InputError("reading a workbook needs openpyxl: pip install 'nnvet[data]'")
    from nnvet.data.reading import workbook  # slow to load

    return workbook.read(file, dialect, most_gb, resources)


def _open_text(file: TextFile, dialect: Dialect, resources: ExitStack) -> Source:
    suffix = file.suffix()
    if suffix in tables.TEXT_SUFFIXES + tables.OTHER_TEXT_SUFFIXES:
        return text.read(file, dialect, resources)
    if suffix in tables.JSON_LINES_SUFFIXES + tables.OTHER_JSON_SUFFIXES:
        return json_lines.read(file, resources)
    raise InputError(
        f"nnvet reads {', '.join(tables.LINE_SUFFIXES)} (also in "
        f"{', '.join(tables.PACKED_SUFFIXES)}), {', '.join(tables.BINARY_SUFFIXES)} and folders "
        "of Parquet files, and goes by the name's ending"
    )
