"""Makes one report of the processes' parts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nnvet.model.figures import Curve
from nnvet.model.findings import (
    UNEXPLAINED_CRASH,
    Check,
    Finding,
    Report,
    RunStatus,
    Severity,
    Status,
)
from nnvet.rules.distributed.collective_mismatch import CODE as PARTED
from nnvet.rules.distributed.first_rank import merged_findings
from nnvet.rules.distributed.replica_drift import replica_drift
from nnvet.rules.errors.known_error import CODE as KNOWN_ERROR
from nnvet.runner.collector import Collector
from nnvet.runner.processes.board import Part
from nnvet.runner.session import NO_TRAINING

_WORST_FIRST = (RunStatus.FAILED, RunStatus.STOPPED, RunStatus.RUNNING, RunStatus.COMPLETED)


def merged(parts: Sequence[Part], collector: Collector) -> Report:
    ranks = {part.rank: part for part in parts if part.rank is not None}
    findings = list(_findings(parts, ranks))
    # A parent passes a child's error on as text, and the catalogue then adds nothing.
    is_explained = any(
        one.code != KNOWN_ERROR and one.severity is Severity.ERROR for one in findings
    )
    for finding in findings:
        if not (is_explained and finding.code == KNOWN_ERROR):
            collector.add(finding)
    report = Report(collector.findings(), list(_checks(parts, ranks)))
    report.title = next((part.title for part in parts if part.title), "")
    report.outcome = _outcome(parts)
    # The curves are those of one process that trained: at best, the one that went wrong.
    first = min(parts, key=_claim_to_curves).report
    report.extras = dict(first.extras)
    report.figures = [figure for part in parts for figure in part.report.figures]
    if ranks:
        report.extras["ranks"] = _size(parts)
    if not first.figures and (training := first.extras.get("training")):
        losses = [float("nan" if loss is None else loss) for loss in training["loss"]]
        report.figures.append(Curve("Loss", "step", training["step"], {"Loss": losses}))
    return report


def _size(parts: Sequence[Part]) -> int:
    return max(part.size for part in parts)


def _claim_to_curves(part: Part) -> tuple[int, ...]:
    report = part.report
    return "training" not in report.extras, part.rank or 0, not report.findings, bool(part.name)


def _findings(parts: Sequence[Part], ranks: dict[int, Part]) -> Iterator[Finding]:
    by_rank: dict[int, list[Finding]] = defaultdict(list)
    for part in parts:
        if part.rank is not None:
            by_rank[part.rank] += part.report.findings
    yield from merged_findings(by_rank)
    if ranks and (drift := replica_drift({rank: part.replica for rank, part in ranks.items()})):
        yield drift
    others = (part for part in parts if part.rank is None)
    # A child's crash comes ahead of what it did to the parent. Else a fork repeats its parent.
    for part in sorted(others, key=lambda part: (not _is_failed_child(part), part.name)):
        for finding in part.report.findings:
            yield of_child(finding, part.name) if part.name else finding


def _is_failed_child(part: Part) -> bool:
    return bool(part.name) and part.outcome is RunStatus.FAILED


def of_child(finding: Finding, name: str) -> Finding:
    evidence = {**finding.evidence, "process": name}
    return replace(finding, message=f"{name}: {finding.message}", evidence=evidence)


def _outcome(parts: Sequence[Part]) -> RunStatus:
    """A child's counts if it failed. To end one, or to leave it running, is the script's affair."""
    if any(not part.label and part.outcome is RunStatus.RUNNING for part in parts):
        return RunStatus.RUNNING
    outcomes = (
        RunStatus.STOPPED if part.is_dead else part.outcome
        for part in parts
        if not part.name or _is_failed_child(part) or (part.rank is not None and part.is_over)
    )
    return min(outcomes, key=_WORST_FIRST.index, default=RunStatus.RUNNING)


def _checks(parts: Sequence[Part], ranks: dict[int, Part]) -> Iterator[Check]:
    checks: dict[str, Check] = {}
    for check in (check for part in parts for check in part.report.checks):
        if check.name != UNEXPLAINED_CRASH and _outranks(check, checks.get(check.name)):
            checks[check.name] = check
    if not all(_check_of(part, NO_TRAINING) for part in parts):
        checks.pop(NO_TRAINING, None)
    yield from checks.values()
    for rank in set(range(_size(parts))) - ranks.keys():
        yield Check(f"rank {rank}", Status.NOT_CHECKED, "nothing was heard from it", is_blind=True)
    for part in parts:
        if part.label and part.outcome is RunStatus.RUNNING:
            fate = "it was ended before it could finish" if part.is_dead else "it had not finished"
            yield Check(part.label, Status.NOT_CHECKED, fate)
    if crash := _first_crash(parts):
        yield Check(UNEXPLAINED_CRASH, Status.NOT_CHECKED, crash)


def _outranks(check: Check, known: Check | None) -> bool:
    if known is None or (check.is_blind and not known.is_blind):
        return True
    return known.status is Status.PASSED and check.status is not Status.PASSED


def _check_of(part: Part, name: str) -> Check | None:
    return next((check for check in part.report.checks if check.name == name), None)


def _first_crash(parts: Sequence[Part]) -> str:
    """When one process goes, its peers and its parent fail too. Only the first matters."""
    if any(finding.code == PARTED for part in parts for finding in part.report.findings):
        return ""
    failed = [part for part in parts if part.outcome is RunStatus.FAILED]
    first = next((p for p in failed if p.report.findings or _check_of(p, UNEXPLAINED_CRASH)), None)
    crash = first and _check_of(first, UNEXPLAINED_CRASH)
    words = ": ".join(filter(None, (first.label, crash.detail))) if first and crash else ""
    dead = [part for part in parts if part.rank is not None and part.is_dead]
    if dead and not any(part.report.findings for part in failed):
        return "; ".join(filter(None, (f"{dead[0].label} died without an error of its own", words)))
    return words
