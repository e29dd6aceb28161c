"""A weak mapping for the script's objects, which may define `__eq__` and have no hash."""

import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class IdentityMap(MutableMapping[K, V]):
    """As `WeakKeyDictionary`, but it never hashes, compares or truth-tests a key.

    A key that allows no weak reference is kept alive.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Callable[[], K | None], V]] = {}

    def __getitem__(self, key: K) -> V:
        return self._entries[id(key)][1]

    def get(self, key: K, default: Any = None) -> Any:
        entry = self._entries.get(id(key))
        return default if entry is None else entry[1]

    def __contains__(self, key: object) -> bool:
        return id(key) in self._entries

    def __setitem__(self, key: K, value: V) -> None:
        entries, identity = self._entries, id(key)
        try:
            entries[identity] = weakref.ref(key, lambda _: entries.pop(identity, None)), value
        except TypeError:
            entries[identity] = (lambda: key), value

    def __delitem__(self, key: K) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[K]:
        return (key for reference in self.keyrefs() if (key := reference()) is not None)

    def __len__(self) -> int:
        return len(self._entries)

    def keyrefs(self) -> list[Callable[[], K | None]]:
        return [reference for reference, _ in list(self._entries.values())]
