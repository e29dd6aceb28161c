"""Lets a `json.py` or a `rich/` beside the script win, as under python, for all but nnvet.

Where there is no such clash of names, which is nearly always, nothing is changed.
"""

import builtins
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder
from itertools import takewhile
from types import ModuleType
from typing import Any

# All that nnvet imports beside the standard library and what it shares with the script's arrays.
LIBRARIES = frozenset(
    {"click", "filelock", "jinja2", "markdown_it", "markupsafe", "mdurl", "psutil", "pygments"}
    | {"pynvml", "rich", "safetensors"}
)


def give_way_to(folders: Sequence[str], path: Sequence[str]) -> None:
    """`folders` are the script's own. nnvet goes on importing from `path`."""
    # Python's start-up ends with `site`. What it has loaded by then wins over any file.
    settled = {*takewhile("site".__ne__, sys.modules), *sys.builtin_module_names}
    specs = (PathFinder.find_spec(n, folders) for n in (sys.stdlib_module_names | LIBRARIES))
    clashes = {spec.name for spec in specs if spec and spec.has_location} - settled
    if names := {name for name in clashes if not FrozenImporter.find_spec(name)}:
        builtins.__import__ = _Shadowed(names, path).load


class _Shadowed:
    """The real modules of some names, which are in `sys.modules` only while nnvet imports."""

    def __init__(self, names: set[str], path: Sequence[str]) -> None:
        self._names = names
        self._path = list(path)
        self._import = builtins.__import__
        self._real = self._exchange({})
        self._is_exchanged = False

    def load(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> ModuleType:
        if self._is_exchanged or self._is_at_hand(name, level) or not self._is_ours():
            return self._import(name, globals, locals, fromlist, level)
        users, self._is_exchanged = self._exchange(self._real), True
        sys.meta_path.insert(0, self)
        try:
            return self._import(name, globals, locals, fromlist, level)
        finally:
            sys.meta_path.remove(self)
            self._real, self._is_exchanged = self._exchange(users), False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._path) if name in self._names else None

    def _is_ours(self) -> bool:
        frame = sys._getframe(1)
        # Code that has no module, such as a compiled template, imports for whoever runs it.
        while frame.f_back and frame.f_globals.get("__name__") in (None, __name__):
            frame = frame.f_back
        name = str(frame.f_globals.get("__name__"))
        if _top(name) in self._names:
            return name in self._real and vars(self._real[name]) is frame.f_globals
        return _top(name) == "nnvet" or _top(name) in LIBRARIES

    def _is_at_hand(self, name: str, level: int) -> bool:
        """Whether the import runs no module. One from a package may."""
        module = None if level or _top(name) in self._names else sys.modules.get(name)
        return module is not None and not hasattr(module, "__path__")

    def _exchange(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        taken = {n: sys.modules.pop(n) for n in list(sys.modules) if _top(n) in self._names}
        sys.modules.update(modules)
        return taken


def _top(name: str) -> str:
    return name.partition(".")[0]
