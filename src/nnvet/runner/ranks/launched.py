"""Ranks that a launcher such as torchrun started, each under an nnvet of its own.

No process is in charge, so each rank merges what there is, and the last one out prints it.
"""

import getpass
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from nnvet.model.findings import Report
from nnvet.own_folder import NAME, own_folder
from nnvet.report.outputs import Outputs
from nnvet.runner.ranks.board import Board, Part
from nnvet.runner.ranks.member import RANKS, Member
from nnvet.runner.ranks.merge import merged
from nnvet.runner.session import Session

LOCK_TIMEOUT_S = 20
_JOB = ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")


class Launched:
    def __init__(self, session: Session, outputs: Outputs, rank: int, size: int) -> None:
        self._session = session
        self._outputs = outputs
        self._size = size
        self._on_one_host = os.environ.get("LOCAL_WORLD_SIZE", str(size)) == str(size)
        self._board = Board(self._folder())
        self._member = Member(session, self._board, f"rank-{rank}", rank, size)
        self._member.after_news = self._write_so_far
        self._write_so_far()

    def _folder(self) -> Path:
        job = [getpass.getuser(), *map(os.environ.get, _JOB)]
        name = f"nnvet-ranks-{hashlib.sha256(repr(job).encode()).hexdigest()[:16]}"
        if self._on_one_host:
            return Path(tempfile.gettempdir(), name)
        config = self._session.config
        if chosen := config.get("ranks-dir", str):
            return config.root / chosen / name
        with suppress(OSError):  # the board reports a folder that cannot be written
            own_folder(config.root)
        return config.root / NAME / name

    def _lock(self) -> FileLock:
        return FileLock(self._board.folder / "lock", LOCK_TIMEOUT_S)

    def _write_so_far(self) -> None:
        """Then the files are there even if every rank is killed."""
        if self._outputs.files:
            with self._session.record.shield(RANKS), self._lock():
                self._outputs.write(merged(self._board.parts(), self._session.new_collector()))

    def conclude(self, own: Report, failed: bool) -> Report | None:
        """Write the merged report, and return what this rank is to print and to fail on.

        That is nothing while others work on: a launcher ends them all when one rank exits with 1.
        """
        with self._session.record.shield(RANKS), self._lock():
            self._member.leave(own, failed)
            parts = self._board.parts()
            whole = replace(merged(parts, self._session.new_collector()), title=own.title)
            self._outputs.write(whole)
            is_last = self._is_last(parts)
            news = self._news(whole, parts) if is_last or failed else None
            if is_last:
                shutil.rmtree(self._board.folder, ignore_errors=True)
            else:
                self._member.repost()
            return news
        alone = replace(own, checks=[*own.checks, self._session.record.checks[RANKS]])
        self._outputs.write(alone)
        return alone

    def _is_last(self, parts: list[Part]) -> bool:
        # On several hosts, a rank that was never heard from does not share this folder.
        all_heard = len(parts) == self._size or not self._on_one_host
        return all_heard and all(part.is_over for part in parts)

    def _news(self, whole: Report, parts: list[Part]) -> Report | None:
        """`whole`, unless another rank has printed the same already."""
        keys = [f"{f.code} {f.cause and f.cause.line}" for f in whole.findings] or ["nothing"]
        if {key for part in parts for key in part.shown}.issuperset(keys):
            return None
        self._member.shown += keys
        return whole
