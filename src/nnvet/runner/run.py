"""Runs a script under a session, and ends as the script would have."""

import os
import shlex
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from nnvet.hooks.patches import Patches
from nnvet.model.figures import Curve, Flow
from nnvet.model.findings import UNEXPLAINED_CRASH, Report, RunStatus, Status
from nnvet.model.record import Options
from nnvet.report.outputs import Outputs
from nnvet.runner.caught import CaughtErrors
from nnvet.runner.gaps import line_of
from nnvet.runner.live import LiveFiles
from nnvet.runner.processes.job import Job
from nnvet.runner.script import Target
from nnvet.runner.session import NO_TRAINING, Session, Stopped, tell
from nnvet.runner.termination import before_exec, before_exit, sigterm_put_off
from nnvet.runner.tracebacks import print_as_python
from nnvet.source.frames import error_chain


@dataclass(frozen=True)
class Ending:
    """How the script ended."""

    status: int = 0
    error: BaseException | None = None  # what ended it early, or made it fail
    outcome: RunStatus | None = None

    @property
    def interrupted(self) -> bool:
        return isinstance(self.error, KeyboardInterrupt)


def run_watched(
    target: Target,
    outputs: Outputs,
    options: Options,
    revise: Callable[[Report], None] | None = None,
    prepare: Callable[[Session], None] = lambda session: None,
) -> int:
    """`revise` may change the report before anyone sees it."""
    session = Session(options, target.folder)
    prepare(session)
    job = Job(session, outputs)
    title = f"nnvet run {' '.join(target.words)}"
    if not job.was_launched:  # such ranks share the files, and take turns at them
        LiveFiles(session, job.outputs, title).start()

    def conclude(ending: Ending) -> Report:
        failed = ending.error is not None
        report = job.gather(session.finish(completed=not failed), failed)
        report.title, report.outcome = title, report.outcome or ending.outcome
        report.fix_command = shlex.join(["nnvet", "fix", *target.words])
        if revise and not (ending.interrupted or job.was_launched):
            revise(report)
        with sigterm_put_off():
            return job.hand_in(report, failed, partial(show, ending=ending))

    return supervise(
        target,
        session,
        outputs,
        conclude,
        job.children.leave,
        awaits_threads=True,
        await_children=job.await_children,
    )


def supervise(
    target: Target,
    session: Session,
    outputs: Outputs,
    conclude: Callable[[Ending], Report],
    conclude_fork: Callable[[BaseException | None], object] = lambda error: None,
    awaits_threads: bool = False,
    await_children: Callable[[], None] = lambda: None,
) -> int:
    """Run `target`, call `conclude` once it ends, and give the exit status."""
    finale = _Finale(session, outputs, conclude)
    session.start()
    error = _execute(target, awaits_threads, await_children)
    ending = finale.explain(error)
    if error is not None and not isinstance(error, SystemExit | Stopped):
        print_as_python(error)
    # A child of a bare `os.fork` also ends here, and must not write over its parent's report.
    if os.getpid() == finale.process:
        status = finale.conclude(ending)
    else:
        status = ending.status
        conclude_fork(ending.error)
    if ending.interrupted:
        raise KeyboardInterrupt
    return status


class _Finale:
    """Concludes once, whether the script returns, raises or calls `os._exit`."""

    def __init__(
        self, session: Session, outputs: Outputs, conclude: Callable[[Ending], Report]
    ) -> None:
        self._session, self._outputs, self._conclude = session, outputs, conclude
        self.process = os.getpid()
        self._patches = Patches()
        self._caught = CaughtErrors(session, self._patches)
        self._ending: Ending | None = None
        self._is_concluded = False
        before_exit(self._patches, self._exit_at_once)
        before_exec(self._patches, self._give_way)

    def explain(self, error: BaseException | None) -> Ending:
        # The script's `sys.excepthook` may call `os._exit` for an error that is explained already.
        self._ending = self._ending or ending_of(error, self._session, self._caught)
        return self._ending

    def conclude(self, ending: Ending) -> int:
        self._is_concluded = True
        self._patches.undo()
        earned = self._outputs.status(self._conclude(ending))
        return ending.status or earned

    def _exit_at_once(self, status: int) -> int:
        if self._is_concluded:
            return status
        exit = SystemExit(status)
        exit.__context__ = sys.exception()
        if exit.__context__ or threading.current_thread() is threading.main_thread():
            earned = self.conclude(self.explain(exit))
        else:
            # A watchdog. The script is still at work, so the framework is asked for nothing.
            self._session.outcome = RunStatus.FAILED if status else RunStatus.STOPPED
            self._session.pass_on_news()
            earned = self._outputs.status(self._session.report())
        return status or earned

    def _give_way(self, program: str) -> None:
        """The watch goes on if the call fails after all, so it is reviewed and not finished."""
        record = self._session.record
        record.review()
        record.not_checked(
            "exec", f"the script replaces itself with {program}, which is not watched"
        )


def _execute(
    target: Target, awaits_threads: bool, await_children: Callable[[], None]
) -> BaseException | None:
    try:
        try:
            target.execute()
        except SystemExit as exit:
            if not isinstance(exit.code, int | None):
                print(exit.code, file=sys.stderr)
            if _status_of(exit):
                raise
        if awaits_threads:
            _await_threads()
        await_children()
    except BaseException as error:
        return error
    return None


def _await_threads() -> None:
    """A script is not over until its threads are."""
    if any(not t.daemon and t is not threading.current_thread() for t in threading.enumerate()):
        # What Python itself calls next. Plain joins would wait for ever on a pool's idle workers.
        vars(threading)["_shutdown"]()


def _status_of(error: BaseException | None) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return error.code or 0
    return int(error is not None)


def ending_of(error: BaseException | None, session: Session, caught: CaughtErrors) -> Ending:
    """Explain the crash, if there was one, and tell the session its outcome."""
    status = _status_of(error)
    error = error if status else None
    if error is None and session.is_stopped:  # the script caught it, or it ended only a thread
        status, error = 1, Stopped()
    session.is_live = False
    crash = caught.explain(error)
    chain = error_chain(error) if error else []
    if any(isinstance(one, KeyboardInterrupt | Stopped) for one in chain):
        session.outcome = RunStatus.STOPPED
    else:
        error = crash or error
        session.outcome = RunStatus.COMPLETED if error is None else RunStatus.FAILED
    return Ending(status, error, session.outcome)


def publish(report: Report, outputs: Outputs, ending: Ending) -> None:
    """Write the files, and print to standard error. A healthy run prints nothing."""
    report.outcome = report.outcome or ending.outcome
    with sigterm_put_off():
        show(report, ending)
        outputs.write(report)


def _tell_if_nothing_was_seen(report: Report) -> None:
    """Other gaps are told as they open. A run that did not complete is not taken for a pass."""
    check = next((check for check in report.checks if check.name == NO_TRAINING), None)
    if check and report.outcome is RunStatus.COMPLETED and "training" not in report.extras:
        tell(line_of(check))


def show(report: Report, ending: Ending) -> None:
    with suppress(OSError):  # the terminal is gone, and the files are still to be written
        _show(report, ending)


def _show(report: Report, ending: Ending) -> None:
    stream = sys.__stderr__ if sys.stderr is None or sys.stderr.closed else sys.stderr
    has_figures = not all(isinstance(figure, Curve | Flow) for figure in report.figures)
    worth_showing = report.findings or report.verdict or has_figures
    unexplained = next((c for c in report.checks if c.name == UNEXPLAINED_CRASH), None)
    if not worth_showing:
        _tell_if_nothing_was_seen(report)
    if stream is None or stream.closed or not (worth_showing or unexplained or ending.interrupted):
        return
    from nnvet.report import terminal

    if worth_showing:
        if ending.error:
            print(file=stream)
        # A verdict rests on its checks. Beside a finding, only the gaps are news.
        gaps = [c for c in report.checks if c.is_context or c.status is not Status.PASSED]
        terminal.show(report if report.verdict else replace(report, checks=gaps), stream)
    elif unexplained:
        terminal.show(Report(verdict=unexplained.detail), stream)
    else:
        terminal.show(
            replace(report, verdict="nnvet: interrupted, with no finding so far", outcome=None),
            stream,
        )
