"""Gradients are cleared before an update has applied them."""

from collections.abc import Iterator

from nnvet.analysis.training import remedies
from nnvet.analysis.wording import counted
from nnvet.model.events import End, Review
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.training.ledger import Account, Fault, Ledger
from nnvet.rules.training.trainers import beyond_trainer

FEWEST_UPDATES = 2  # a single one may be a trial before training
FEWEST_UPDATES_SO_FAR = 24  # in a run that goes on, since bad passes are commonest at its start
# A script may throw away a bad pass now and then, or the last few of an epoch.
SHARE = 0.75


@on(Review, End)
@beyond_trainer
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    fewest = FEWEST_UPDATES if isinstance(event, End) else FEWEST_UPDATES_SO_FAR
    return filter(None, (_check(account, fewest) for account in record.state(Ledger).accounts))


def _check(account: Account, fewest: int) -> Finding | None:
    updates = counted(account.updates, "watched update")
    if _is_usual(account.emptied, fewest):
        message = (
            f"zero_grad comes between backward and step, so {account.emptied.count:,} of {updates} "
            "had no gradient to apply"
        )
        return _finding(
            message, "clear before the backward pass, or after the step", account.emptied
        )
    if _is_usual(account.thinned, fewest):
        message = (
            f"zero_grad wipes gradients that were never applied: {account.wiped_passes:,} of "
            f"{account.passes:,} backward passes had no part in any of the {updates}"
        )
        fix = "to accumulate, clear only after each step; otherwise, step after every backward pass"
        return _finding(message, fix, account.thinned)
    return None


def _is_usual(fault: Fault, fewest: int) -> bool:
    return fault.count >= max(fewest, SHARE * fault.chances)


def _finding(message: str, fix: str, fault: Fault) -> Finding:
    return Finding(
        "wiped-gradients",
        Severity.ERROR,
        message,
        fault.culprit.span,
        fault.update.span,
        fix,
        evidence={"updates": fault.count},
        labels=labelled(
            (fault.backward.span, "makes the gradients"), (fault.culprit.span, "throws them away")
        ),
        proposals=remedies.moved_after(fault.culprit, fault.update),
    )
