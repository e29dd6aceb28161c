"""Sees the user's own functions as they are called, through Python's profiling hook."""

import dis
import inspect
import sys
from functools import cache
from types import CodeType, FrameType
from typing import Any

import numpy as np

from nnvet.analysis.trees import named_leaves
from nnvet.model.graph import Call, Value
from nnvet.model.record import Record
from nnvet.runner.crashes import call_of_frame
from nnvet.runner.trace.tree import CHECK, Tree
from nnvet.source.frames import is_users, site_of
from nnvet.source.standins import STANDIN

_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_UNSHOWN = ("<listcomp>", "<dictcomp>", "<setcomp>", "__init__", "__getattr__", "__setattr__")
_LAYER_METHODS = ("forward", "call", "__call__")
_AUTOGRAPHS = "tf__"  # what TensorFlow puts before the name of a function that it rewrites


class FunctionCalls:
    def __init__(self, tree: Tree, record: Record) -> None:
        self._tree = tree
        self._record = record
        self._running: list[tuple[FrameType, Call]] = []

    def start(self) -> None:
        if sys.getprofile() is None:
            sys.setprofile(self._notice)
        else:
            self._record.not_checked(CHECK, "functions are left out, since a profiler is running")

    def stop(self) -> None:
        if sys.getprofile() == self._notice:
            sys.setprofile(None)
        self._running.clear()

    def _notice(self, frame: FrameType, event: str, result: Any) -> None:
        """Runs for every call of anything, so it decides quickly."""
        try:
            if event == "call":
                if is_users(frame.f_code.co_filename):
                    self._enter(frame)
            elif event == "return" and self._running and self._running[-1][0] is frame:
                self._leave(frame, result)
        except Exception as error:
            self._record.failed_inside(CHECK, error)

    def _enter(self, frame: FrameType) -> None:
        is_heard = not self._record.is_trial_run
        if is_heard and _is_plain_function(frame.f_code) and not self._is_told_as_layer(frame):
            call = call_of_frame(frame, site_of(frame.f_back), self._value_of)
            call.component.type = call.component.type.rpartition("<locals>.")[2]
            call.component.type = call.component.type.removeprefix(_AUTOGRAPHS)
            call.component.type = call.component.type.removesuffix(".__call__")
            call.component.is_users = True
            # A method's object is not one of its inputs.
            call.inputs = {n: v for n, v in call.inputs.items() if not n.startswith("self.")}
            self._running.append((frame, call))
            self._tree.entered(call)

    def _is_told_as_layer(self, frame: FrameType) -> bool:
        """Whether this is the body of the layer whose call an adapter has just told."""
        code, layer = frame.f_code, self._tree.innermost
        name = code.co_name.removeprefix(_AUTOGRAPHS)
        if layer is None or name not in _LAYER_METHODS or not code.co_argcount:
            return False
        return type(frame.f_locals[code.co_varnames[0]]).__name__ == layer.component.type

    def _leave(self, frame: FrameType, result: Any) -> None:
        _, call = self._running.pop()
        call.outputs = named_leaves({"output": result}, self._value_of)
        # The hook is told of an exception as if the function had returned None.
        last = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        self._tree.end(call, raised=not last.startswith("RETURN"))

    def _value_of(self, thing: object) -> Value | None:
        if isinstance(thing, np.ndarray):
            return Value(thing.shape, f"numpy {thing.dtype}")
        return self._record.value_of(thing)


@cache
def _is_plain_function(code: CodeType) -> bool:
    is_function = code.co_flags & inspect.CO_OPTIMIZED  # as opposed to a module or a class body
    is_shown = code.co_name not in (*_UNSHOWN, STANDIN)
    return bool(is_function) and not code.co_flags & _SUSPENDING and is_shown
