"""What nnvet has to say."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from nnvet.model.changes import EditSource
from nnvet.model.figures import Figure
from nnvet.model.graph import Op
from nnvet.model.location import Span

UNEXPLAINED_CRASH = "crash"  # the name of the check that stands for a crash with no finding
SHOWN_SUSPECTS = 5  # as many lines as a person will check by hand


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    def reaches(self, other: Severity) -> bool:
        order = list(Severity)
        return order.index(self) <= order.index(other)


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_CHECKED = "not checked"


class RunStatus(StrEnum):
    """What became of the script. Only a completed run can be clean."""

    RUNNING = "running"  # or killed outright, which leaves no chance to say so
    COMPLETED = "completed"
    FAILED = "failed"  # it raised, or exited with a status other than 0
    STOPPED = "stopped"  # by a signal, or by nnvet at a finding


_UNFINISHED: dict[RunStatus | None, str] = {
    RunStatus.RUNNING: "the run has not ended, or was killed",
    RunStatus.FAILED: "the run failed",
    RunStatus.STOPPED: "the run was stopped before its end",
}


@dataclass(frozen=True, slots=True)
class Label:
    """Words shown under a stretch of source."""

    span: Span
    text: str


def labelled(*pairs: tuple[Span | None, str]) -> tuple[Label, ...]:
    """Leaves out places in library code. Where two share a place, the last has the word."""
    return tuple(Label(span, text) for span, text in dict(pairs).items() if span)


@dataclass(frozen=True, slots=True)
class Suspect:
    """A line that may be the cause, where the evidence singles out none."""

    span: Span
    why: str
    share: float | None = None  # of all the evidence, where a ranking has weighed it


@dataclass(frozen=True, slots=True)
class Proposal:
    """Edits that a rule expects to mend its fault, if they are made together."""

    edits: tuple[EditSource, ...]
    why: str
    cause: Span | None = None  # the line that its rule blames, where several rules were heard


@dataclass(frozen=True, slots=True)
class Patch:
    """What a rerun has proved, for one file."""

    file: str
    diff: str  # unified
    edits: tuple[EditSource, ...] = ()


@dataclass(slots=True)
class Finding:
    code: str
    severity: Severity
    message: str
    cause: Span | None = None  # a line that the user can edit
    symptom: Span | None = None
    fix: str = ""
    evidence: dict[str, Any] = field(default_factory=dict)  # for programs: plain JSON
    labels: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()  # the evidence for people, a line each
    # Codes of findings that follow from this one, and so are shown as its evidence.
    explains: tuple[str, ...] = ()
    suspects: tuple[Suspect, ...] = ()  # best first; reports show the first five
    proposals: tuple[Proposal, ...] = ()  # for `nnvet fix` to try
    proof: str = ""  # what was changed, and what a rerun then showed
    edits: tuple[Patch, ...] = ()
    # The ops at the cause and at the symptom, from which the data flow is drawn.
    trail: tuple[Op, Op] | None = field(default=None, repr=False, compare=False)

    @property
    def open_suspects(self) -> tuple[Suspect, ...]:
        """Those that a person should look at: none, once the cause is known."""
        return () if self.cause else self.suspects[:SHOWN_SUSPECTS]


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    status: Status
    detail: str = ""
    is_context: bool = False  # worth showing beside a finding, even when passed
    is_blind: bool = False  # not checked because nnvet could not watch, not for want of a subject


@dataclass(slots=True)
class Report:
    """The result of any command. The first finding is the root cause."""

    findings: list[Finding] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)  # further top-level keys of the JSON
    title: str = ""
    verdict: str = ""  # a closing line, such as "no-go"
    outcome: RunStatus | None = None  # None if the command ran no script
    fix_command: str = ""  # the `nnvet fix` command that would settle the suspects

    def reaches(self, severity: Severity) -> bool:
        """Whether any finding is at least this severe."""
        return any(finding.severity.reaches(severity) for finding in self.findings)

    @property
    def unfinished(self) -> str:
        """Why the script may not have come to every fault, or nothing if it ran to its end."""
        crashed = self.outcome is None and self._has_unexplained_crash()
        return _UNFINISHED.get(RunStatus.FAILED if crashed else self.outcome, "")

    @property
    def unwatched(self) -> str:
        """What nnvet did not see of the script, or nothing."""
        if blind := [check.name for check in self.checks if check.is_blind]:
            return f"the run was not fully watched ({', '.join(blind)})"
        statuses = {check.status for check in self.checks}
        if self.outcome and not self.findings and statuses == {Status.NOT_CHECKED}:
            return "nothing in the run was checked"
        return ""

    @property
    def shortfall(self) -> str:
        """Why the report is not clean, whatever it finds."""
        return self.unfinished or self.unwatched

    @property
    def explains_ending(self) -> bool:
        """Whether the script ran to its end, or an error among the findings accounts for it."""
        if self.outcome is RunStatus.RUNNING or self._has_unexplained_crash():
            return False
        return not self.unfinished or self.reaches(Severity.ERROR)

    def _has_unexplained_crash(self) -> bool:
        return any(check.name == UNEXPLAINED_CRASH for check in self.checks)

    # How a notebook shows a report, by MIME type. The `report` package fills this in.
    _views: ClassVar[dict[str, Callable[[Report], str]]] = {}

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {mime: view(self) for mime, view in self._views.items()}
