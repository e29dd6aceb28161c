"""A session together with the other processes of its job, if there are any."""

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nnvet.model.events import Joined
from nnvet.model.findings import Report
from nnvet.model.replica import Replica
from nnvet.report.outputs import Outputs
from nnvet.runner.ranks.children import Children, Orders
from nnvet.runner.session import UNEXPLAINED_CRASH, Session

if TYPE_CHECKING:
    from nnvet.runner.ranks.launched import Launched

# A parent that is a rank itself, as under Lightning, ends at about the same time as the others.
WAIT_FOR_PEERS_S = 10.0


class Job:
    def __init__(self, session: Session, outputs: Outputs) -> None:
        self._session = session
        self._outputs = outputs
        self._folder = Path(tempfile.gettempdir(), f"nnvet-ranks-{uuid.uuid4().hex}")
        orders = Orders(self._folder, session.record.options, session.config.root)
        self.children = Children(orders, session)
        self._joined: Joined | None = None
        self._launched: Launched | None = None
        session.record.listen(Joined, self._join)
        rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
        if rank.isdecimal() and size.isdecimal() and int(size) > 1:
            from nnvet.runner.ranks import launched

            self._launched = launched.Launched(session, outputs, int(rank), int(size))

    @property
    def was_launched(self) -> bool:
        return self._launched is not None

    def _join(self, event: Joined) -> None:
        self._joined = event

    def gather(self, own: Report, failed: bool) -> Report:
        """This process's report, with those of the ranks that it started."""
        self.children.patches.undo()
        if self._folder.exists():
            with self._session.record.shield("ranks"):
                own = self._with_children(own, failed)
            shutil.rmtree(self._folder, ignore_errors=True)
        return own

    def hand_in(self, report: Report, failed: bool, show: Callable[[Report], None]) -> Report:
        """Show the report and write its files. Returns what this process is to fail on."""
        if self._launched is None:
            show(report)
            self._outputs.write(report)
            return report
        news = self._launched.conclude(report, failed)
        if news is not None:
            show(news)
        return news or Report()

    def _with_children(self, own: Report, failed: bool) -> Report:
        from nnvet.runner.ranks.board import Board, Part, State
        from nnvet.runner.ranks.merge import merged

        board, collector = Board(self._folder), self._session.new_collector()
        if self._joined is None:
            whole = merged(board.parts(), collector)
            return _beside(whole, own)
        deadline = time.monotonic() + (0 if failed else WAIT_FOR_PEERS_S)
        while not all(part.is_over for part in board.parts()) and time.monotonic() < deadline:
            time.sleep(0.05)
        state, replica = (
            State.FAILED if failed else State.FINISHED,
            self._session.record.state(Replica),
        )
        part = Part(self._joined.rank, self._joined.size, state, own, replica)
        return replace(merged([*board.parts(), part], collector), title=own.title)


def _beside(ranks: Report, parent: Report) -> Report:
    """A parent that only starts the ranks fails when they do, which is no news."""
    told = {check.name for check in ranks.checks} | {"run"}
    if ranks.findings:
        told.add(UNEXPLAINED_CRASH)
    checks = [*ranks.checks, *(check for check in parent.checks if check.name not in told)]
    findings = [*ranks.findings, *parent.findings]
    return replace(ranks, findings=findings, checks=checks, title=parent.title)
