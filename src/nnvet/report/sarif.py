"""The report as SARIF 2.1.0, for code scanning and for editors."""

import json
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote_from_bytes

from nnvet.model.findings import Check, Finding, Patch, Report, Status
from nnvet.model.location import Span
from nnvet.report.masking import MASK, masked_report
from nnvet.report.pages import page_of
from nnvet.source.frames import display_path
from nnvet.source.text import character_at

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
ROOT = "%SRCROOT%"
Json = dict[str, Any]


def render(report: Report) -> str:
    report = masked_report(report)
    codes = list(dict.fromkeys(finding.code for finding in report.findings))
    driver = {"name": "nnvet", "version": version("nnvet"), "rules": [*map(_rule, codes)]}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "invocations": [_invocation(report)],
        "results": [_result(finding, codes.index(finding.code)) for finding in report.findings],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(code: str) -> Json:
    page = page_of(code)
    if page is None:
        return {"id": code}
    return {
        "id": code,
        "shortDescription": {"text": page.summary},
        "fullDescription": {"text": page.summary},
        "help": {"text": page.body, "markdown": page.body},
    }


def _invocation(report: Report) -> Json:
    """To SARIF, a notification of the level "error" means that the results may be incomplete."""
    failure = report.unwatched if report.explains_ending else report.shortfall
    notifications = [_notification(one) for one in report.checks if one.status is not Status.PASSED]
    if words := failure or report.unfinished:
        notifications.append({"level": "error" if failure else "note", "message": _message(words)})
    return {
        "executionSuccessful": not failure,
        "toolExecutionNotifications": notifications,
        **({"properties": {"outcome": report.outcome}} if report.outcome else {}),
    }


def _notification(check: Check) -> Json:
    words = ": ".join(filter(None, (f"{check.name} {check.status}", check.detail)))
    level = "note" if check.status is Status.FAILED else "warning"  # its finding is a result
    return {"level": level, "message": _message(words)}


def _result(finding: Finding, rule: int) -> Json:
    related = [(one.span, f"a suspect: {one.why}") for one in finding.open_suspects]
    related += [(label.span, label.text) for label in finding.labels]
    if finding.symptom and finding.symptom != finding.cause:
        related.append((finding.symptom, "the symptom shows here"))
    place = finding.cause or next((span for span, _ in related), None)
    lines = [finding.message, *finding.notes, finding.fix and f"Fix: {finding.fix}"]
    lines.append(finding.proof and f"Proved: {finding.proof}")
    if place and not finding.cause:
        lines.append("The cause is not known to be on this line.")
    # GitHub refuses a whole file for one result that has no location.
    physical = _physical(place) if place else {"artifactLocation": {"uri": ".", "uriBaseId": ROOT}}
    return {
        "ruleId": finding.code,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": _message("\n".join(filter(None, lines))),
        "locations": [{"physicalLocation": physical}],
        "relatedLocations": [
            {"id": number, "physicalLocation": _physical(span), "message": _message(words)}
            for number, (span, words) in enumerate(related, 1)
        ],
        **({"fixes": [_fix(finding)]} if _can_be_applied(finding.edits) else {}),
    }


def _can_be_applied(patches: tuple[Patch, ...]) -> bool:
    """An editor would write a masked secret into the file as it stands."""
    return bool(patches) and all(
        patch.edits and not any(MASK in edit.text for edit in patch.edits) for patch in patches
    )


def _fix(finding: Finding) -> Json:
    changes = [
        {
            "artifactLocation": _artifact(patch.file),
            "replacements": [
                {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.text}}
                for edit in patch.edits
            ],
        }
        for patch in finding.edits
    ]
    return {"description": _message(finding.proof or finding.message), "artifactChanges": changes}


def _message(text: str) -> Json:
    """SARIF reads `{0}` as a placeholder and `[a](b)` as a link, and code may hold either."""
    text = re.sub(r"\[([^\[\]]*)\](?=\()", r"\\[\1\\]", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _physical(span: Span) -> Json:
    return {"artifactLocation": _artifact(span.file), "region": _region(span)}


def _region(span: Span) -> Json:
    region = {"startLine": max(span.line, 1), "endLine": max(span.end_line or span.line, 1)}
    if span.column is not None and span.end_column is not None:
        region["startColumn"] = character_at(span.file, span.line, span.column) + 1
        region["endColumn"] = character_at(span.file, region["endLine"], span.end_column) + 1
    return region


def _artifact(file: str) -> Json:
    path = Path(file).resolve()
    repository = _repository_of(path)
    named = path.relative_to(repository) if repository else Path(display_path(str(path)))
    if named.is_absolute():
        return {"uri": named.as_uri()}
    return {"uri": quote_from_bytes(os.fsencode(named.as_posix())), "uriBaseId": ROOT}


def _repository_of(file: Path) -> Path | None:
    """A file in a submodule belongs to the repository that nnvet runs in."""
    repositories = [folder for folder in file.parents if (folder / ".git").exists()]
    running_in = [folder for folder in repositories if Path.cwd().is_relative_to(folder)]
    return next(iter(running_in or repositories), None)
