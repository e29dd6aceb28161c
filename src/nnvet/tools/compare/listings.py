"""Hears, and can reverse, the order of a folder's files, which is up to the file system."""

import os
import sys
from collections.abc import Iterator
from typing import Any, Self

from nnvet.adapters.taps import Listener
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.kinds import Kind
from nnvet.source.frames import Author, author_of

LISTING = "listing"  # the name of its node
_LISTERS = ("os", "glob", "pathlib", "fnmatch")


def attach(listener: Listener, patches: Patches, is_reversed: bool) -> None:
    def listing(proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        if not _is_for_the_user():
            return
        result = proceed(*args, **kwargs)
        entries = list(result)[:: -1 if is_reversed else 1]
        proceed.result = entries if isinstance(result, list) else _Entries(entries)
        if listener.is_tracing:
            with listener.unheard():
                listener.add(LISTING, Kind.OTHER, entries, ())

    for name in ("listdir", "scandir") if listener.may_interfere else ():
        patches.wrap(os, name, listener.hook(listing))


def _is_for_the_user() -> bool:
    frame: Any = sys._getframe(1)
    while (author := author_of(frame.f_code.co_filename)) is not Author.USER:
        is_helper = frame.f_globals.get("__name__", "").partition(".")[0] in _LISTERS
        if not (is_helper or author is Author.NNVET) or (frame := frame.f_back) is None:
            return False
    return True


class _Entries(Iterator[Any]):
    """Stands in for the result of `os.scandir`."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def close(self) -> None:
        pass
