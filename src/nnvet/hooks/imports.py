"""Runs a callback when the script imports a module, so that nnvet never imports one first."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, callback: Callable[[], None]) -> Callable[[], None]:
    """Call `callback` once `name` is imported, which may be now. Returns a way to stop waiting."""
    finder = _Finder(name, callback)
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, finder)
    return finder.remove


def before_import(name: str, callback: Callable[[], object]) -> Callable[[], None]:
    """Likewise, as `name` is first looked for. `callback` is in time to call `when_imported`."""
    finder = _Lookout(name, callback)
    sys.meta_path.insert(0, finder)
    return finder.remove


class _Finder:
    def __init__(self, name: str, callback: Callable[[], object]) -> None:
        self._name = name
        self._callback = callback
        self._searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = _Loader(spec, spec.loader, self._imported)
            spec.loader = loader
        return spec

    def _imported(self) -> None:
        if self in sys.meta_path:
            self.remove()
            self._callback()

    def remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


class _Lookout(_Finder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self._name:
            return None
        self._imported()
        return importlib.util.find_spec(fullname)


class _Loader:
    """Stands in for the real loader until the module runs."""

    def __init__(self, spec: ModuleSpec, real: Any, done: Callable[[], None]) -> None:
        self._spec = spec
        self._real = real
        self._done = done

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        module: ModuleType | None = self._real.create_module(spec)
        return module

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        self._done()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)
