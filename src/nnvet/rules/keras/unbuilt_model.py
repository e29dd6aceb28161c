"""A Keras model's weights were saved, loaded or listed before it had any."""

from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.keras_events import UsedUnbuilt
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source.text import where


@on(UsedUnbuilt)
def check(event: UsedUnbuilt, record: Record) -> Finding:
    return _finding(event, Severity.WARNING, "works on an empty list of weights")


@on(Crash)
def check_crash(crash: Crash, record: Record) -> Finding | None:
    event = next((trap for trap in crash.traps if isinstance(trap, UsedUnbuilt)), None)
    return _finding(event, Severity.ERROR, "needs it built") if event else None


def _finding(event: UsedUnbuilt, severity: Severity, consequence: str) -> Finding:
    model, use = event.model, event.site.span
    fix = "call it once on a batch, real or of zeros, before this use"
    if event.is_sequential:
        fix = f"start its layers with keras.Input(shape), or {fix}"
    labels = {use: "used here", model.built.span: "has no weights until it sees an input's shape"}
    return Finding(
        "unbuilt-model",
        severity,
        f"this {model.type} is not built yet, and {where(use)} {consequence}",
        model.built.span or use,
        use,
        fix,
        labels=labelled(*labels.items()),
    )
