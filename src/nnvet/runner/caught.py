"""Finds the crash when no error reaches the top: a launcher caught it, or it ended a thread."""

import inspect
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nnvet.hooks.patches import Function, Patches
from nnvet.model.events import Step
from nnvet.model.findings import UNEXPLAINED_CRASH
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.runner.session import MODEL_OPS, Session, Stopped
from nnvet.runner.tracebacks import hide_own_frames, linked
from nnvet.source.frames import error_chain, is_users, site_of_error, traceback_entries

CHECK = "caught-errors"
# Enough to save a checkpoint on the way out. A script that runs more, or a model, has gone on.
MOST_OPS_AFTER_ERROR = 5000
_SOLE_HOLDER = 2  # the references to an object in one attribute, as `sys.getrefcount` counts them
_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class CaughtErrors:
    def __init__(self, session: Session, patches: Patches) -> None:
        self._session, self._record = session, session.record
        self._latest: Exception | None = None  # unless the script has gone on since
        self._ops_since = 0
        self._of_thread: Exception | None = None
        self._record.raised = self._note
        with self._record.shield(CHECK):
            patches.wrap(threading, "excepthook", self._ending_thread)
            # What `print_exc`, `format_exc` and `logging.exception` go through.
            for name in ("print_exception", "format_exception"):
                patches.wrap(traceback, name, self._showing)

    def explain(self, ending: BaseException | None) -> Exception | None:
        """Have the session explain what made the run fail, and return that error.

        `ending` is what the script raised, unless it succeeded.
        """
        readings: list[Exception] = []
        with self._record.shield(CHECK):
            if isinstance(ending, SystemExit):
                readings = self._behind(ending)
        if isinstance(ending, Exception):
            readings = [ending]
        of_thread, self._of_thread = self._of_thread, None
        self._forget()
        crash = self._explain_one_of(readings)
        if of_thread is not None and of_thread not in readings:
            self._session.crashed(of_thread)  # last, which puts its findings first
        return crash or of_thread

    def _explain_one_of(self, readings: list[Exception]) -> Exception | None:
        checks, unexplained = self._record.checks, []
        for error in readings:
            self._session.crashed(error)
            if UNEXPLAINED_CRASH not in checks:
                return error
            unexplained.append(checks.pop(UNEXPLAINED_CRASH))
        if not readings:
            return None
        checks[UNEXPLAINED_CRASH] = unexplained[0]
        return readings[0]

    def _behind(self, exit: SystemExit) -> list[Exception]:
        """The errors that a failing exit may stand for, the likeliest first."""
        chain, latest = error_chain(exit), self._latest
        if any(isinstance(error, KeyboardInterrupt | Stopped) for error in chain):
            return []
        errors = _through_script(chain) or _through_script(error_chain(latest) if latest else [])
        if not errors:
            return []
        outermost, *earlier = errors
        # A sweep raises its first job's error at the end. The adapters know the last job's.
        if latest and _are_alike(latest, outermost):
            outermost = latest
        # The script may answer an error by raising its launcher's own, such as click's.
        return [*filter(_was_caught_by_script, reversed(earlier)), outermost]

    def _ending_thread(self, original: Function) -> Function:
        def excepthook(details: Any, /) -> None:
            if isinstance(details.exc_value, Stopped):
                return
            with self._record.shield(CHECK):
                # Explaining runs code again, so it waits for the script's end.
                if self._of_thread is None and (errors := _through_script([details.exc_value])):
                    self._of_thread = errors[0]
            with self._as_under_python(details.exc_value):
                original(details)

        return excepthook

    def _showing(self, original: Function) -> Function:
        def show(*args: Any, **kwargs: Any) -> Any:
            given = [*args, *kwargs.values()]
            error = next(iter(_through_script(given)), None)
            if error is None:
                return original(*args, **kwargs)
            if not (self._latest and _are_alike(self._latest, error)):
                self._note(error)
            entry = next((one for one in given if hasattr(one, "tb_frame")), None)
            with self._as_under_python(error, entry):

                def swap(thing: Any) -> Any:
                    return error.__traceback__ if thing is entry is not None else thing

                return original(*map(swap, args), **{k: swap(v) for k, v in kwargs.items()})

        return show

    @contextmanager
    def _as_under_python(self, error: BaseException | None, entry: Any = None) -> Iterator[None]:
        """Hides nnvet's frames while `error` is printed, perhaps with `entry` for its traceback."""
        chain = [] if error is None else error_chain(error)
        tracebacks = [one.__traceback__ for one in chain]
        with self._record.shield(CHECK):
            if error is not None:
                # Hydra prints a chain of objects of its own that only look like a traceback's.
                shown = linked(traceback_entries(entry)) or error.__traceback__
                hide_own_frames(error.with_traceback(shown))
        try:
            yield
        finally:
            for one, whole in zip(chain, tracebacks, strict=True):
                one.__traceback__ = whole

    def _note(self, error: Exception) -> None:
        record = self._record
        has_begun = record.lasting_ops or record.has_calls or record.step
        is_news = error is not self._latest and not isinstance(error, StopIteration)
        if not (is_news and has_begun and self._session.is_live):
            return
        with record.shield(CHECK):
            # Only now, since the rules import NumPy, and the script may first set its variables.
            from nnvet.rules.errors.out_of_memory import is_out_of_memory

            # A script that tries again with a smaller batch needs the memory of these frames now.
            if not is_out_of_memory(error):
                self._latest, self._ops_since = error, 0
                record.listen(Op, self._went_on)
                record.listen(Step, self._forget)

    def _went_on(self, op: Op) -> None:
        """Frees the arrays in the error's frames, as Python would have. Their lines stay known."""
        self._ops_since += 1
        runs_model = (op.kind in MODEL_OPS or op.kind is Kind.OPAQUE) and sys.exception() is None
        if self._latest is None or runs_model or self._ops_since > MOST_OPS_AFTER_ERROR:
            self._forget()
        elif sys.getrefcount(self._latest) <= _SOLE_HOLDER:
            for error in error_chain(self._latest):
                _clear_frames(error)

    def _forget(self, step: Step | None = None) -> None:
        self._latest = None
        self._record.stop_listening(Op, self._went_on)
        self._record.stop_listening(Step, self._forget)


def _clear_frames(error: BaseException) -> None:
    """Not `traceback.clear_frames`, which would close a generator that had caught the error."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if not frame.f_code.co_flags & _SUSPENDING:
            with suppress(RuntimeError):  # it is still running
                frame.clear()


def _through_script(things: list[Any]) -> list[Exception]:
    """Not the errors that a library raises and catches by itself, as argparse does."""
    return [one for one in things if isinstance(one, Exception) and site_of_error(one).frames]


def _was_caught_by_script(error: Exception) -> bool:
    entry = error.__traceback__
    return entry is not None and is_users(entry.tb_frame.f_code.co_filename)


def _are_alike(one: Exception, other: Exception) -> bool:
    is_same_line = site_of_error(one).frames[:1] == site_of_error(other).frames[:1]
    return type(one) is type(other) and is_same_line
