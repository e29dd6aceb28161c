"""What changed between two reports: findings, checks, shapes and loss."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnvet.analysis.likeness import changes
from nnvet.model.errors import InputError
from nnvet.model.figures import Curve, Table
from nnvet.model.findings import UNEXPLAINED_CRASH, Check, Finding, Report, Status
from nnvet.report import json_format
from nnvet.source.text import where

Losses = dict[int, float]  # by step


def compare(before_file: Path, after_file: Path) -> Report:
    """Its findings are those of the later run, so that it passes only when they are gone."""
    before, after = json_format.read(before_file), json_format.read(after_file)
    report = Report(after.findings, title=f"nnvet compare {before_file} {after_file}")
    _add_findings(report, before, after)
    report.checks += _changed_checks(before, after)
    if after.unwatched and not any(check.is_blind for check in after.checks):
        report.checks.append(Check("later-run", Status.NOT_CHECKED, after.unwatched, is_blind=True))
    # `trace` and `data` give their shapes in full, and `run` those of its first step.
    key = "shapes" if "shapes" in before.extras and "shapes" in after.extras else "layers"
    _add_shapes(report, _shapes(before, key, before_file), _shapes(after, key, after_file))
    _add_loss(report, _losses(before, before_file), _losses(after, after_file))
    return report


def _add_findings(report: Report, before: Report, after: Report) -> None:
    groups: dict[str, list[Finding]] = vars(changes(before.findings, after.findings))
    # A finding that a run did not come to, or that nnvet could not see, is not thereby fixed.
    groups["unknown"] = []
    if after.shortfall:
        groups["unknown"], groups["fixed"] = groups["fixed"], []
    rows = []
    for change, findings in groups.items():
        for finding in findings:
            finding.evidence["change"] = change
            place = where(finding.cause) if finding.cause else ""
            rows.append((change, finding.code, place, finding.message))
        report.extras[change] = json_format.to_dict(Report(findings))["findings"]
    if rows:
        report.figures.append(Table("Findings", ("change", "code", "cause", "message"), rows))
    counts = {change: len(findings) for change, findings in groups.items()}
    report.verdict = "{fixed} fixed, {new} new, {remaining} remaining".format_map(counts)
    if after.shortfall:
        report.verdict += f", {counts['unknown']} unknown; in the later report, {after.shortfall}"
        report.outcome = after.outcome


def _changed_checks(before: Report, after: Report) -> Iterator[Check]:
    """Among them is a crash that no rule explains, which may be why a finding is gone."""
    earlier = {check.name: check.status for check in before.checks}
    for check in after.checks:
        status = earlier.get(check.name)
        is_shortfall = check.is_blind or check.name == UNEXPLAINED_CRASH
        if is_shortfall or (status is None and check.status is not Status.PASSED):
            yield check
        elif status not in (None, check.status):
            yield replace(check, detail=f"{check.detail} (before: {status})".lstrip())


def _shapes(report: Report, key: str, file: Path) -> dict[str, Any]:
    shapes = report.extras.get(key, {})
    if not isinstance(shapes, dict):
        raise InputError(f"the report {file} is damaged: its shapes are not a table")
    return shapes


def _add_shapes(report: Report, before: dict[str, Any], after: dict[str, Any]) -> None:
    if not before or not after:
        report.checks.append(Check("shapes", Status.NOT_CHECKED, "not recorded in both reports"))
        return
    changed = {
        name: {"before": before.get(name), "after": after.get(name)}
        for name in before | after
        if before.get(name) != after.get(name)
    }
    report.extras["changed_shapes"] = changed
    rows = [(name, *map(_shapes_text, both.values())) for name, both in changed.items()]
    if rows:
        report.figures.append(Table("Changed shapes", ("component", "before", "after"), rows))
    report.checks.append(Check("shapes", Status.PASSED, f"compared: {len(rows)} changed"))


def _shapes_text(entry: Any) -> str:
    variants = (
        entry if isinstance(entry, list) and not any(type(one) is int for one in entry) else [entry]
    )
    return "not run" if entry is None else "; ".join(map(json.dumps, variants)).replace('"', "")


def _losses(report: Report, file: Path) -> Losses:
    training = report.extras.get("training", {"step": [], "loss": []})
    try:
        points = zip(training["step"], training["loss"], strict=True)
        return {int(step): float(loss) for step, loss in points if loss is not None}
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the report {file} is damaged: its loss curve: {error!r}") from error


def _add_loss(report: Report, before: Losses, after: Losses) -> None:
    if not before or not after:
        report.checks.append(Check("loss", Status.NOT_CHECKED, "not recorded in both reports"))
        return
    runs = {"before": before, "after": after}
    ends = {name: _ends(losses) for name, losses in runs.items()}
    shared = sorted(before.keys() & after.keys())
    # By `repr`, a NaN equals a NaN.
    parted = next((step for step in shared if repr(before[step]) != repr(after[step])), None)
    report.extras["loss"] = {**ends, "differs_from_step": parted}
    rows = [(name, *(f"{number:.6g}" for number in ends[name].values())) for name in runs]
    report.figures.append(Table("Loss", ("run", "first", "last", "last step"), rows))
    series = {name: [losses[step] for step in shared] for name, losses in runs.items()}
    positive = not any(loss <= 0 or math.isinf(loss) for row in series.values() for loss in row)
    report.figures.append(Curve("Loss", "step", shared, series, positive, parted))
    detail = "the same at each shared step" if parted is None else f"differs from step {parted}"
    report.checks.append(Check("loss", Status.PASSED, f"compared: {detail}"))


def _ends(losses: Losses) -> dict[str, float]:
    return {"first": losses[min(losses)], "last": losses[max(losses)], "last_step": max(losses)}
