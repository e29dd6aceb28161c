"""A folder in which each process keeps a file with what it has found so far."""

import json
import os
import shutil
import socket
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from nnvet.model.findings import Report, RunStatus
from nnvet.model.location import Span
from nnvet.model.replica import Act, Deed, Replica, Sample, Weight
from nnvet.report import json_format

LOCK_TIMEOUT_S = 20  # a rank that died with the lock must not hold up the rest


@dataclass
class Part:
    """One process's share of the report."""

    name: str  # of a child; empty for a process that nnvet itself was started in
    rank: int | None
    size: int  # of its process group
    report: Report
    replica: Replica
    title: str = ""
    shown: list[str] = field(default_factory=list)  # the findings that this rank has printed
    # What explains the errors that a pool's worker sent back, by their line in a traceback.
    task_errors: dict[str, Report] = field(default_factory=dict)
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)

    @property
    def label(self) -> str:
        return self.name if self.rank is None else f"rank {self.rank}"

    @property
    def outcome(self) -> RunStatus:
        return self.report.outcome or RunStatus.RUNNING

    @property
    def is_dead(self) -> bool:
        """Whether it was ended with no chance to say so. This can be told only on its host."""
        if self.outcome is not RunStatus.RUNNING or self.host != socket.gethostname():
            return False
        import psutil

        try:
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True

    @property
    def is_over(self) -> bool:
        return self.outcome is not RunStatus.RUNNING or self.is_dead


@dataclass(frozen=True)
class Board:
    folder: Path

    @property
    def is_open(self) -> bool:
        return self.folder.exists()

    def open(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self.folder / "lock", LOCK_TIMEOUT_S)

    def post(self, name: str, part: Part) -> None:
        document = {**vars(part), "report": _document(part.report), "replica": asdict(part.replica)}
        document["task_errors"] = {line: _document(one) for line, one in part.task_errors.items()}
        draft = self.folder / f"{name}.draft"
        draft.write_text(json.dumps(document), encoding="utf-8")
        draft.replace(self.folder / f"{name}.json")

    def parts(self) -> list[Part]:
        """In the order in which they were last written."""
        files = sorted(self.folder.glob("*.json"), key=lambda file: file.stat().st_mtime_ns)
        return [_part(file) for file in files]

    def foreign_pythons(self) -> set[str]:
        """Those that have no nnvet, and in which a child imported a framework."""
        return {os.fsdecode(file.read_bytes()) for file in self.folder.glob("*.foreign")}

    def drop_parts_before(self, moment: float) -> None:
        for file in self.folder.glob("*.json"):
            if file.stat().st_mtime < moment and _part(file).is_over:
                file.unlink()


def _document(report: Report) -> dict[str, Any]:
    # Paths stay absolute, since the reader may be in another directory.
    return json_format.to_dict(report, path=str)


def _part(file: Path) -> Part:
    document = json.loads(file.read_bytes())
    document["report"] = json_format.from_dict(document["report"])
    document["replica"] = _replica(**document["replica"])
    errors = document["task_errors"].items()
    document["task_errors"] = {line: json_format.from_dict(one) for line, one in errors}
    return Part(**document)


def _replica(weights: list[Any], samples: list[Any], acts: list[Any], shares_work: bool) -> Replica:
    for weight in weights:
        weight |= {key: Span(**weight[key]) for key in ("built", "optimizer") if weight[key]}
    return Replica(
        [Weight(**weight) for weight in weights],
        [Sample(**sample) for sample in samples],
        [Act(Deed(act["deed"]), Span(**act["span"]), act["first_pass"]) for act in acts],
        shares_work,
    )
