"""Describes an uncaught exception for the rules."""

import inspect
from collections.abc import Callable
from types import FrameType

from nnvet.analysis.trees import named_leaves
from nnvet.model.graph import Call, Component, Value
from nnvet.model.location import Site
from nnvet.source.frames import frames_of_error, is_users, site_of, site_of_error

ValueOf = Callable[[object], Value | None]


def calls_in_traceback(error: BaseException, value_of: ValueOf) -> tuple[Call, ...]:
    calls: list[Call] = []
    for frame in reversed(frames_of_error(error)):
        call = call_of_frame(frame, _as_raised(site_of(frame.f_back), error), value_of)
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


def whole_site_of(error: BaseException) -> Site:
    """With the frames outside a `watch` block, which every op's site has and a traceback lacks."""
    site, outermost = site_of_error(error), error.__traceback__
    if outermost is None or not is_users(outermost.tb_frame.f_code.co_filename):
        return site
    return Site((*site.frames, *site_of(outermost.tb_frame.f_back).frames), site.direct)


def _as_raised(site: Site, error: BaseException) -> Site:
    """The frame that holds a `watch` block has moved on to the end of it."""
    entry = error.__traceback__
    assert entry
    code = entry.tb_frame.f_code
    now, then = (code, entry.tb_frame.f_lasti), (code, entry.tb_lasti)
    return Site(tuple(then if one == now else one for one in site.frames), site.direct)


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
