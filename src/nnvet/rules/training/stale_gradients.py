"""Gradients are not cleared, so an update applies those of earlier passes too."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nnvet.analysis.training import remedies
from nnvet.analysis.training.stages import SETTLING_STEPS
from nnvet.analysis.training.statements import call_of, idle_call, loops_around
from nnvet.analysis.wording import counted
from nnvet.model.events import End, Review
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.training.ledger import Account, Ledger
from nnvet.rules.training.trainers import beyond_trainer

FEWEST_UPDATES = 3  # one or two may share their gradients on purpose


@dataclass
class _Memory:
    # One fault keeps the line at which it was first told, so that it is not told twice.
    causes: dict[Account, Span | None] = field(default_factory=dict)


@on(Review, End)
@beyond_trainer
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    for account in record.state(Ledger).accounts:
        if account.updates > 1 and account.passes > 1:
            record.passed("training-loop")
        if account.repeated.count >= FEWEST_UPDATES:
            if isinstance(event, End) or _is_line_known(account):
                yield _repeated(account, record)
        elif account.leaked.count >= FEWEST_UPDATES:
            yield _leaked(account)


def _is_line_known(account: Account) -> bool:
    """A zero_grad that comes once an epoch is the line to move, but may not have run yet."""
    backward = account.repeated.backward.span
    is_written = backward is not None and call_of("zero_grad", backward) is not None
    return account.zeroings > 1 or account.updates >= SETTLING_STEPS or not is_written


def _repeated(account: Account, record: Record) -> Finding:
    fault = account.repeated
    cause, text = fault.backward.span, "adds to the old gradients"
    fix = "call the optimizer's zero_grad() once for every step(), before the backward pass"
    if not account.built.frames:
        fix = "clear each weight's gradient after every update: set its grad to None"
    elif not account.holds_weights:
        fix = "call the model's zero_grad() once for every update, before the backward pass"
    if fault.culprit.span:
        cause, text = fault.culprit.span, "clears another optimizer's gradients"
    elif not account.zeroings and cause:
        cause, text = idle_call("zero_grad", cause) or (cause, text)
    if account.uncovered:
        fix = "clear with the optimizer's zero_grad(): the module's misses some of its weights"
    elif account.is_one_loop and _is_seldom_cleared(account):
        cause, text = account.zeroing.span, f"ran only {counted(account.zeroings, 'time')}"
    told = record.state(_Memory).causes.setdefault(account, cause)
    return Finding(
        "stale-gradients",
        Severity.ERROR,
        f"gradients pile up, because no zero_grad clears them: {fault.count:,} of "
        f"{counted(account.updates, 'watched update')} applied gradients that were applied before",
        told,
        fault.update.span,
        fix,
        evidence={"stale": fault.count, "updates": account.updates, "zero_grad": account.zeroings},
        labels=labelled((fault.update.span, "applies the sum of all passes so far"), (cause, text)),
        explains=("divergence",),
        proposals=remedies.cleared(fault.update, after=fault.update),
    )


def _is_seldom_cleared(account: Account) -> bool:
    is_first_epoch = account.zeroings == 1 and loops_around(account.zeroing.spans) > 0
    return is_first_epoch or 1 < account.zeroings < account.updates


def _leaked(account: Account) -> Finding:
    fault = account.leaked
    cause = fault.backward.span
    return Finding(
        "stale-gradients",
        Severity.WARNING,
        f"{fault.count:,} of {counted(account.updates, 'watched update')} also applied gradients "
        "that another optimizer's loss had left, since no zero_grad came in between",
        cause,
        fault.update.span,
        "call this optimizer's zero_grad() just before its own backward pass",
        evidence={"stale": fault.count, "updates": account.updates, "zero_grad": account.zeroings},
        labels=labelled(
            (fault.culprit.span, "leaves gradients in these weights too"),
            (cause, "adds to them"),
        ),
        proposals=remedies.cleared(fault.update, before=fault.backward),
    )
