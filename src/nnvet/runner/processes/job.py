"""A session together with the other processes of its job, if there are any."""

import atexit
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.model.events import Joined
from nnvet.model.findings import UNEXPLAINED_CRASH, Report, RunStatus
from nnvet.report.outputs import Outputs
from nnvet.runner.processes.board import Board, Part
from nnvet.runner.processes.commands import Orders
from nnvet.runner.processes.descent import Descent
from nnvet.runner.processes.member import CHECK, Member
from nnvet.runner.processes.merge import merged, of_child
from nnvet.runner.session import Session
from nnvet.source.frames import error_chain, site_of_error

if TYPE_CHECKING:
    from nnvet.runner.processes.launched import Launched

# A parent that is a rank itself, as under Lightning, ends at about the same time as the others.
WAIT_FOR_PEERS_S = 10.0


@dataclass(frozen=True)
class _SharedOutputs(Outputs):
    share: Callable[[Report], None] = field(kw_only=True)

    def write(self, report: Report) -> None:
        self.share(report)


class Job:
    def __init__(self, session: Session, outputs: Outputs) -> None:
        self._session = session
        self._outputs = outputs
        self._process = os.getpid()
        self._launched: Launched | None = None
        rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
        if rank.isdecimal() and size.isdecimal() and int(size) > 1:
            self._take_part(int(rank), int(size))
        else:
            self._board = Board(Path(tempfile.gettempdir(), f"nnvet-job-{uuid.uuid4().hex}"))
            self._member = Member(session, self._board, outputs)
            session.record.listen(Joined, self._join)
        # For reports in mid-run, which must not write over what the children have found.
        self.outputs = _SharedOutputs(outputs.files, outputs.fail_on, share=self._share)
        self.children = Descent(self._orders, session)

    def _take_part(self, rank: int, size: int, address: str = "") -> None:
        from nnvet.runner.processes.launched import Launched

        self._launched = Launched(self._session, self._outputs, rank, size, address)
        self._board, self._member = self._launched.board, self._launched.member

    def _join(self, event: Joined) -> None:
        """Tasks of `srun`, or runs started by hand, are separate until they join each other."""
        if os.getpid() != self._process or self._launched or event.size < 2:
            return
        get = os.environ.get
        is_task = get("SLURM_STEP_ID") or get("ENVIRONMENT") != "BATCH"  # not the batch script
        is_rank = (get("SLURM_PROCID"), get("SLURM_NTASKS")) == (str(event.rank), str(event.size))
        by_srun = is_task and is_rank
        # A rank that has children may have started the others itself, and watches them already.
        if by_srun or (event.address and not _has_children()):
            self._member.has_left = True
            self._board.close()
            self._take_part(event.rank, event.size, "" if by_srun else event.address)

    @property
    def was_launched(self) -> bool:
        return self._launched is not None

    def _share(self, report: Report) -> None:
        self._member.title = report.title
        if self._board.is_open:
            self._member.post(report)
        else:
            self._outputs.write(report)

    def _orders(self) -> Orders:
        if os.getpid() == self._process and not self._board.is_open:
            with self._session.record.shield(CHECK):
                self._board.open()
            if self._outputs.files:
                self._member.post()
        return Orders(
            board=str(self._board.folder),
            options=asdict(self._session.record.options),
            project=str(self._session.config.root),
            files={format: str(file) for format, file in self._outputs.files.items()},
            frameworks=list(FRAMEWORKS),
            prefix=sys.prefix,
            first_on_path=str(sys.path[0]),
        )

    def await_children(self) -> None:
        """A script is not over until `multiprocessing` has joined or ended its children."""
        processes = sys.modules.get("multiprocessing.process")
        if processes is None or os.getpid() != self._process or not self._board.is_open:
            return
        with self._session.record.shield(CHECK):
            heard = {part.pid for part in self._board.parts()}
            if any(not one.daemon or one.pid in heard for one in processes.active_children()):
                # What Python calls next. A handler of the script's may be what lets them end.
                atexit._run_exitfuncs()

    def gather(self, own: Report, failed: bool) -> Report:
        """This process's report, with those of the children that it started."""
        self.children.patches.undo()
        if self._launched is None and self._board.is_open:
            self._member.has_left = True
            with self._session.record.shield(CHECK):
                self._await_peers(0 if failed else WAIT_FOR_PEERS_S)
                with self._board.lock():
                    own = self._with_children(own, failed)
                    self._board.close()
            self._board.close()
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

    def _children(self) -> list[Part]:
        return [part for part in self._board.parts() if part.name]

    def _await_peers(self, seconds: float) -> None:
        deadline = time.monotonic() + (0 if self._member.rank is None else seconds)
        while time.monotonic() < deadline:
            if all(part.is_over or part.rank is None for part in self._children()):
                return
            time.sleep(0.05)

    def _with_children(self, own: Report, failed: bool) -> Report:
        record, children = self._session.record, self._children()
        gaps = dict.fromkeys(self._board.foreign_pythons(), "it is another Python than nnvet's")
        if not failed:
            running = (part.label for part in children if not part.is_over)
            gaps |= dict.fromkeys(running, "it went on after the script had ended")
        for name, why in gaps.items():
            record.not_checked(f"process {name}", why)
            own.checks.append(record.checks[f"process {name}"])
        if not children:
            return own
        if own.outcome is RunStatus.FAILED and (error := getattr(sys, "last_value", None)):
            own = _as_raised_in_child(own, error, children)
        return merged([*children, self._member.part(own)], self._session.new_collector())


def _has_children() -> bool:
    import psutil

    return bool(psutil.Process().children())


def _as_raised_in_child(own: Report, error: BaseException, children: list[Part]) -> Report:
    """A pool raises a task's error again in the parent, where little can be known of it."""
    remote = "\n".join(map(str, error_chain(error)))
    explained = (
        [of_child(finding, part.name) for finding in report.findings]
        for part in children
        for line, report in part.task_errors.items()
        if line in remote
    )
    findings = next(filter(None, explained), [])
    if not findings:
        return own
    here = site_of_error(error).spans
    others = [one for one in own.findings if (one.symptom or one.cause) not in here]
    checks = [check for check in own.checks if check.name != UNEXPLAINED_CRASH]
    return replace(own, findings=[*findings, *others], checks=checks)
