"""Free space, and what takes up the rest."""

import heapq
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MOST_FILES = 200_000  # a few seconds of listing


def free_bytes(path: Path) -> int:
    """On the disk that holds `path`, or would hold it."""
    path = path.absolute()
    return shutil.disk_usage(next(one for one in (path, *path.parents) if one.exists())).free


def largest_files(folder: Path, count: int) -> list[tuple[int, Path]]:
    """Sizes and paths, among the first MOST_FILES outside git and virtual environments."""
    return heapq.nlargest(count, islice(_sizes(folder), MOST_FILES))


def _sizes(folder: Path) -> Iterator[tuple[int, Path]]:
    for parent, folders, files in os.walk(folder):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [name for name in folders if name != ".git" and not is_environment]
        for name in files:
            with suppress(OSError):  # it was removed meanwhile
                yield Path(parent, name).lstat().st_size, Path(parent, name)
