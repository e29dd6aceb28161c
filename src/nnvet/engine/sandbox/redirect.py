"""Points the functions that touch files at the scratch folder."""

import inspect
import os
import pkgutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, NoReturn, Self

from nnvet.engine.sandbox.scratch import Scratch
from nnvet.engine.sandbox.uses import FUNCTIONS, Use, Uses
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Function, Patches

_REMOVALS = {Use.REMOVE, Use.REMOVE_EMPTY, Use.REMOVE_TREE, Use.REMOVE_ANY}
_NO_FOLLOWING = {Use.READ_LINK, Use.CREATE, Use.MOVE_FROM, Use.MOVE_TO, *_REMOVALS}
# With any of these, a path is not what it seems, or another listed function is given it.
_INDIRECT = ("dir_fd", "src_dir_fd", "dst_dir_fd", "opener", "uri")
_LOOKUPS = ("stat", "statvfs", "access", "exists", "isdir", "isfile", "file_exists_v2")


class Redirection:
    """It lasts as long as the process: exit handlers and threads write results too."""

    def __init__(self, scratch: Scratch, patches: Patches) -> None:
        self.scratch, self._patches = scratch, patches
        self._thread = threading.local()
        # Told of each path as the script gave it, its use, and whether it is only looked for.
        self.listeners: list[Callable[[str, Use, bool], None]] = []
        self.take_view()
        for module in FUNCTIONS:
            when_imported(module, partial(self._patch, module))
        # Callers ask these sets what a function can do.
        for able in (os.supports_follow_symlinks, os.supports_dir_fd, os.supports_fd):
            able |= {getattr(os, function.__name__) for function in able}

    def take_view(self) -> None:
        """Call again once the scratch folder has moved."""
        # Compilers and other programs must find what is written to a temporary folder.
        tempfile.tempdir = str(self.scratch.folder / "tmp")
        if self.scratch.layout.edited:
            # Imports go past `open`, and would take a cached module for the edited one.
            self._patches.wrap(SourceFileLoader, "path_stats", partial(self._loading, _uncached))
            self._patches.wrap(SourceFileLoader, "get_data", partial(self._loading, _contents))

    def _loading(self, instead: Callable[[str], object], original: Function) -> Function:
        with self.paused():
            edited = {_identity(real) for real in self.scratch.layout.edited}

        def load(loader: SourceFileLoader, path: str) -> Any:
            with self.paused():
                is_edited = _identity(path) in edited
            return instead(path) if is_edited else original(loader, path)

        return load

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self._thread.paused = getattr(self._thread, "paused", False), True
        try:
            yield
        finally:
            self._thread.paused = was_paused

    def _patch(self, module: str) -> None:
        for name, uses in FUNCTIONS[module].items():
            owner, _, attribute = name.rpartition(".")
            with suppress(AttributeError):  # not on this system
                holder = pkgutil.resolve_name(f"{module}:{owner}")
                original = getattr(holder, attribute)
                self._patches.wrap(holder, attribute, partial(self._redirecting, uses))
                if not owner:
                    _rebind(module, attribute, original)

    def _redirecting(self, uses: Uses, original: Function) -> Function:
        try:
            names = [*inspect.signature(original).parameters, "", ""]
        except ValueError:
            names = [""] * (len(uses) + 1)

        def redirected(*args: Any, **kwargs: Any) -> Any:
            if getattr(self._thread, "paused", False) or any(map(kwargs.get, _INDIRECT)):
                return original(*args, **kwargs)
            with self.paused():
                call = self._prepared(original, uses, names, list(args), kwargs)
            return call()

        return redirected

    def _prepared(
        self, original: Function, uses: Uses, names: list[str], args: list[Any], kwargs: Any
    ) -> Callable[[], Any]:
        def argument(position: int) -> Any:
            return args[position] if position < len(args) else kwargs.get(names[position])

        if uses == (Use.LIST,) and not args and not kwargs:
            args.append(os.curdir)
        for position, use in enumerate(uses):
            path = argument(position)
            use = _of_mode(argument(position + 1)) if use is Use.OPEN else use
            if use and isinstance(path, str | os.PathLike):
                for listener in self.listeners:
                    listener(os.fsdecode(path), use, original.__name__ in _LOOKUPS)
            real = use and self._locate(path, use, kwargs.get("follow_symlinks", True))
            if use is None or real is None:
                continue
            if use is Use.LIST and self.scratch.copy_of(real).is_dir():
                entries = _Entries(self.scratch.entries(real, os.fspath(path)))
                return entries.names if original.__name__ == "listdir" else entries.__enter__
            if use in _REMOVALS and self._hides(real, use):
                return lambda: None
            place = self._place(real, use, argument(0))
            if place == real == Path(os.fsdecode(path)).absolute():
                continue  # an error is to name the path as the script gave it
            if position < len(args):
                args[position] = str(place)
            else:
                kwargs[names[position]] = str(place)
        return partial(original, *args, **kwargs)

    def _locate(self, path: object, use: Use, follow: bool) -> Path | None:
        """None for what is left alone, such as a descriptor, a URL or a file that is as it was."""
        name = os.fsdecode(path) if isinstance(path, os.PathLike | bytes) else path
        if not isinstance(name, str) or name in ("", ":memory:") or "://" in name or "\0" in name:
            return None
        if use in (Use.READ_FILE, Use.READ_TABLE):
            self.scratch.note_read(name, is_table=use is Use.READ_TABLE)
        if use in (Use.READ, Use.READ_FILE, Use.READ_LINK) and self.scratch.is_untouched(name):
            return None
        return self.scratch.locate(name, follow and use not in _NO_FOLLOWING)

    def _hides(self, real: Path, use: Use) -> bool:
        """Remove `real` from the script's view. False if there is a copy to remove as well."""
        place = self.scratch.current(real)
        existed, is_folder = os.path.lexists(place), place.is_dir() and not place.is_symlink()
        if use is not Use.REMOVE_ANY and is_folder == (use is Use.REMOVE):
            return False  # the call fails by itself
        if use is Use.REMOVE_EMPTY:
            self.scratch.require_empty(real)
        self.scratch.hide(real)
        return existed and not os.path.lexists(self.scratch.copy_of(real))

    def _place(self, real: Path, use: Use, source: Any) -> Path:
        scratch = self.scratch
        match use:
            case Use.WRITE | Use.UPDATE | Use.WRITE_TREE:
                return scratch.writable(real, keep=use is Use.UPDATE, parents=use is Use.WRITE_TREE)
            case Use.CREATE if not os.path.lexists(scratch.current(real)):
                return scratch.writable(real)
            case Use.MOVE_FROM:
                return scratch.taken(real)
            case Use.MOVE_TO:
                # A file is simply covered. Whether a folder may move is left to the system.
                if os.path.isdir(source) or real.is_dir():  # noqa: PTH112
                    scratch.taken(real)
                return scratch.writable(real)
            case Use.READ_TREE:
                return scratch.newest(real)
        return scratch.current(real)


def _identity(file: str | Path) -> tuple[int, int]:
    status = Path(file).stat()
    return status.st_dev, status.st_ino


def _uncached(file: str) -> NoReturn:
    raise OSError(f"{file} has no cache")


def _contents(file: str) -> bytes:
    return Path(file).read_bytes()


def _rebind(module: str, name: str, original: Function) -> None:
    """The library's own modules, and nnvet's, may have imported the function by now."""
    packages = (f"{module}.", "nnvet.")
    for other in [one for key, one in list(sys.modules.items()) if key.startswith(packages)]:
        if getattr(other, "__dict__", {}).get(name) is original:
            setattr(other, name, getattr(sys.modules[module], name))


def _of_mode(mode: object) -> Use:
    if isinstance(mode, int):
        updates = mode & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
        mode = "x" if mode & os.O_EXCL else "w" if mode & os.O_TRUNC else "a" if updates else "r"
    if not isinstance(mode, str) or set(mode).isdisjoint("wax+"):
        return Use.READ_FILE
    if "x" in mode or mode == "w-":  # the second is h5py's
        return Use.CREATE
    return Use.WRITE if "w" in mode else Use.UPDATE


class _Entries:
    """Stands in for the iterator of `os.scandir`."""

    def __init__(self, entries: Iterator[os.DirEntry[str]]) -> None:
        self._entries = entries

    def names(self) -> list[str]:
        return [entry.name for entry in self]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> os.DirEntry[str]:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def close(self, *exception: object) -> None:
        """All was read at the start."""

    __exit__ = close
