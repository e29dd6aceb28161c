"""A process that keeps its part of a job's report up to date, and the job's report files too."""

import os
import time
import uuid
from collections.abc import Callable

from nnvet.model.events import Joined, Step
from nnvet.model.findings import Report
from nnvet.model.replica import Replica
from nnvet.report.masking import masked
from nnvet.report.outputs import Outputs
from nnvet.runner.processes.board import Board, Part
from nnvet.runner.processes.merge import merged
from nnvet.runner.session import Session
from nnvet.runner.termination import sigterm_put_off

CHECK = "processes"  # which is "not checked" if the board cannot be used
POST_EVERY_S = 10.0  # what a killed rank loses, against writes to a shared disk


class Member:
    def __init__(self, session: Session, board: Board, outputs: Outputs, file: str = "") -> None:
        self.name: Callable[[], str] = str  # of a child
        self.rank: int | None = None
        self.size = 0
        self.title = ""
        self.shown: list[str] = []
        self.task_errors: dict[str, Report] = {}
        self.has_posted = self.has_left = False
        self._session, self._board, self._outputs = session, board, outputs
        self._file = file or uuid.uuid4().hex
        self._process = os.getpid()
        self._next_post = 0.0
        self._is_posting = False
        self._replica = Replica()
        session.record.listen(Joined, self._join)
        session.record.listen(Replica, lambda replica: setattr(self, "_replica", replica))

    def _join(self, event: Joined) -> None:
        if os.getpid() != self._process or self.has_left:
            return
        if event.job and event.size > 1:
            from nnvet.runner.processes.ledger import Ledger

            with self._session.record.shield("collectives"):
                Ledger(self._session, event.job, event.rank)
        if self.rank is None:
            self.rank, self.size = event.rank, event.size
            if self.name():
                self._session.record.rank = event.rank
                self.post()

    def keep_up(self) -> None:
        """Post at each finding and now and then, so that little is lost if this is killed."""
        self._session.after_news.append(self.post)
        self._session.record.listen(Step, self._stepped)

    def _stepped(self, step: Step) -> None:
        if time.monotonic() > self._next_post:
            self.post()

    def leave(self, report: Report) -> None:
        self.post(report)
        self.has_left = True

    def part(self, report: Report) -> Part:
        replica = self._replica
        title = masked(report.title or self.title)
        return Part(
            self.name(), self.rank, self.size, report, replica, title, self.shown, self.task_errors
        )

    def post(self, report: Report | None = None) -> None:
        self._next_post = time.monotonic() + POST_EVERY_S
        # A failure here is news, and news is posted. A fork inherits the listeners.
        if self._is_posting or self.has_left or os.getpid() != self._process:
            return
        self._is_posting = self.has_posted = True
        try:
            with self._session.record.shield(CHECK), sigterm_put_off():
                self._post(self.part(report or self._session.report()))
        finally:
            self._is_posting = False

    def _post(self, part: Part) -> None:
        if not self._board.is_open:  # the job's report is final
            return
        with self._board.lock():
            self._board.post(self._file, part)
            if self._outputs.files:
                self._outputs.write(merged(self._board.parts(), self._session.new_collector()))
