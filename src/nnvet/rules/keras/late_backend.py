"""KERAS_BACKEND was set after Keras had read it."""

from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.keras_events import BackendChosenLate
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.source import edits
from nnvet.source.text import where


@on(BackendChosenLate)
def check(event: BackendChosenLate, record: Record) -> Finding:
    imported = event.imported.span
    return Finding(
        "late-backend",
        Severity.WARNING,
        f"KERAS_BACKEND is set to {event.wanted} after Keras was imported, "
        f"so Keras runs on {event.used}",
        event.site.span,
        imported,
        f"set it before the import at {where(imported)}" if imported else "set it in the shell",
        evidence={"wanted": event.wanted, "used": event.used},
        labels=labelled(
            (imported, f"loads Keras on {event.used}"), (event.site.span, "has no effect")
        ),
        proposals=edits.propose("set it first", *edits.move(event.site.span, before=imported)),
    )


@on(Crash, grounds=Grounds.SYMPTOM)
def check_crash(crash: Crash, record: Record) -> Finding | None:
    """Code that was written for one back end has met the tensors of another."""
    event = next((trap for trap in crash.traps if isinstance(trap, BackendChosenLate)), None)
    if event is None:
        return None
    finding = check(event, record)
    finding.severity, finding.symptom = Severity.ERROR, crash.site.span
    return finding
