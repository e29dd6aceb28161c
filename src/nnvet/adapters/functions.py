"""Hears the user's plain functions and methods, which no framework's hook does."""

import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CellType, FrameType, FunctionType
from typing import Any

from nnvet.adapters.calls import CHECK, Calls, ModelCall
from nnvet.analysis.trees import CONTAINERS, named_leaves
from nnvet.engine.capture import UnavailableError
from nnvet.engine.subject import Subject
from nnvet.source.frames import is_users, site_of

TURNS = 3  # calls from one place that are heard, unless a listener asks for more
_MOST_ITEMS = 256  # a longer argument is a data set, and costly to copy
_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Functions:
    """Uses Python's tracing hook, since a replay's isolation needs the profiling hook."""

    def __init__(
        self, calls: Calls, began: Callable[[ModelCall], None], ended: Callable[[ModelCall], None]
    ) -> None:
        self.framework: type[Subject] | None = None  # whose arrays count; nothing is heard without
        self._calls, self._began, self._ended = calls, began, ended
        self._turns: Counter[object] = Counter()  # by the place of a call
        self._latest: object = None
        self._enter = calls.hooks.callback(CHECK, self._entered, calls.is_heard)
        self._hook = self._notice

    def hear_more(self) -> None:
        """From the place of the call that began last."""
        del self._turns[self._latest]

    def listen(self) -> Callable[[], None]:
        """Until what this gives is called."""
        before = sys.gettrace()
        sys.settrace(self._hook)
        return partial(sys.settrace, before)

    def stop(self) -> None:
        with self.paused():
            self.framework = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Afterwards it listens if it has a framework by then. It leaves a debugger in peace."""
        if sys.gettrace() is self._hook:
            sys.settrace(None)
        try:
            yield
        finally:
            if self.framework and sys.gettrace() is None:
                sys.settrace(self._hook)

    def _notice(self, frame: FrameType, event: str, argument: object) -> Any:
        """Runs for every call of anything, so it decides quickly."""
        if not (is_users(frame.f_code.co_filename) and (caller := frame.f_back)):
            return None
        place = id(frame.f_code), id(caller.f_code), caller.f_lasti
        return self._enter(frame, place) if self._turns[place] < TURNS else None

    def _entered(self, frame: FrameType, place: object) -> Any:
        code, framework = frame.f_code, self.framework
        self._turns[place] += 1
        is_plain = code.co_flags & inspect.CO_OPTIMIZED and not code.co_flags & _SUSPENDING
        is_named = code.co_name == "<lambda>" or not code.co_name.startswith(("<", "__"))
        if not (framework and is_plain and is_named):
            return None
        args, kwargs = _arguments(frame)
        given = [*args, *kwargs.values()]
        if any(type(one) in CONTAINERS and len(one) > _MOST_ITEMS for one in given):
            return None
        if not named_leaves({"": given}, lambda one: framework.is_array(one) or None):
            return None
        # An argument may be any of the script's objects, and need not allow a copy.
        with self._calls.unwatched(), suppress(Exception):
            call = self._calls.new("function", framework, _function(frame), args, kwargs)
            call.site = site_of(frame.f_back)
            self._latest = place
            self._began(call)
            frame.f_trace_lines = False
            return partial(self._calls.hooks.callback(CHECK, self._leave), call)
        return None

    def _leave(self, call: ModelCall, frame: FrameType, event: str, result: Any) -> None:
        if event == "return":
            with self._calls.unwatched():
                with suppress(UnavailableError):
                    call.result = call.framework.kept(result)
                self._ended(call)
                call.originals = None


def _arguments(frame: FrameType) -> tuple[list[Any], dict[str, Any]]:
    names, rest, keywords, given = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    args = [*(given[name] for name in names[:count]), *given.get(rest or "", ())]
    return args, {name: given[name] for name in names[count:]} | given.get(keywords or "", {})


def _function(frame: FrameType) -> FunctionType:
    """A frame does not know its function, but has all that it takes to make the like."""
    code, given = frame.f_code, frame.f_locals
    cells = [CellType(given[name]) if name in given else CellType() for name in code.co_freevars]
    return FunctionType(code, frame.f_globals, closure=tuple(cells))
