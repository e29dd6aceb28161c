"""Follows the user's statements on the way to a crash, and keeps what each had in scope."""

import ast
import inspect
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from traceback import walk_tb
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from nnvet.analysis.trees import leaves
from nnvet.source.frames import is_users, site_of_error
from nnvet.tools.fix.statements import File, Visit, file_named
from nnvet.tools.fix.values import is_array

Tracer = Callable[[FrameType, str, Any], Any]
Name = tuple[str, str]  # a function's file and qualified name

# The executions that are kept of each statement: a model's first layers, and the failing step.
_FIRST, _LAST = 8, 4
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@contextmanager
def tracing(tracer: Tracer) -> Iterator[None]:
    """On this thread, and on those that it starts."""
    earlier, for_threads = sys.gettrace(), threading.gettrace()
    sys.settrace(tracer)
    threading.settrace(tracer)
    try:
        yield
    finally:
        sys.settrace(earlier)
        threading.settrace(for_threads)


def name_of(code: CodeType) -> Name:
    return code.co_filename, code.co_qualname


class Calls:
    """Which of the user's functions a run calls, and how much data it gives to a model."""

    def __init__(self, models: Sequence[Name]) -> None:
        self._model = next(iter(models), None)
        self.names: set[Name] = set()
        self.data: list[list[int]] = []  # for each call, the elements of each array

    def noting(self, run: Callable[[], None]) -> Callable[[], None]:
        return tracing(self._note)(run)

    def _note(self, frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if is_users(code.co_filename) and code.co_flags & inspect.CO_NEWLOCALS:
            self.names.update([name_of(code)] if code.co_name.isidentifier() else [])
            if name_of(code) == self._model:
                self.data.append([math.prod(filter(None, one)) for one in Call(frame).shapes])


def _variables(held: dict[str, Any]) -> dict[str, Any]:
    """The script goes on to change its lists and dicts."""
    return {name: one.copy() if type(one) in (list, dict) else one for name, one in held.items()}


class Call:
    """A call of one of the user's functions, as it began. It can be made again."""

    def __init__(self, frame: FrameType, began: int = 0) -> None:
        self.code, self._globals, self.began = frame.f_code, frame.f_globals, began
        self.arguments = _variables(frame.f_locals)
        self._closure = [self.arguments.pop(name, None) for name in self.code.co_freevars]
        self.started_s = time.thread_time()

    @cached_property
    def function(self) -> FunctionType:
        return FunctionType(self.code, self._globals, closure=tuple(map(CellType, self._closure)))

    def __call__(self, arguments: dict[str, Any] | None = None) -> Any:
        given = _variables(arguments or self.arguments)
        names, rest, options = inspect.getargs(self.code)
        positional = [given[name] for name in names[: self.code.co_argcount]]
        keywords = {name: given[name] for name in names[self.code.co_argcount :]}
        return self.function(
            *positional, *given.get(rest or "", ()), **keywords, **given.get(options or "", {})
        )

    @property
    def shapes(self) -> list[tuple[int | None, ...]]:
        return [tuple(one.shape) for one in leaves(self.arguments, is_array).values()]

    @property
    def takes_a_batch(self) -> bool:
        return self.code.co_name != "__init__" and any(len(shape) > 1 for shape in self.shapes)


@dataclass
class History:
    """Of one statement. Moments count the statements that had run before."""

    file: File
    first: int
    last: int = 0
    early: list[Visit] = field(default_factory=list)
    late: deque[Visit] = field(default_factory=lambda: deque(maxlen=_LAST))


class Recording:
    def __init__(self) -> None:
        self.histories: dict[ast.stmt, History] = {}
        self._moment = 0
        self._open: dict[FrameType, Call] = {}
        self._firsts: dict[Name, Call] = {}

    def __call__(self, frame: FrameType, event: str, _: Any) -> Tracer | None:
        code = frame.f_code
        is_expression = code.co_name.startswith("<") and code.co_name != "<module>"
        if is_expression or not is_users(code.co_filename):
            return None
        if code.co_flags & inspect.CO_NEWLOCALS and not code.co_flags & _RESUMABLE:
            self._open[frame] = call = Call(frame, self._moment)
            self._firsts.setdefault(name_of(code), call)
        return self._follower(file_named(code.co_filename))

    def _follower(self, file: File) -> Tracer:
        current: ast.stmt | None = None
        visit, began, is_raising = Visit({}, {}), 0.0, False

        def follow(frame: FrameType, event: str, _: Any) -> Tracer:
            nonlocal current, visit, began, is_raising
            visit.seconds = time.thread_time() - began
            if event == "return" and not is_raising:
                self._open.pop(frame, None)
            is_raising |= event == "exception"
            node = file.by_line.get(frame.f_lineno) if event == "line" else None
            if node is not None and node is not current:
                outer = {} if frame.f_locals is frame.f_globals else frame.f_globals
                current, visit = node, Visit(outer, _variables(frame.f_locals))
                self._note(file, node, visit)
                began = time.thread_time()
            return follow

        return follow

    def _note(self, file: File, node: ast.stmt, visit: Visit) -> None:
        self._moment += 1
        history = self.histories.setdefault(node, History(file, self._moment))
        history.last = self._moment
        (history.early if len(history.early) < _FIRST else history.late).append(visit)

    def calls_of(self, error: BaseException) -> list[Call]:
        """Those that were under way when `error` was raised, outermost first."""
        frames = dict.fromkeys(frame for frame, _ in walk_tb(error.__traceback__))
        return [self._open[frame] for frame in frames if frame in self._open]

    def called_before_raising(self, error: BaseException) -> set[Name]:
        """Not the functions that only word the error, or handle it."""
        span = site_of_error(error).span
        node = file_named(span.file).by_line.get(span.line) if span else None
        moment = self.histories[node].last if node in self.histories else 0
        return {name for name, call in self._firsts.items() if call.began < moment}

    def models_of(self, error: BaseException) -> list[Name]:
        """The two outermost functions that take a whole batch: methods, if there are any."""
        for calls in (self.calls_of(error), self._firsts.values()):
            batched = [call.code for call in calls if call.takes_a_batch]
            methods = [code for code in batched if "." in code.co_qualname]
            if codes := methods or batched:
                return [*dict.fromkeys(map(name_of, codes))][:2]
        return []
