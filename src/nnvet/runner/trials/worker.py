"""A trial that a capture has ordered. It has no terminal, and leaves its outcome in a file."""

import atexit
import os
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from nnvet.engine.sandbox import children
from nnvet.engine.sandbox.children import Inside
from nnvet.engine.sandbox.layout import Layout
from nnvet.model.events import Step
from nnvet.model.findings import Report
from nnvet.model.record import Options
from nnvet.report.outputs import Outputs
from nnvet.runner.processes.job import Job
from nnvet.runner.run import Ending, supervise
from nnvet.runner.session import Session, Stopped
from nnvet.runner.trials import orders
from nnvet.runner.trials.orders import Order, ScriptOutcome
from nnvet.runner.trials.preloading import Learner
from nnvet.runner.trials.trial import Halt, Trial, leave
from nnvet.source.frames import error_chain, site_of_error


def work(home: Path) -> NoReturn:
    """Carry out the order in a view's folder."""
    status = 1
    try:
        with suppress(OSError):  # an edit may ask for all the memory there is
            Path("/proc/self/oom_score_adj").write_text("1000")
        assert children.joined is not None
        children.joined.move_to(Layout.load(home))
        learner = Learner()
        order: Order = orders.load(home / orders.ORDER)
        if not order.settings.is_live:
            _send(2, home / orders.STDERR)
        if not order.settings.is_shown:
            _send(1, home / orders.STDOUT)
        status = _Worker(order, children.joined, learner).run(order.seconds)
        atexit._run_exitfuncs()
    except BaseException:
        traceback.print_exc()
    finally:
        leave(status)


def _send(descriptor: int, file: Path) -> None:
    with file.open("ab") as stream:
        os.dup2(stream.fileno(), descriptor)


class _Unwatched(Session):
    def start(self) -> None:
        for listener in self.after_start:
            listener()

    def crashed(self, error: BaseException) -> None:
        pass


class _Worker(Trial):
    def __init__(self, order: Order, inside: Inside, learner: Learner) -> None:
        self._settings = settings = order.settings
        self._learner = learner
        target = order.target
        if settings.arguments is not None:
            target = replace(target, args=tuple(settings.arguments))
        is_hooked = settings.is_watched or settings.stop or settings.steps is not None
        options = Options(settings.stop, settings.armed_step)
        session = (Session if is_hooked else _Unwatched)(options, target.folder)
        if not settings.is_live:
            session.tell = lambda line: None
        super().__init__(target, session, inside, Outputs(fail_on=None))
        self._job = Job(session, self._outputs) if settings.is_watched else None
        if settings.observer:
            settings.observer.start(self)
        if settings.steps is not None:
            session.record.listen(Step, self._count)
        self._process = os.getpid()

    def _supervise(self) -> int:
        if self._job is None:
            return super()._supervise()
        job, outputs = self._job, self._outputs
        following = (job.children.leave, True, job.await_children)
        return supervise(self.target, self.session, outputs, self._conclude, *following)

    def _count(self, step: Step) -> None:
        if step.number + 1 >= (self._settings.steps or 0) and os.getpid() == self._process:
            self.session.record.step = step.number + 1
            self.stop()

    def _hand_in(self, ending: Ending) -> Report:
        outcome = _outcome_of(ending)
        if self._settings.observer:
            outcome.observed = self._settings.observer.result(ending)
        if self._job is not None:
            failed, is_halted = ending.error is not None, isinstance(ending.error, Halt)
            # A halted script is still at work, so its framework is asked for nothing.
            own = self.session.report() if is_halted else self.session.finish(not failed)
            outcome.report = report = self._job.gather(own, failed)
            report.outcome = report.outcome or ending.outcome
            # Ops lead to the script's objects. The figures hold what is drawn from them.
            report.findings = [replace(finding, trail=None) for finding in report.findings]
        orders.store(self.scratch.folder / orders.NEEDS, self._learner.needs())
        orders.store(self.scratch.folder / orders.OUTCOME, outcome)
        return Report()


def _outcome_of(ending: Ending) -> ScriptOutcome:
    error = ending.error
    if error is None:
        return ScriptOutcome()
    if isinstance(error, Halt):
        is_late = error.is_timed_out
        return ScriptOutcome(is_timed_out=is_late, is_stopped=not is_late, frames=error.site.spans)
    outcome = ScriptOutcome(frames=site_of_error(error).spans)
    if any(isinstance(one, Stopped) for one in error_chain(error)):
        return replace(outcome, is_stopped=True)
    outcome.status = ending.status
    if isinstance(error, SystemExit):
        return replace(outcome, error=f"exit status {ending.status}")
    outcome.error = outcome.error_type = type(error).__name__
    with suppress(Exception):  # the script's own `__str__`
        outcome.error += str(error) and f": {error}"
    return outcome


def main() -> NoReturn:
    work(Path(sys.argv[1]))
