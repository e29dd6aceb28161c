"""Gradients are not cleared, so an update applies those of earlier passes too."""

from dataclasses import dataclass, field

from nnvet.analysis.training.labels import labelled
from nnvet.analysis.training.stages import SETTLING_STEPS
from nnvet.analysis.training.statements import call_of, idle_call, loops_around
from nnvet.analysis.wording import counted
from nnvet.model.findings import Finding, Severity
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.model.training_events import Cycled
from nnvet.rules.registry import on

FEWEST_UPDATES = 3


@dataclass
class _Memory:
    # One fault keeps the line at which it was first told, so that it is not told twice.
    causes: dict[Cycled, Span | None] = field(default_factory=dict)


@on(Cycled)
def check(event: Cycled, record: Record) -> Finding | None:
    if event.updates > 1 and event.passes > 1:
        record.passed("training-loop")
    if event.repeated.count >= FEWEST_UPDATES:
        return _repeated(event, record) if event.is_final or _is_line_known(event) else None
    return _leaked(event) if event.leaked.count >= FEWEST_UPDATES else None


def _is_line_known(event: Cycled) -> bool:
    """A zero_grad that comes once an epoch is the line to move, but may not have run yet."""
    backward = event.repeated.backward.span
    is_written = backward is not None and call_of("zero_grad", backward) is not None
    return event.zeroings > 1 or event.updates >= SETTLING_STEPS or not is_written


def _repeated(event: Cycled, record: Record) -> Finding:
    slip = event.repeated
    cause, text = slip.backward.span, "adds to the old gradients"
    fix = "call the optimizer's zero_grad() once for every step(), before the backward pass"
    if not event.optimizer.frames:
        fix = "clear each weight's gradient after every update: set its grad to None"
    if slip.culprit.span:
        cause, text = slip.culprit.span, "clears another optimizer's gradients"
    elif not event.zeroings and cause:
        cause, text = idle_call("zero_grad", cause) or (cause, text)
    if event.uncovered:
        fix = "clear with the optimizer's zero_grad(): the module's misses some of its weights"
    elif event.is_one_loop and _is_seldom_cleared(event):
        cause, text = event.zeroing.span, f"ran only {counted(event.zeroings, 'time')}"
    told = record.state(_Memory).causes.setdefault(event, cause)
    return Finding(
        "stale-gradients",
        Severity.ERROR,
        f"gradients pile up, because no zero_grad clears them: {slip.count:,} of "
        f"{counted(event.updates, 'watched update')} applied gradients that were applied before",
        told,
        slip.update.span,
        fix,
        evidence={"stale": slip.count, "updates": event.updates, "zero_grad": event.zeroings},
        labels=labelled((slip.update.span, "applies the sum of all passes so far"), (cause, text)),
        explains=("divergence",),
    )


def _is_seldom_cleared(event: Cycled) -> bool:
    is_first_epoch = event.zeroings == 1 and loops_around(event.zeroing.spans) > 0
    return is_first_epoch or 1 < event.zeroings < event.updates


def _leaked(event: Cycled) -> Finding:
    slip = event.leaked
    cause = slip.backward.span
    return Finding(
        "stale-gradients",
        Severity.WARNING,
        f"{slip.count:,} of {counted(event.updates, 'watched update')} also applied gradients that "
        "another optimizer's loss had left, since no zero_grad came in between",
        cause,
        slip.update.span,
        "call this optimizer's zero_grad() just before its own backward pass",
        evidence={"stale": slip.count, "updates": event.updates, "zero_grad": event.zeroings},
        labels=labelled(
            (slip.culprit.span, "leaves gradients in these weights too"),
            (cause, "adds to them"),
        ),
    )
