"""Replaces a framework's functions, and puts them back."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


class Setting:
    """Gives an attribute a value within a `with` block, cheaply enough for every step."""

    __slots__ = ("_name", "_owner", "_value")

    def __init__(self, owner: object, name: str, value: object) -> None:
        self._owner, self._name, self._value = owner, name, value

    def __enter__(self) -> None:
        value, self._value = self._value, getattr(self._owner, self._name)
        setattr(self._owner, self._name, value)

    def __exit__(self, *error: object) -> None:
        setattr(self._owner, self._name, self._value)


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def wrap(self, owner: Any, name: str, make: Callable[[Function], Function]) -> None:
        """Replace `owner.name` by `make(original)`. `owner` is a module or a class."""
        stored = inspect.getattr_static(owner, name)
        inherited = name not in vars(owner)
        is_descriptor = isinstance(stored, staticmethod | classmethod)
        original = stored.__func__ if is_descriptor else stored
        wrapper: Any = functools.wraps(original)(make(original))
        replacement = type(stored)(wrapper) if is_descriptor else wrapper
        setattr(owner, name, replacement)

        def undo() -> None:
            # If someone has patched over ours, removing ours would remove theirs too.
            if vars(owner).get(name) is not replacement:
                return
            if inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, stored)

        self._undo.append(undo)

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()
