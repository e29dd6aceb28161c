"""Learns from a trial which libraries the script imports, for the server to import them ahead.

Each is imported under the variables that the script had set by then, such as KERAS_BACKEND.
"""

import importlib
import os
import sys
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from nnvet.hooks.patches import Function, Patches
from nnvet.source.frames import is_users

Variables = Mapping[str, str | None]  # None for one that was removed

# A process has one of these open once it computes on an accelerator. NVML opens none.
_DEVICES = ("/dev/nvidia-uvm", "/dev/kfd", "/dev/accel", "/dev/vfio")


@dataclass(frozen=True)
class Import:
    module: str
    variables: Variables
    path: tuple[str, ...]


@dataclass(frozen=True)
class Needs:
    """What a trial took from its process and its machine."""

    imports: list[Import]  # of libraries that were not loaded yet, in order
    variables: Variables  # all that were set, but for what a library sets as it is imported
    own: frozenset[str]  # those of them that a line of the user's set by itself
    memory_bytes: int
    has_device: bool


class Learner:
    """An import finder that finds nothing."""

    def __init__(self) -> None:
        self._imports: dict[str, Import] = {}
        self._variables: Variables = {}
        self._own: set[str] = set()
        self._path: tuple[str, ...] = ()
        sys.meta_path.insert(0, self)
        for name in ("putenv", "unsetenv"):  # `os.environ` calls these
            Patches().wrap(os, name, self._noting)

    def find_spec(self, name: str, *_: object) -> None:
        if self._path != (path := tuple(map(str, sys.path))):
            self._path = path  # one object for many imports keeps the pickle small
        self._imports.setdefault(name, Import(name, self._variables, self._path))

    def _noting(self, original: Function) -> Function:
        def change(name: Any, *value: Any) -> None:
            original(name, *value)
            stack = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1))]
            modules = [code for code in stack if code.co_name == "<module>"]
            if modules and is_users(modules[0].co_filename):  # or the server will set it too
                text = os.fsdecode(value[0]) if value else None
                self._variables = {**self._variables, os.fsdecode(name): text}
                caller = next(code for code in stack if not code.co_filename.startswith("<frozen"))
                if is_users(caller.co_filename):
                    self._own.add(os.fsdecode(name))

        return change

    def needs(self) -> Needs:
        imports = [one for one in list(self._imports.values()) if _is_library(one.module)]
        memory = psutil.Process().memory_info().rss
        return Needs(imports, self._variables, frozenset(self._own), memory, _has_device())


def _file_of(name: str) -> str | None:
    with suppress(AttributeError):
        # Not `getattr`, which makes a lazy module import its parts.
        file = object.__getattribute__(sys.modules.get(name), "__dict__").get("__file__")
        return file if isinstance(file, str) else None
    return None


def _is_library(name: str) -> bool:
    file = _file_of(name)
    return file is not None and not is_users(file)


def preload(imports: Iterable[Import]) -> str:
    """Returns the first import after which this process must not be forked, if there is one."""
    for one in imports:
        if one.module not in sys.modules:
            before = set(sys.modules)
            _import(one)
            files = filter(None, map(_file_of, sys.modules.keys() - before))
            if any(map(is_users, files)) or _has_back_end() or _has_device():
                return one.module
    return ""


def _import(one: Import) -> None:
    # Without the first, a library that asks whether there is a GPU would start CUDA.
    variables = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", **one.variables}
    path, before = list(sys.path), {name: os.environ.get(name) for name in variables}
    _set_variables(variables)
    sys.path[:] = one.path
    with suppress(Exception, SystemExit):  # each trial will then try for itself
        importlib.import_module(one.module)
    sys.path[:] = [*path, *(entry for entry in sys.path if entry not in (*path, *one.path))]
    _set_variables(before)


def _set_variables(variables: Variables) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _has_back_end() -> bool:
    """Their threads do not survive a fork, and the child would wait for them for ever."""
    jax, tf = map(sys.modules.get, ("jax._src.xla_bridge", "tensorflow.python.eager.context"))
    has_tf = getattr(getattr(tf, "_context", None), "_initialized", False)
    return bool(getattr(jax, "_backends", None) or has_tf)


def _has_device() -> bool:
    for descriptor in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if str(descriptor.readlink()).startswith(_DEVICES):
                return True
    return False
