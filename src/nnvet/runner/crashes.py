"""Describes an uncaught exception for the rules."""

import inspect
from collections.abc import Callable
from types import FrameType

from nnvet.analysis.trees import named_leaves
from nnvet.model.graph import Call, Component, Value
from nnvet.model.location import Site
from nnvet.source.frames import frames_of_error, is_users, site_of

ValueOf = Callable[[object], Value | None]


def calls_in_traceback(error: BaseException, value_of: ValueOf) -> tuple[Call, ...]:
    calls: list[Call] = []
    for frame in reversed(frames_of_error(error)):
        call = call_of_frame(frame, site_of(frame.f_back), value_of)
        call.parent = calls[-1] if calls else None
        arguments = _argument_names(frame)
        others = {
            name: thing
            for name, thing in frame.f_locals.items()
            if name not in arguments and not name.startswith("__")
        }
        call.outputs = named_leaves(others, value_of)
        calls.append(call)
    return tuple(reversed(calls))


def call_of_frame(frame: FrameType, site: Site, value_of: ValueOf) -> Call:
    """A function's frame as a component call, with its arguments as they are now."""
    code, variables = frame.f_code, frame.f_locals
    arguments = {name: variables[name] for name in _argument_names(frame) if name in variables}
    keywords = inspect.getargs(code).varkw
    if keywords and isinstance(arguments.get(keywords), dict):
        arguments |= arguments.pop(keywords)
    component = Component(code.co_qualname, is_users=is_users(code.co_filename))
    return Call(component, site, named_leaves(arguments, value_of))


def _argument_names(frame: FrameType) -> list[str]:
    names, rest, keywords = inspect.getargs(frame.f_code)
    return [*names, *filter(None, (rest, keywords))]
