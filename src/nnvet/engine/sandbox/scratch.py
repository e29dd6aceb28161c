"""A folder that takes the script's writes, laid over the real files, which stay as they are."""

import errno
import glob
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from nnvet.engine.sandbox.layout import Layout
from nnvet.model.data_files import SUFFIXES
from nnvet.model.location import Site
from nnvet.source.frames import current_site, display_path

MOST_COPIED_BYTES = 2e9  # more would take minutes, and may fill the temporary folder
_MOST_LINKS = 40  # as Linux's own limit
_MOST_NOTED = 1000  # a data set may be a million files, and only a few are checked

_SYSTEM = ("/dev/", "/proc/", "/sys/") if os.name == "posix" else ()
_MEMORY_DISK = "/dev/shm/"  # among the devices, but people keep files there


class TooLargeError(OSError):
    """The script wants to change a file that would take too long to copy."""


class Scratch:
    """Its methods take real paths from `locate`, and must be called with redirection paused."""

    def __init__(self, layout: Layout) -> None:
        self.move_to(layout)

    def move_to(self, layout: Layout) -> None:
        """Forget all, and take the view of `layout`."""
        self.layout, self.folder = layout, layout.home
        self.read: dict[str, None] = {}  # the tables and arrays that the script opened
        self.writers: dict[Path, Site] = {}
        self.refused: dict[Path, tuple[str, Site]] = {}  # writes that would fail, and why
        self._copies = self.folder / "files"
        self._removed: set[Path] = set()
        self._passed = (*_SYSTEM, *(f"{one}{os.sep}" for one in (layout.folder, *layout.writable)))
        self._caught = (*(f"{one}{os.sep}" for one in (self._copies, *layout.edited)), _MEMORY_DISK)

    def locate(self, name: str, follow: bool) -> Path | None:
        """The real path; None where writes go through."""
        # In another open folder, a link may lead out to the user's results.
        if name.startswith(_SYSTEM) and self._passes(name) and ".." not in name:
            return None
        given = Path(name)
        real = self._resolved(given.parent) / given.name
        if given.name == "..":
            real = real.parent.parent
        elif follow:
            real = self._followed(real)
        return None if self._passes(f"{real}{os.sep}") else real

    def note_read(self, name: str, is_table: bool) -> None:
        if (is_table or name.lower().endswith(SUFFIXES)) and len(self.read) < _MOST_NOTED:
            self.read[os.path.abspath(name)] = None  # noqa: PTH100

    def is_untouched(self, name: str) -> bool:
        """A quick yes for most reads, such as those of a data set's many files."""
        given = os.path.dirname(os.path.abspath(name))  # noqa: PTH100, PTH120 (for speed)
        if ".." in name or given.startswith(str(self._copies)) or not os.path.lexists(name):
            return False
        return not any(
            os.path.lexists(self.copy_of(folder)) or self._is_removed(folder)
            for folder in map(Path, {given, os.path.realpath(given)})
        )

    def _is_removed(self, real: Path) -> bool:
        return bool(self._removed) and not self._removed.isdisjoint((real, *real.parents))

    def _passes(self, name: str) -> bool:
        return name.startswith(self._passed) and not name.startswith(self._caught)

    def _resolved(self, path: Path, links: int = 0) -> Path:
        """The script meets a copy's own path once it enters or lists a folder that it has made."""
        path = path.absolute()
        if path.is_relative_to(self._copies):
            path = self.real_of(path)
        real = Path(path.anchor)
        for name in path.parts[1:]:
            real = real.parent if name == ".." else self._followed(real / name, links)
        return real

    def _followed(self, real: Path, links: int = 0) -> Path:
        """A link may be the script's own, and its target real, or the other way round."""
        place = self.current(real)
        if not os.path.islink(place):  # noqa: PTH114 (this one never raises)
            return real
        if links > _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(real))
        return self._resolved(real.parent / place.readlink(), links + 1)

    def copy_of(self, real: Path) -> Path:
        return Path(self._copies, real.drive.strip(":\\"), *real.parts[1:])

    def real_of(self, copy: Path) -> Path:
        first, *rest = copy.relative_to(self._copies).parts or ("",)
        return Path(f"{first}:\\" if os.name == "nt" else f"/{first}", *rest)

    def current(self, real: Path) -> Path:
        """Where to read: the copy if there is one. A folder that exists on both sides is merged."""
        copy = self.copy_of(real)
        if self._is_removed(real):
            return copy
        is_copied = os.path.lexists(copy) and not (copy.is_dir() and real.is_dir())
        return copy if is_copied else real

    def newest(self, real: Path) -> Path:
        """Where native code is to read a folder or a prefix, which cannot be merged for it."""
        copy = self.copy_of(real)
        is_copied = copy.exists() or any(copy.parent.glob(f"{glob.escape(copy.name)}.*"))
        return copy if is_copied else self.current(real)

    def entries(self, real: Path, given: str) -> Iterator[os.DirEntry[str]]:
        """Those of a folder that has a copy."""
        own = {entry.name: entry for entry in os.scandir(self.copy_of(real))}
        if self.current(real) == real:
            for entry in os.scandir(given if Path(given).resolve() == real else real):
                if self.current(real / entry.name) == real / entry.name:
                    own[entry.name] = entry
        return iter(own.values())

    def writable(self, real: Path, keep: bool = False, parents: bool = False) -> Path:
        """Where to write. A write that would fail gets its real path, and fails in earnest.

        With `keep`, the old contents come along. With `parents`, the writer makes its folders.
        """
        copy = self.copy_of(real)
        is_real = self.current(real) == real
        if self._refuses(real, parents):
            return self.current(real)
        if is_real and real.exists() and not (real.is_file() or real.is_dir()):
            return real  # a pipe or a device
        copy.parent.mkdir(parents=True, exist_ok=True)
        self.writers[real] = current_site()
        if is_real and real.is_dir():
            copy.mkdir(exist_ok=True)
        elif is_real and keep and real.exists():
            _copy(real, copy)
        return copy

    def _refuses(self, real: Path, parents: bool) -> bool:
        places = (self.current(path) for path in (real, *real.parents))
        nearest = next(place for place in places if os.path.exists(place))  # noqa: PTH110
        if nearest != self.current(real) and not nearest.is_dir():
            reason = f"{nearest.name} is a file, not a folder"
        elif not parents and not self.current(real.parent).is_dir():
            reason = f"the folder {display_path(str(real.parent))} does not exist"
        elif not os.access(nearest, os.W_OK):
            reason = f"{display_path(str(nearest))} is read-only"
        else:
            self.refused.pop(real, None)
            return False
        self.refused[real] = reason, current_site()
        return True

    def taken(self, real: Path) -> Path:
        """Copy a file or a whole folder in, to be moved; its real self is hidden from now on."""
        copy, place = self.copy_of(real), self.current(real)
        if not os.path.lexists(place):
            return place
        if place == real:
            copy.parent.mkdir(parents=True, exist_ok=True)
            if real.is_dir() and not real.is_symlink():
                copy.mkdir(exist_ok=True)
                for child in real.iterdir():
                    self.taken(child)
            else:
                _copy(real, copy)
        self.hide(real)
        return copy

    def hide(self, real: Path) -> None:
        if os.path.lexists(real) and not self._is_removed(real):
            self.copy_of(real).parent.mkdir(parents=True, exist_ok=True)
            self._removed.add(real)

    def require_empty(self, real: Path) -> None:
        children = real.iterdir() if self.current(real) == real and real.is_dir() else ()
        if any(os.path.lexists(self.current(child)) for child in children):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(real))

    def written(self) -> dict[Path, Path]:
        """The copy of each file that the script wrote and kept, by its real path."""
        files = (path for path in self._copies.rglob("*") if path.is_file())
        return {self.real_of(file): file for file in sorted(files) if not file.is_symlink()}

    def begin_with(self, other: "Scratch", contents: Mapping[Path, bytes]) -> None:
        """Fill a new view with what `other` holds, and then with these files, by real path."""
        if other._copies.exists():
            shutil.copytree(other._copies, self._copies, symlinks=True)
        for real, content in contents.items():
            self.copy_of(real).parent.mkdir(parents=True, exist_ok=True)
            self.copy_of(real).write_bytes(content)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _copy(real: Path, copy: Path) -> None:
    if real.lstat().st_size > MOST_COPIED_BYTES:
        raise TooLargeError(f"{real} is too large to copy, and nnvet leaves it as it is")
    shutil.copy2(real, copy, follow_symlinks=False)
