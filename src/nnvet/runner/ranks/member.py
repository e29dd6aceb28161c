"""A session that is one rank of a job, and keeps its part of the report up to date."""

import time
from collections.abc import Callable

from nnvet.model.events import Event, Step
from nnvet.model.findings import Report
from nnvet.model.replica import Replica
from nnvet.runner.ranks.board import Board, Part, State
from nnvet.runner.session import Session

RANKS = "ranks"  # the check that is "not checked" if the folder cannot be used
POST_EVERY_S = 10.0


class Member:
    """Posts at each new finding and now and then, so that little is lost if the rank is killed."""

    def __init__(self, session: Session, board: Board, name: str, rank: int, size: int) -> None:
        self.after_news: Callable[[], object] = lambda: None
        self.shown: list[str] = []
        self._session = session
        self._board = board
        self._name = name
        self._rank, self._size = rank, size
        self._posted = (0, time.monotonic())  # the number of findings, and when
        self._has_left = False
        session.record.rank = rank
        session.record.listen(Event, self._keep_up)
        session.record.after_step.append(self._keep_up)
        self.post(State.RUNNING, Report())

    def _keep_up(self, event: Event | Step) -> None:
        if self._has_left:
            return
        found, when = self._posted
        is_news = self._session.found != found
        if is_news or (isinstance(event, Step) and time.monotonic() - when > POST_EVERY_S):
            self.post(State.RUNNING, self._session.report())
        if is_news:
            self.after_news()

    def post(self, state: State, report: Report) -> None:
        record = self._session.record
        self._posted = (self._session.found, time.monotonic())
        self._part = Part(self._rank, self._size, state, report, record.state(Replica), self.shown)
        self.repost()

    def repost(self) -> None:
        with self._session.record.shield(RANKS):
            self._board.post(self._name, self._part)

    def leave(self, report: Report, failed: bool) -> None:
        self._has_left = True
        self.post(State.FAILED if failed else State.FINISHED, report)
