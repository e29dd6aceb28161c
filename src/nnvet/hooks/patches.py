"""Replaces a framework's functions, and puts them back."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from types import BuiltinFunctionType, ClassMethodDescriptorType, FunctionType, ModuleType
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
        """Replace `owner.name` by `make(original)`. `owner` is a module or a class.

        The replacement pickles, binds and introspects as the original does. To watch a function,
        take `make` from `Hooks.around`.
        """
        stored = inspect.getattr_static(owner, name)
        inherited = name not in vars(owner)
        is_descriptor = isinstance(stored, staticmethod | classmethod)
        original = stored.__func__ if is_descriptor else stored
        wrapper = _like(original, make(original), owner, name)
        replacement = type(stored)(wrapper) if is_descriptor else wrapper
        if isinstance(stored, ClassMethodDescriptorType):  # written in C; it takes the class first
            replacement = classmethod(wrapper)
        setattr(owner, name, replacement)
        self._keep_picklable(owner, name, original, wrapper)

        def undo() -> None:
            # If someone has patched over ours, removing ours would remove theirs too.
            if vars(owner).get(name) is not replacement:
                return
            if inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, stored)

        self._undo.append(undo)

    def _keep_picklable(self, owner: Any, name: str, original: Any, wrapper: Any) -> None:
        """A function is pickled by its module and name, which have to lead back to it."""
        if not isinstance(original, FunctionType):
            return
        if _found_under(wrapper.__module__, wrapper.__qualname__) is not wrapper:
            is_module = isinstance(owner, ModuleType)
            wrapper.__module__ = owner.__name__ if is_module else owner.__module__
            if _found_under(wrapper.__module__, wrapper.__qualname__) is not wrapper:
                wrapper.__qualname__ = name if is_module else f"{owner.__qualname__}.{name}"
            return
        # The wrapper has taken the original's name. Where it can, that goes by another for now.
        for module in (original.__globals__.get("__name__", ""), wrapper.__module__.split(".")[0]):
            if _found_under(module, original.__qualname__) is original:
                self.on_undo(functools.partial(setattr, original, "__module__", wrapper.__module__))
                original.__module__ = module

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()


class _Unbound:
    """Passes for a builtin or a `partial`: neither binds, and compilers know one by its hash."""

    __slots__ = ("__call__", "__weakref__", "__wrapped__", "_place")  # `__call__` adds no frame
    __call__: Function

    def __init__(self, original: Any, function: Function, place: str) -> None:
        self.__call__, self.__wrapped__, self._place = function, original, place

    def __getattribute__(self, name: str) -> Any:
        is_own = name in _Unbound.__slots__ or name == "__reduce_ex__"
        get = object.__getattribute__
        return get(self, name) if is_own else getattr(get(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> Any:
        return pkgutil.resolve_name, (self._place,)


def _like(original: Any, function: Function, owner: Any, name: str) -> Any:
    binds = not isinstance(original, BuiltinFunctionType | functools.partial)
    if isinstance(owner, ModuleType) and not binds:
        return _Unbound(original, function, f"{owner.__name__}:{name}")
    wrapper: Any = functools.wraps(original)(function)
    with suppress(TypeError, ValueError):  # not every builtin has one
        wrapper.__signature__ = inspect.signature(original)  # `getfullargspec` does not unwrap
    return wrapper


def _found_under(module: str, path: str) -> object:
    found: object = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found
