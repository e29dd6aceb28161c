"""A text file, compressed or not, as a stream of lines."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow

from nnvet.data.reading.source import require_size
from nnvet.model import data_files as tables
from nnvet.model.errors import InputError

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda packed: pyarrow.CompressedInputStream(packed, "zstd"),
}


class TextStream:
    """Holds its file to the limits as it reads: a compressed file's size is not known before."""

    def __init__(
        self, text: IO[str], done: Callable[[], float], most_gb: float, longest_mb: int
    ) -> None:
        self.done = done  # the share of the file that has been read
        self.characters = 0
        self._text = text
        self._most_gb = most_gb
        self._longest_mb = longest_mb

    def read(self, least: int = 0) -> str:
        """The next line, or whole lines of `least` characters or more. Empty at the end."""
        start, end = self._text.read(least), self._text.readline(self._longest_mb << 20)
        if len(end) == self._longest_mb << 20:
            raise InputError(f"a line is longer than the limit of {self._longest_mb} MB")
        if not self.characters and "\0" in start + end:  # UTF-16 without a byte-order mark
            raise UnicodeError
        self.characters += len(start) + len(end)
        require_size(self.characters, self._most_gb, "at least ")
        return start + end


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str | None
    most_gb: float

    def suffix(self) -> str:
        """Of the file once it is unpacked."""
        name, outer = self.path.name, self.path.suffix.lower()
        if outer == ".zip":
            with zipfile.ZipFile(self.path) as archive:
                name = _table_in(archive).filename
        elif outer in _UNPACKERS:
            name = self.path.stem
        return PurePosixPath(name).suffix.lower()

    @contextmanager
    def open(self, longest_mb: int) -> Iterator[TextStream]:
        outer, size = self.path.suffix.lower(), self.path.stat().st_size
        with ExitStack() as resources:
            raw = resources.enter_context(self.path.open("rb"))
            unpacked: Any = raw
            if outer == ".zip":
                archive = resources.enter_context(zipfile.ZipFile(raw))
                member = _table_in(archive)
                require_size(member.file_size, self.most_gb)
                try:
                    unpacked = archive.open(member.filename)
                except RuntimeError as error:  # a password, or a method that Python lacks
                    raise InputError(f"{error}; unpack it first") from error
            elif outer in _UNPACKERS:
                unpacked = _UNPACKERS[outer](raw)
            text = resources.enter_context(io.TextIOWrapper(unpacked, self.encoding or "utf-8-sig"))
            yield TextStream(text, lambda: raw.tell() / size, self.most_gb, longest_mb)


def _table_in(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    # macOS adds a hidden twin of each file.
    members = [one for one in archive.infolist() if PurePosixPath(one.filename).name[:1] != "."]
    for suffixes in (tables.LINE_SUFFIXES, tables.OTHER_TEXT_SUFFIXES + tables.OTHER_JSON_SUFFIXES):
        found = [one for one in members if one.filename.lower().endswith(suffixes)]
        if len(found) > 1:
            raise InputError(
                f"it holds {len(found)} tables, such as {found[0].filename} and "
                f"{found[1].filename}; unpack the one that you mean"
            )
        if found:
            return found[0]
    raise InputError(f"no name in it ends in {', '.join(tables.LINE_SUFFIXES)}; unpack it first")
