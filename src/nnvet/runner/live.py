"""Keeps the report files current, so that a process that is killed has nothing left to say."""

import os
import threading
import time

from nnvet.model.events import Review
from nnvet.model.findings import RunStatus
from nnvet.report.outputs import Outputs
from nnvet.runner.session import Session

CHECK = "report"
LEAST_PAUSE_S = 30.0  # between writes that only lengthen the curves


class LiveFiles:
    def __init__(self, session: Session, outputs: Outputs, title: str = "") -> None:
        self._session, self._outputs, self._title = session, outputs, title
        self._process = os.getpid()
        self._writing = threading.RLock()
        self._written_at = 0.0

    def start(self) -> None:
        """From now on, the report of an earlier run cannot be taken for this one's."""
        if self._outputs.files:
            self._session.after_news.append(self._write)
            self._session.record.listen(Review, self._refresh)
            self._write()

    def _refresh(self, event: Review) -> None:
        if self._session.is_live and time.monotonic() - self._written_at > LEAST_PAUSE_S:
            self._write()

    def _write(self) -> None:
        if os.getpid() != self._process:  # a fork inherits the session, but not its files
            return
        with self._session.record.shield(CHECK), self._writing:
            report = self._session.report()
            report.title, report.outcome = self._title, report.outcome or RunStatus.RUNNING
            self._outputs.write(report)
        self._written_at = time.monotonic()
