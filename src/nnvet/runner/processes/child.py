"""A child process under watch. Nothing is heard of it until it trains or has a finding."""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Function, Patches
from nnvet.model.events import Entered
from nnvet.model.findings import UNEXPLAINED_CRASH, Finding, Report, RunStatus
from nnvet.model.record import Options
from nnvet.model.replica import Resumed
from nnvet.report.outputs import Outputs
from nnvet.runner.caught import CaughtErrors
from nnvet.runner.processes.board import Board
from nnvet.runner.processes.commands import Orders
from nnvet.runner.processes.member import CHECK, Member
from nnvet.runner.run import ending_of
from nnvet.runner.session import Session, Stopped, tell
from nnvet.runner.termination import Idling, before_exit
from nnvet.runner.tracebacks import hide_own_frames
from nnvet.source.frames import site_of_error

MOST_TASK_ERRORS = 8  # lines at which a worker's errors are explained


def new_session(orders: Orders) -> Session:
    return Session(Options(**orders["options"]), Path(orders["project"]))


class _TaskStopped(Stopped, Exception):  # noqa: N818
    """A pool waits for ever for a task that raises what is no Exception."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopped, ()


class Child:
    def __init__(self, session: Session, orders: Orders, name: Callable[[], str]) -> None:
        self._session, record = session, session.record
        self._process = os.getpid()
        self._has_left = self._calls_model = False
        self._exit: SystemExit | None = None
        self._first_op = record.last_op
        # After a fork, what has been found is the parent's to report.
        session.forget_findings()
        session.after_news.clear()
        session.tell, record.rank = self._tell, None
        record.listen(Entered, self._entered)
        outputs = Outputs({format: Path(file) for format, file in orders["files"].items()})
        self._member = Member(session, Board(Path(orders["board"])), outputs)
        self._member.name = lambda: f"{name()} (pid {self._process})"
        self._member.keep_up()
        patches = Patches()
        self._caught = CaughtErrors(session, patches)
        before_exit(patches, self._exit_at_once)
        patches.wrap(sys, "exit", self._exiting)
        patches.wrap(sys, "excepthook", self._printing)
        self._idling = Idling(lambda: self.leave(None))
        for framework in orders["frameworks"]:
            when_imported(framework, self._resume)

    def _resume(self) -> None:
        with self._session.record.shield(CHECK):
            self._session.record.emit(Resumed())

    def _entered(self, event: Entered) -> None:
        call = event.call
        self._calls_model |= bool(call.component.weights or call.training is None)

    def _tell(self, line: str) -> None:
        tell(f"{self._member.name()}: {line}" if self._session.record.rank is None else line)

    @property
    def _has_computed(self) -> bool:
        return self._session.record.last_op != self._first_op

    @property
    def _is_of_interest(self) -> bool:
        return self._member.has_posted or self._calls_model

    def dismiss(self) -> None:
        self._has_left = True
        self._session.finish()

    def leave(self, error: BaseException | None) -> None:
        if self._has_left or os.getpid() != self._process:
            return
        self._has_left = True
        try:
            with self._session.record.shield(CHECK):
                self._conclude(error or self._exit)
        finally:
            self._idling.end()

    def _conclude(self, error: BaseException | None) -> None:
        session = self._session
        # A crash may come before the model does.
        if not (self._is_of_interest or (error and self._has_computed)):
            return
        if session.outcome is None:  # a bare fork has come through the parent's own ending
            ending_of(error, session, self._caught)
        if self._is_of_interest or session.found:
            self._member.leave(session.finish(session.outcome is RunStatus.COMPLETED))

    def pass_on(self, error: BaseException) -> None:
        """`multiprocessing` is about to print `error`."""
        hide_own_frames(error)
        if isinstance(error, Stopped):
            raise SystemExit(1) from None

    def _exit_at_once(self, status: int) -> int:
        if threading.current_thread() is threading.main_thread():
            exit = SystemExit(status)
            exit.__context__ = sys.exception()
            self.leave(exit)
        return status

    def _exiting(self, original: Function) -> Function:
        """An exit handler is told neither the status nor the error that a launcher caught."""

        def exit(*status: Any) -> None:
            try:
                original(*status)
            except SystemExit as exit:
                if threading.current_thread() is threading.main_thread():
                    self._exit = exit
                raise

        return exit

    def _printing(self, original: Function) -> Function:
        def excepthook(kind: Any, error: BaseException, traceback: Any) -> None:
            hide_own_frames(error)
            if not isinstance(error, Stopped):
                original(kind, error, error.__traceback__ if traceback else None)

        return excepthook

    def begin_task(self) -> None:
        self._idling.end()

    def end_task(self) -> None:
        with self._session.record.shield(CHECK):
            self._resume()
            if self._is_of_interest:
                self._idling.begin()

    def fail_task(self, error: BaseException) -> None:
        """The parent gets `error`, and may well catch it. It counts only if the parent does not."""
        if isinstance(error, Stopped):
            raise _TaskStopped from None
        with self._session.record.shield(CHECK):
            errors, span = self._member.task_errors, site_of_error(error).span
            is_at_work = self._is_of_interest or self._has_computed
            if is_at_work and span and isinstance(error, Exception):
                place = f'File "{span.file}", line {span.line},'
                if place not in errors and len(errors) < MOST_TASK_ERRORS:
                    errors[place] = Report(self._explanation(error))
                    if errors[place].findings:
                        self._member.post()
        hide_own_frames(error)

    def _explanation(self, error: Exception) -> list[Finding]:
        session = self._session
        earlier = session.report().findings
        session.forget_findings()
        try:
            session.crashed(error)
            return session.report().findings
        finally:
            session.forget_findings()
            for finding in earlier:
                session.add(finding)
            session.record.checks.pop(UNEXPLAINED_CRASH, None)
            session.is_live = True
