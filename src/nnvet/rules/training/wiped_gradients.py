"""Gradients are cleared before an update has applied them."""

from nnvet.analysis.training.labels import labelled
from nnvet.analysis.wording import counted
from nnvet.model.findings import Finding, Severity
from nnvet.model.record import Record
from nnvet.model.training_events import Cycled, UpdateFaults
from nnvet.rules.registry import on

FEWEST_UPDATES = 2
FEWEST_UPDATES_SO_FAR = 24  # in a run that goes on, since bad passes are commonest at its start
# A script may throw away a bad pass now and then, or the last few of an epoch.
SHARE = 0.75


@on(Cycled)
def check(event: Cycled, record: Record) -> Finding | None:
    updates = counted(event.updates, "watched update")
    fewest = FEWEST_UPDATES if event.is_final else FEWEST_UPDATES_SO_FAR
    if _is_habit(event.emptied, fewest):
        message = (
            f"zero_grad comes between backward and step, so {event.emptied.count:,} of {updates} "
            "had no gradient to apply"
        )
        return _finding(message, "clear before the backward pass, or after the step", event.emptied)
    if _is_habit(event.thinned, fewest):
        message = (
            f"zero_grad wipes gradients that were never applied: {event.wiped_passes:,} of "
            f"{event.passes:,} backward passes had no part in any of the {updates}"
        )
        fix = "to accumulate, clear only after each step; otherwise, step after every backward pass"
        return _finding(message, fix, event.thinned)
    return None


def _is_habit(slip: UpdateFaults, fewest: int) -> bool:
    return slip.count >= max(fewest, SHARE * slip.chances)


def _finding(message: str, fix: str, slip: UpdateFaults) -> Finding:
    return Finding(
        "wiped-gradients",
        Severity.ERROR,
        message,
        slip.culprit.span,
        slip.update.span,
        fix,
        evidence={"updates": slip.count},
        labels=labelled(
            (slip.backward.span, "makes the gradients"), (slip.culprit.span, "throws them away")
        ),
    )
