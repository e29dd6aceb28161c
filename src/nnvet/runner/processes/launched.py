"""Ranks that a launcher such as torchrun started, each under an nnvet of its own.

No process is in charge, so each rank merges what there is, and the last one out prints it.
"""

import getpass
import hashlib
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from nnvet.model.findings import Report, RunStatus
from nnvet.own_folder import NAME, own_folder
from nnvet.report.outputs import Outputs
from nnvet.runner.processes.board import Board, Part
from nnvet.runner.processes.member import CHECK, Member
from nnvet.runner.processes.merge import merged
from nnvet.runner.session import Session

_JOB = ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
_SLURM_STEP = ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")


class Launched:
    def __init__(
        self, session: Session, outputs: Outputs, rank: int, size: int, address: str = ""
    ) -> None:
        """Ranks that no known launcher started go by the `address` at which they meet."""
        self._session = session
        self._outputs = outputs
        self._size = size
        self._by_srun = "SLURM_PROCID" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ
        hosts = os.environ.get("SLURM_STEP_NUM_NODES") or os.environ.get("SLURM_NNODES", "1")
        is_spread = bool(address) or (self._by_srun and hosts != "1")
        self._on_one_host = (
            os.environ.get("LOCAL_WORLD_SIZE", str(size)) == str(size) and not is_spread
        )
        self.board = Board(self._folder(address))
        self._file = f"rank-{rank}"
        self.member = member = Member(session, self.board, outputs, self._file)
        member.rank, member.size, session.record.rank = rank, size, rank
        with session.record.shield(CHECK):
            self.board.open()
            with self.board.lock():  # a job that was killed may have had the same name
                self.board.drop_parts_before(psutil.Process(os.getppid() or None).create_time())
        if not self.board.is_open:
            outputs.write(replace(session.report(), outcome=RunStatus.RUNNING))
        member.keep_up()
        member.post()

    def _folder(self, address: str) -> Path:
        job = [getpass.getuser(), *map(os.environ.get, _JOB + _SLURM_STEP * self._by_srun)]
        job += [address, str(self._size)] if address else []
        name = f"nnvet-ranks-{hashlib.sha256(repr(job).encode()).hexdigest()[:16]}"
        if self._on_one_host:
            return Path(tempfile.gettempdir(), name)
        config = self._session.config
        if chosen := config.get("ranks-dir", str):
            return config.root / chosen / name
        with suppress(OSError):  # the board reports a folder that cannot be written
            own_folder(config.root)
        return config.root / NAME / name

    def conclude(self, own: Report, failed: bool) -> Report | None:
        """Write the merged report, and return what this rank is to print and to fail on.

        That is nothing while others work on: a launcher ends them all when one rank exits with 1.
        """
        self.member.has_left, board = True, self.board
        with self._session.record.shield(CHECK), board.lock():
            board.post(self._file, self.member.part(own))
            parts = board.parts()
            whole = merged(parts, self._session.new_collector())
            is_last = self._is_last(parts)
            if whole.outcome is RunStatus.COMPLETED and not is_last:  # a rank has yet to start
                whole.outcome = RunStatus.RUNNING
            self._outputs.write(whole)
            news = self._news(whole, parts) if is_last or failed else None
            if is_last:
                board.close()
            else:
                board.post(self._file, self.member.part(own))
            return news
        alone = replace(own, checks=[*own.checks, self._session.record.checks[CHECK]])
        self._outputs.write(alone)
        return alone

    def _is_last(self, parts: list[Part]) -> bool:
        ranks = [part for part in parts if not part.name]
        # On several hosts, a rank that was never heard from does not share this folder.
        all_heard = len(ranks) == self._size or not self._on_one_host
        return all_heard and all(part.is_over for part in ranks)

    def _news(self, whole: Report, parts: list[Part]) -> Report | None:
        """`whole`, unless another rank has printed the same already."""
        keys = [f"{f.code} {f.cause and f.cause.line}" for f in whole.findings] or ["nothing"]
        if {key for part in parts for key in part.shown}.issuperset(keys):
            return None
        self.member.shown += keys
        return whole
