"""Keeps nnvet's frames out of what the script prints: its traceback, and its warnings."""

import sys
import warnings
from collections.abc import Callable, Iterable
from traceback import walk_stack
from types import FrameType, TracebackType

from nnvet.hooks.patches import Patches
from nnvet.source.frames import Author, author_of, traceback_entries

# PyTorch's route from a Python function to a function mode, which then calls the function again.
_DETOUR = "handle_torch_function"


def hide_own_frames(error: BaseException) -> None:
    _trim(error, set())


def print_as_python(error: BaseException) -> None:
    hide_own_frames(error)
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__
    sys.excepthook(type(error), error, error.__traceback__)


def _trim(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept: list[TracebackType] = []
    for entry in traceback_entries(error.__traceback__):
        if not _is_ours(entry.tb_frame):
            kept.append(entry)
        elif kept and kept[-1].tb_frame.f_code.co_name == _DETOUR:
            del kept[-2:]
    error.__traceback__ = linked(kept)
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for related in (error.__cause__, error.__context__, *members):
        _trim(related, seen)


def linked(entries: Iterable[TracebackType]) -> TracebackType | None:
    """A new traceback of just these entries, which come outermost first."""
    inner = None
    for entry in reversed(list(entries)):
        inner = TracebackType(inner, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return inner


def _is_ours(frame: FrameType) -> bool:
    return author_of(frame.f_code.co_filename) is Author.NNVET


def redirect_warnings(patches: Patches, note: Callable[[warnings.WarningMessage], None]) -> None:
    """A warning that names one of nnvet's wrappers is given again, naming the wrapper's caller."""

    def redirecting(show: Callable[[warnings.WarningMessage], None]) -> Callable[..., None]:
        def redirect(warning: warnings.WarningMessage) -> None:
            caller = None
            if author_of(warning.filename) is Author.NNVET:
                caller = _caller_of_wrapper(warning)
            if caller is None:
                note(warning)
                show(warning)
                return
            warnings.warn_explicit(
                warning.message,
                warning.category,
                caller.f_code.co_filename,
                caller.f_lineno,
                caller.f_globals.get("__name__"),
                caller.f_globals.setdefault("__warningregistry__", {}),
            )

        return redirect

    patches.wrap(warnings, "_showwarnmsg", redirecting)


def _caller_of_wrapper(warning: warnings.WarningMessage) -> FrameType | None:
    place, stack = (warning.filename, warning.lineno), walk_stack(sys._getframe(2))
    frame = next((one for one, line in stack if (one.f_code.co_filename, line) == place), None)
    if frame:
        # Every op passes through this one line, so "once for each line" must not count it.
        frame.f_globals.get("__warningregistry__", {}).clear()
    while frame and _is_ours(frame):
        frame = frame.f_back
    if frame and frame.f_code.co_name == _DETOUR and frame.f_back:
        return frame.f_back.f_back
    return frame
