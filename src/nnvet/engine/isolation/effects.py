"""Keeps a replay from reaching outside its thread: output is dropped, and the rest is refused."""

import builtins
import io
import logging
import os
import queue
import re
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from traceback import walk_stack
from types import FrameType, ModuleType
from typing import Any

# Of the system's calls, those that only look.
_LOOKS = re.compile(
    r"[lf]?stat|fspath|get|_get|_path|listdir|scandir|readlink|access|urandom|cpu_count|isatty"
    r"|sched_get|uname|times|strerror"
)
_SYSTEM = (os.name, "_posixsubprocess", "_winapi", "fcntl")
# The homes of built-in types whose methods act on something that cannot be put back.
_OUTLETS = frozenset(["_csv", "_queue", "_socket", "_ssl", "socket", "sqlite3", "ssl"])
_FILE_WRITES = ("write", "writelines", "truncate")
_WAKING = (threading.Condition.notify.__code__, threading.Thread.start.__code__)


class Refused(BaseException):
    """Says why code cannot run again. Not an Exception, so that the script does not catch it."""


class Effects:
    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        self.thread: int | None = None  # the others go on as they were
        # By the start of a module's name, or by a function's full name: why it must not run.
        self.forbidden: dict[str, str] = {}

    def hold_back(self) -> None:
        self.thread = threading.get_ident()
        self._undo.callback(setattr, self, "thread", None)
        self.drop(builtins, "print")
        self.drop(logging.Logger, "handle")
        self.drop(warnings, "_showwarnmsg")
        self.drop(queue.Queue, "put")  # as trackers hand their numbers to a writing thread
        self.drop(os, "mkdir")
        for stream in {id(one): one for one in (sys.stdout, sys.stderr) if one}.values():
            self.silence(stream)
        for home in (builtins, io):
            self.replace(home, "open", self._open)

    def silence(self, file: Any) -> None:
        for name in _FILE_WRITES:
            if hasattr(file, name):
                self.replace(file, name, _pretend_to_write)

    def drop(self, owner: Any, name: str) -> None:
        self.replace(owner, name, lambda *args, **kwargs: None)

    def refuse(self, owner: Any, name: str, why: str) -> None:
        self.replace(owner, name, lambda *args, **kwargs: _refuse(why, sys._getframe()))

    def replace(self, owner: Any, name: str, stand_in: Callable[..., Any]) -> None:
        """On this thread, `stand_in(original, *args, **kwargs)` answers for `owner.name`."""
        original = getattr(owner, name)

        def replacement(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == self.thread:
                return stand_in(original, *args, **kwargs)
            return original(*args, **kwargs)

        if name in vars(owner):
            self._undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            self._undo.callback(delattr, owner, name)
        setattr(owner, name, replacement)

    def _open(self, original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if not set(mode) & set("wax+"):
            return original(file, mode, *args, **kwargs)
        if "r" in mode or isinstance(file, int):
            raise Refused("it changes a file in place")
        kwargs.pop("opener", None)
        nowhere = original(os.devnull, mode.replace("x", "w"), *args, **kwargs)
        self.silence(nowhere)
        return nowhere

    def check_function(self, frame: FrameType) -> None:
        code = frame.f_code
        if code in _WAKING:
            _refuse("it hands work to another thread", frame)
        if self.forbidden:
            name = f"{frame.f_globals.get('__name__')}.{code.co_qualname}"
            for start, why in self.forbidden.items():
                if name.startswith(start):
                    _refuse(why, frame)

    def check_builtin(self, function: Any, caller: FrameType) -> None:
        owner, name = getattr(function, "__self__", None), function.__name__
        kind = type(owner)
        if kind is ModuleType:
            acts = owner.__name__ in _SYSTEM and not _LOOKS.match(name)  # type: ignore[union-attr]
        elif name in _FILE_WRITES and issubclass(kind, io.IOBase):
            acts = not issubclass(kind, io.StringIO | io.BytesIO)
        else:
            acts = kind.__module__ in _OUTLETS
        if acts:
            _refuse(f"its call of {function.__qualname__} could not be undone", caller)


def _pretend_to_write(original: object, data: Any = (), /) -> int:
    return len(data) if hasattr(data, "__len__") else 0


def _refuse(why: str, frame: FrameType) -> None:
    """An import is let be: it writes only bytecode, and half of one would break the next."""
    if not any("importlib._bootstrap" in one.f_code.co_filename for one, _ in walk_stack(frame)):
        raise Refused(why)
