"""The one form of a hook, in which no failure of nnvet's reaches the script.

A hook is `around(proceed, *args, **kwargs)`. It calls `proceed` where the original should run, or
leaves that to the wrapper. Whatever it then returns or raises, the original runs exactly once, and
the script gets the original's result or exception.

For a call that is too frequent for that, the gate `when` gives a note in place of True. The wrapper
then runs the original itself, and hands `noted` the note and the outcome.
"""

import sys
from collections.abc import Callable
from traceback import walk_stack
from types import FrameType
from typing import Any

from nnvet.hooks.patches import Function
from nnvet.model.record import Record

Gate = Callable[[], object]

_PENDING: Any = object()

# Called as any thread leaves its outermost hook. Empty, unless a thread is waiting for that.
on_leaving: list[Callable[[], None]] = []


class Proceed:
    """Calls the original, and keeps the outcome for the wrapper."""

    original: Function  # a hook may put an equivalent here before the call
    result: Any = _PENDING  # a hook may put one here that watches what the script does with it
    error: BaseException | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.result is not _PENDING:
            raise RuntimeError("a hook called the original twice")
        self.result = None
        try:
            self.result = self.original(*args, **kwargs)
        except BaseException as error:
            self.error = error
            raise
        return self.result


class Hooks:
    def __init__(self, record: Record, recover: Callable[[], None] = lambda: None) -> None:
        """`recover` puts the adapter back to how it is between hooks, after one has failed."""
        self._record = record
        self._recover = recover
        # Whether nnvet itself is running the code, and no op may get past a failed hook.
        self.is_strict: Gate = lambda: False

    def around(  # noqa: C901 (a helper would add a call to every hook)
        self,
        check: str,
        around: Function,
        when: Function | None = None,
        noted: Function | None = None,
    ) -> Callable[[Function], Function]:
        """For `Patches.wrap`. The hook runs if `when()`, and a failure of it costs `check`.

        With `noted(note, args, kwargs, result, error)`, the gate is `when(args, kwargs)`.
        """
        record = self._record
        tell_raised = self.callback(check, lambda error: record.raised(error))

        def make(original: Function) -> Function:  # noqa: C901
            def wrapper(*args: Any, **kwargs: Any) -> Any:  # noqa: C901
                try:
                    wanted = when is None or (when() if noted is None else when(args, kwargs))
                except Exception as error:
                    if self.is_strict():
                        raise
                    wanted = False
                    self._failed(check, error)
                if not wanted:
                    return original(*args, **kwargs)
                if noted is not None and wanted is not True:
                    try:
                        result = original(*args, **kwargs)
                    except BaseException as raised:
                        try:
                            noted(wanted, args, kwargs, None, raised)
                        except Exception as error:
                            self._failed(check, error)
                        if isinstance(raised, Exception):
                            tell_raised(raised)
                        raise
                    try:
                        noted(wanted, args, kwargs, result, None)
                    except Exception as error:
                        self._failed(check, error)
                    if on_leaving and not is_in_hook(sys._getframe().f_back):
                        self.callback(check, _tell_leaving)()
                    return result
                proceed, call = Proceed(), record.call
                proceed.original = original
                try:
                    try:
                        around(proceed, *args, **kwargs)
                    except Exception as error:
                        is_early = proceed.result is _PENDING
                        if error is proceed.error or (is_early and self.is_strict()):
                            raise
                        record.call = call
                        self._failed(check, error)
                    if proceed.error is not None:
                        raise proceed.error
                except StopIteration:
                    raise
                except Exception as error:
                    tell_raised(error)
                    raise
                finally:
                    proceed.error = None  # a cycle would keep the failed call's arrays alive
                if on_leaving and not is_in_hook(sys._getframe().f_back):
                    self.callback(check, _tell_leaving)()
                return original(*args, **kwargs) if proceed.result is _PENDING else proceed.result

            return wrapper

        return make

    def callback(self, check: str, function: Function, when: Gate | None = None) -> Function:
        """For a framework's own list of hooks, where there is no original. It fails to None."""

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs) if when is None or when() else None
            except Exception as error:
                self._failed(check, error)
                return None

        return wrapper

    def _failed(self, check: str, error: Exception) -> None:
        self._record.failed_inside(check, error)
        # An enclosing hook restores its own state as it ends.
        if not is_in_hook(sys._getframe(1).f_back):
            with self._record.shield(check):
                self._recover()


def _tell_leaving() -> None:
    for listener in on_leaving.copy():
        listener()


def after(seen: Function) -> Function:
    """A hook that calls `seen` with the same arguments, once the original has succeeded."""

    def around(proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        proceed(*args, **kwargs)
        seen(*args, **kwargs)

    return around


def is_in_hook(frame: FrameType | None) -> bool:
    return frame is not None and any(one.f_globals is globals() for one, _ in walk_stack(frame))
