"""What every finding about a non-finite value says of the step in which it arose."""

from nnvet.analysis.origin import bad_rows
from nnvet.analysis.wording import listed, shape_text
from nnvet.model.events import NonFinite
from nnvet.model.findings import Finding
from nnvet.model.graph import Value
from nnvet.model.record import Record
from nnvet.source.text import where

MOST_ROWS = 100  # enough to find the samples, and the report stays small
MOST_INPUTS = 4  # a batch's main fields come first


def state_of(value: Value) -> str:
    """`NaN` or `infinite`."""
    stats = value.stats
    if stats is None or stats.finite:
        return "not finite"
    return "NaN" if stats.nans else "infinite"


def moment_of(event: NonFinite, record: Record) -> str:
    """` at step 12`, or nothing in a program that does not train."""
    trains = event.step > 0 or record.step > 0 or event.learning_rate is not None
    return f" at step {event.step:,}" if trains else ""


def with_context(finding: Finding, event: NonFinite, first_bad: Value | None = None) -> Finding:
    rows = bad_rows(first_bad) if first_bad else []
    batch = dict(list(event.batch.items())[:MOST_INPUTS])
    finding.symptom = event.site.span
    finding.explains += ("non-finite-value",)  # the script may go on until something refuses one
    finding.evidence |= {
        "step": event.step,
        "phase": event.phase,
        "learning_rate": event.learning_rate,
        "rows": rows[:MOST_ROWS],
        "batch": {name: _summary(value) for name, value in batch.items()},
        "verified": not event.unverified,
        **event.details,
    }
    notes = [f"noticed at {where(finding.symptom)}"] if finding.symptom else []
    if rows and first_bad:
        notes.append(f"rows at fault: {listed(rows)}, of {first_bad.shape[0]}")
    if "sample" in event.details:
        notes.append(f"the sample at fault is number {event.details['sample']} of its data set")
    if "scan_iteration" in event.details:
        notes.append(f"in iteration {event.details['scan_iteration']} of a scan, counting from 0")
    if buffer := event.details.get("spoilt_buffer"):
        notes.append(f"the script skipped this step, but its forward pass had spoilt {buffer}")
    if "stood_in" in event.details:
        notes.append("in the replay, this rank's numbers stood in for some of other ranks'")
    if event.learning_rate is not None:
        notes.append(f"learning rate: {event.learning_rate:g}")
    notes += [f"{name}: {_describe(value)}" for name, value in batch.items()]
    if "saved" in event.details:
        notes.append(f"the batch and the last good weights are in {event.details['saved']}")
    finding.notes += tuple(notes)
    return finding


def _summary(value: Value) -> dict[str, object]:
    stats = value.stats
    numbers = {name: getattr(stats, name) for name in stats.__slots__} if stats else {}
    return {"shape": value.shape, "dtype": value.dtype, **numbers}


def _describe(value: Value) -> str:
    words, stats = f"{shape_text(value.shape)} {value.dtype}", value.stats
    if stats is None:
        return words
    words += (
        f", from {stats.low:.3g} to {stats.high:.3g}, mean {stats.mean:.3g}, std {stats.std:.3g}"
    )
    return words if stats.finite else f"{words}, {stats.nans} NaN, {stats.infinities} infinite"
