"""NumPy and HDF5 files. An array's last axis is its columns, and the others are its rows."""

import math
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from nnvet.data.reading import source
from nnvet.data.reading.source import Batch, Source, Table
from nnvet.model.errors import InputError

NO_PICKLES = (
    "and loading a pickle can run any code, so nnvet never does; "
    "save the numbers as plain arrays (.npy, .npz), CSV or Parquet"
)
_NUMBERS, _TEXT = "biuf", "SUMO"  # kinds of dtype
_NAME_LISTS = ("columns", "column_names", "names", "feature_names", "fields", "header")
Index = tuple[int | slice, ...]


@dataclass(frozen=True)
class _Array:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], NDArray[Any]]
    labels: tuple[str, ...] = ()  # names for its columns, if the file has some


def read_npy(file: Path) -> Source:
    return _gather("NumPy array", [_mapped("", file)])


def read_npz(file: Path, most_gb: float, resources: ExitStack) -> Source:
    # A compressed array can only be read from its start, so each is unpacked to disk first.
    folder = source.scratch_folder(resources)
    arrays = []
    with zipfile.ZipFile(file) as archive:
        source.require_size(sum(member.file_size for member in archive.infolist()), most_gb)
        for number, name in enumerate(archive.namelist()):
            if name.endswith(".pkl"):
                raise InputError(f"{name} in it is a pickle, {NO_PICKLES}")
            with archive.open(name) as packed, (folder / str(number)).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            arrays.append(_mapped(name.removesuffix(".npy"), folder / str(number)))
    return _gather("NumPy archive", arrays)


def read_hdf5(file: Path, most_gb: float, resources: ExitStack) -> Source:
    root = resources.enter_context(h5py.File(file, "r"))
    arrays: list[_Array] = []
    unread = {}

    def visit(name: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset) or node.shape is None:
            return
        if node.external or node.is_virtual:
            unread[name] = "it is stored in another file"
        elif h5py.check_vlen_dtype(node.dtype) not in (None, str, bytes):
            unread[name] = "its rows differ in length"
        else:
            lists = (one.attrs.get(key) for one in (node, node.parent) for key in _NAME_LISTS)
            labels = next((_words(found) for found in lists if np.ndim(found) == 1), [])
            arrays.append(_Array(name, node.shape, node.dtype, node.__getitem__, tuple(labels)))

    root.visititems(visit)
    source.require_size(sum(math.prod(one.shape) * one.dtype.itemsize for one in arrays), most_gb)
    gathered = _gather("HDF5", arrays)
    gathered.unread |= unread
    return gathered


def _mapped(name: str, file: Path) -> _Array:
    def mapping() -> NDArray[Any]:
        return np.lib.format.open_memmap(file, mode="r")

    try:
        whole = mapping()
    except ValueError as error:
        if "Python objects" in str(error):
            raise InputError(f"{name or 'it'} holds pickled objects, {NO_PICKLES}") from error
        raise InputError(f"{name or 'it'} is cut short or is no NumPy array: {error}") from error
    # A new mapping for each batch lets the pages of the last one go.
    return _Array(name, whole.shape, whole.dtype, lambda index: np.array(mapping()[index]))


def _gather(layout: str, arrays: list[_Array]) -> Source:
    """Arrays with the same rows stand side by side in one table."""
    gathered = Source(layout, [], {array.name: array.shape for array in arrays})
    widths = {array.shape[-1] for array in arrays if len(array.shape) > 1}
    name_lists = [array for array in arrays if _is_name_list(array, widths)]
    labels = {array.shape[0]: _words(array.read(())) for array in name_lists}
    leading = {array.shape[:-1] for array in arrays if len(array.shape) > 1}
    groups: dict[tuple[int, ...], list[_Array]] = {}
    for array in arrays:
        if any(field.base.kind not in _NUMBERS + _TEXT for field in _fields(array.dtype)):
            gathered.unread[array.name or "the array"] = f"its type is {array.dtype}"
        elif array not in name_lists:
            is_column = len(array.shape) < 2 or array.shape in leading or array.dtype.names
            groups.setdefault(array.shape if is_column else array.shape[:-1], []).append(array)
    alone = sum(map(len, groups.values())) == 1
    for row_axes, group in groups.items():
        source.require_width(sum(_width(array, row_axes) for array in group))
        columns = [pair for one in group for pair in _columns(one, row_axes, labels, alone)]
        names, types = [name for name, _ in columns], [kind for _, kind in columns]
        if columns:
            gathered.tables.append(Table(names, types, _batches(group, row_axes), row_axes))
    return gathered


def _is_name_list(array: _Array, widths: set[int]) -> bool:
    is_text = array.dtype.kind in _TEXT and len(array.shape) == 1
    return is_text and array.name.rpartition("/")[2] in _NAME_LISTS and array.shape[0] in widths


def _fields(dtype: np.dtype[Any]) -> list[np.dtype[Any]]:
    return [dtype[name] for name in dtype.names] if dtype.names else [dtype]


def _width(array: _Array, row_axes: tuple[int, ...]) -> int:
    per_element = sum(math.prod(field.shape) for field in _fields(array.dtype))
    return per_element * math.prod(array.shape[len(row_axes) :])


def _columns(
    array: _Array, row_axes: tuple[int, ...], labels: dict[int, list[str]], alone: bool
) -> Iterator[tuple[str, str]]:
    """The name and type of each column."""
    for name, field in zip(array.dtype.names or [array.name], _fields(array.dtype), strict=True):
        kind = field.base.name if field.base.kind in _NUMBERS else "text"
        inner = (*array.shape[len(row_axes) :], *field.shape)
        width = math.prod(inner)
        names: Iterable[str]
        if not inner:
            names = [name]
        elif len(array.labels) == width or width in labels:
            names = array.labels if len(array.labels) == width else labels[width]
        else:
            names = ("" if alone and not field.shape else f"{name}_{n}" for n in range(width))
        yield from ((one, kind) for one in names)


def _batches(group: list[_Array], row_axes: tuple[int, ...]) -> Iterator[Batch]:
    total, rows = math.prod(row_axes), 0
    if not total:
        return
    most_rows = source.batch_rows(sum(_width(array, row_axes) for array in group))
    for index, count in _slices(row_axes, most_rows):
        rows += count
        numbers: list[NDArray[Any]] = []
        words = {}
        for array in group:
            whole = np.asarray(array.read(index))
            for part in [whole[name] for name in whole.dtype.names or ()] or [whole]:
                columns = part.reshape(count, -1).T
                if part.dtype.kind in _TEXT:
                    for n, column in enumerate(columns, sum(map(len, numbers))):
                        words[n] = np.array([word or None for word in _words(column)], object)
                    columns = np.full(columns.shape, np.nan)
                numbers.append(columns)
        yield Batch(np.concatenate(numbers, dtype=np.float64), rows / total, words)


def _slices(axes: tuple[int, ...], most_rows: int) -> Iterator[tuple[Index, int]]:
    """Indices that cover `axes` in order, each with its number of rows."""
    inner = math.prod(axes[1:])
    if not axes:
        yield (), 1
    elif inner > most_rows:
        for first in range(axes[0]):
            yield from (((first, *rest), rows) for rest, rows in _slices(axes[1:], most_rows))
    else:
        step = most_rows // inner
        for start in range(0, axes[0], step):
            yield (slice(start, start + step),), min(step, axes[0] - start) * inner


def _words(cells: Iterable[object]) -> list[str]:
    return [
        cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in cells
    ]
