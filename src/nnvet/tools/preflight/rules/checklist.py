"""The lines on numbers, git and time, and the verdict on them all."""

import math
from collections.abc import Sequence

from nnvet.analysis.wording import counted, duration_text, listed
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.model.machine import Host
from nnvet.model.record import Record


def passed(name: str, detail: str) -> Report:
    return Report(checks=[Check(name, Status.PASSED, detail)])


def unchecked(name: str, detail: str) -> Report:
    return Report(checks=[Check(name, Status.NOT_CHECKED, detail)])


def failed(name: str, *findings: Finding) -> Report:
    return Report(list(findings), [Check(name, Status.FAILED, findings[0].message)])


def judge_numbers(record: Record, watched: Report, saw_non_finite: bool) -> Report:
    name = "no-nan-or-inf"
    losses = [step.loss for step in record.known_steps() if step.loss is not None]
    if saw_non_finite or not all(map(math.isfinite, losses)):
        line = Report(
            checks=[Check(name, Status.FAILED, "a loss, gradient or weight is not finite")]
        )
        if not saw_non_finite and not watched.reaches(Severity.ERROR):
            message = "the loss became NaN or infinite"
            line.findings.append(Finding("non-finite-value", Severity.ERROR, message))
        return line
    if not losses:
        return unchecked(name, "no training loss was seen")
    return passed(name, f"in {counted(record.step, 'step')}")


def judge_git(uncommitted: Sequence[str]) -> Report:
    if not uncommitted:
        return passed("git", "all work is committed")
    finding = Finding(
        "uncommitted-work",
        Severity.WARNING,
        f"not committed: {listed(uncommitted)}",
        evidence={"files": list(uncommitted)},
        fix="commit now, so that the results can be traced to the code that made them",
    )
    return failed("git", finding)


def judge_time(estimate: float | None, host: Host) -> Report:
    name, limit = "time-limit", host.time_limit_s
    if estimate is None:
        return unchecked(name, "the rehearsal did not show how long the full run is")
    takes = f"the full run will take about {duration_text(estimate)}"
    if limit is None:
        return unchecked(name, f"{takes}; no limit is known (set time-limit-hours)")
    if estimate <= limit:
        return passed(name, f"{takes}, of {duration_text(limit)} allowed")
    finding = Finding(
        "over-time-limit",
        Severity.WARNING,
        f"{takes}, but the time limit is {duration_text(limit)}",
        evidence={"estimated_seconds": estimate, "limit_seconds": limit, "host": host.name},
        fix="save checkpoints on a timer and resume from them, or shorten the run; "
        "`nnvet profile` shows where a step's time goes",
    )
    return failed(name, finding)


def conclude(watched: Report, lines: Sequence[Report], is_complete: bool) -> Report:
    """`watched` is what `nnvet run` would have said. A go needs a whole rehearsal."""
    findings = [*watched.findings, *(finding for line in lines for finding in line.findings)]
    findings.sort(key=lambda finding: list(Severity).index(finding.severity))
    checks = [*(check for line in lines for check in line.checks), *watched.checks]
    errors = dict.fromkeys(one.code for one in findings if one.severity is Severity.ERROR)
    warnings = sum(one.severity is Severity.WARNING for one in findings)
    open_lines = sum(check.status is Status.NOT_CHECKED for check in checks)
    is_go = is_complete and not errors
    if is_go:
        doubts = [
            warnings and counted(warnings, "warning"),
            open_lines and f"{counted(open_lines, 'line')} not checked",
        ]
        verdict = f"go, with {listed(filter(None, doubts))}" if any(doubts) else "go"
    else:
        verdict = f"no-go: {listed(errors) or 'the rehearsal did not reach the end of the script'}"
    extras = {**watched.extras, "preflight": {"go": is_go}}
    return Report(findings, checks, watched.figures, extras, verdict=verdict)
