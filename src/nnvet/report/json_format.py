"""The JSON report, written and read."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from nnvet.model.errors import InputError
from nnvet.model.findings import (
    SHOWN_SUSPECTS,
    Check,
    Finding,
    Label,
    Patch,
    Report,
    RunStatus,
    Severity,
    Status,
    Suspect,
)
from nnvet.model.location import Span
from nnvet.report.masking import masked_report
from nnvet.source.frames import display_path

SCHEMA = 1
_OWN_KEYS = ("schema", "findings", "checks", "verdict", "outcome")
# What tells a blind check in a report from before the key "blind".
_BLIND_DETAILS = ("nnvet failed here", "no array operation was seen")


def to_dict(report: Report, path: Callable[[str], str] = display_path) -> dict[str, Any]:
    report = masked_report(report)
    document: dict[str, Any] = _plain(
        {
            "schema": SCHEMA,
            "findings": [_finding_to_dict(finding, path) for finding in report.findings],
            "checks": [_check_to_dict(check) for check in report.checks],
            **({"outcome": report.outcome} if report.outcome else {}),
            **({"verdict": report.verdict} if report.verdict else {}),
            **report.extras,
        },
        path,
    )
    return document


def render(report: Report) -> str:
    return json.dumps(to_dict(report), indent=2, allow_nan=False) + "\n"


def read(file: Path) -> Report:
    try:
        document = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the report {file}: {error}") from error
    if not isinstance(document, dict) or "schema" not in document:
        raise InputError(f"{file} is not an nnvet report: it has no schema number")
    if document["schema"] != SCHEMA:
        raise InputError(f"{file} has schema {document['schema']}; this nnvet reads {SCHEMA}")
    try:
        return from_dict(document)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the report {file} is damaged: {error!r}") from error


def from_dict(document: Mapping[str, Any]) -> Report:
    return Report(
        findings=[_finding_from_dict(finding) for finding in document["findings"]],
        checks=[_check_from_dict(check) for check in document.get("checks", [])],
        extras={key: part for key, part in document.items() if key not in _OWN_KEYS},
        verdict=document.get("verdict", ""),
        outcome=RunStatus(document["outcome"]) if "outcome" in document else None,
    )


def _check_to_dict(check: Check) -> dict[str, Any]:
    entry = {"name": check.name, "status": check.status, "detail": check.detail}
    return {**entry, "blind": True} if check.is_blind else entry


def _check_from_dict(entry: Mapping[str, Any]) -> Check:
    detail = entry.get("detail", "")
    is_blind = entry.get("blind", detail.startswith(_BLIND_DETAILS))
    return Check(entry["name"], Status(entry["status"]), detail, is_blind=is_blind)


def _finding_to_dict(finding: Finding, path: Callable[[str], str]) -> dict[str, Any]:
    suspects = finding.suspects[:SHOWN_SUSPECTS]
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "cause": finding.cause,
        "symptom": finding.symptom,
        "evidence": finding.evidence,
        "fix": finding.fix,
        "labels": [{"span": label.span, "text": label.text} for label in finding.labels],
        "notes": finding.notes,
        "suspects": [{**_plain(one.span, path), "why": one.why} for one in suspects],
        "proof": finding.proof or None,
        "edits": [{"file": path(patch.file), "diff": patch.diff} for patch in finding.edits],
    }


def _finding_from_dict(entry: Mapping[str, Any]) -> Finding:
    cause, symptom = entry.get("cause"), entry.get("symptom")
    return Finding(
        code=entry["code"],
        severity=Severity(entry["severity"]),
        message=entry["message"],
        cause=Span(**cause) if cause else None,
        symptom=Span(**symptom) if symptom else None,
        fix=entry.get("fix", ""),
        evidence=entry.get("evidence", {}),
        labels=tuple(Label(Span(**one["span"]), one["text"]) for one in entry.get("labels", [])),
        notes=tuple(entry.get("notes", [])),
        suspects=tuple(_suspect_from_dict(**one) for one in entry.get("suspects", [])),
        proof=entry.get("proof") or "",
        edits=tuple(Patch(one["file"], one["diff"]) for one in entry.get("edits", [])),
    )


def _suspect_from_dict(why: str, **place: Any) -> Suspect:
    return Suspect(Span(**place), why)


def _plain(thing: Any, path: Callable[[str], str]) -> Any:
    """`thing` as strict JSON, which has no NaN or infinity: those become strings."""
    if isinstance(thing, Span):
        known = {name: getattr(thing, name) for name in Span.__slots__}
        known["file"] = path(thing.file)
        return {name: part for name, part in known.items() if part not in (None, "")}
    if isinstance(thing, Mapping):
        return {str(key): _plain(part, path) for key, part in thing.items()}
    if isinstance(thing, list | tuple):
        return [_plain(part, path) for part in thing]
    if hasattr(thing, "tolist"):
        return _plain(thing.tolist(), path)
    if isinstance(thing, float):
        return thing if math.isfinite(thing) else str(thing)
    return thing if thing is None or isinstance(thing, int) else str(thing)
