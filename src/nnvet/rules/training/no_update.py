"""An optimizer's weights get gradients, but it never takes a step; or the reverse."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from nnvet.analysis.training import remedies
from nnvet.analysis.training.stages import SETTLING_STEPS, has_sequel, may_branch
from nnvet.analysis.training.statements import call_of, idle_call
from nnvet.model.events import Backward, End, Measured, Review
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Value
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.training.history import History
from nnvet.rules.training.ledger import Account, Ledger
from nnvet.rules.training.trainers import beyond_trainer

FEWEST_PASSES = 5  # a check of gradients, or a warm-up, makes fewer
FEWEST_PASSES_IF_READ = 20  # the gradients themselves may be what the script is after
FEWEST_PASSES_IF_CUT_SHORT = 1100  # more than anyone accumulates
STILL = 0.8  # of its first values, above which a loss has only wandered from batch to batch


@dataclass
class _Memory:
    fed: dict[Site, set[Value]] = field(default_factory=dict)  # by each line's backward passes
    has_loss: bool = False  # a schedule can be plotted by stepping an optimizer without one


@on(Measured)
def note_loss(event: Measured, record: Record) -> None:
    record.state(_Memory).has_loss |= event.value.tracks_gradient


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    fed = record.state(_Memory).fed.setdefault(event.site, set())
    fed.update(weight for weight, norm in event.gradients.items() if norm)


@on(Review, End)
@beyond_trainer
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    accounts, is_over = record.state(Ledger).accounts, isinstance(event, End)
    for account in (account for account in accounts if account.built.frames):
        if account.updates:
            if account.holds_weights and (finding := _without_backward(account, is_over, record)):
                yield finding
        elif not account.holds_weights:
            if account.built.direct and (site := _dropped_at(accounts, is_over, record)):
                yield _finding(account, site, record.step)
        elif not account.moved and (
            _is_settled(account, record)
            or (isinstance(event, End) and _was_idle(account, event, record))
        ):
            yield _finding(account, account.backward, account.passes)


def _without_backward(account: Account, is_over: bool, record: Record) -> Finding | None:
    is_empty = account.updates >= FEWEST_PASSES and not (account.passes or account.had_gradients)
    if not (is_empty and record.state(_Memory).has_loss):
        return None
    if any(step.loss is not None for step in record.known_steps()):
        return None
    update = account.update.span
    # A backward pass that is written there may be waiting, as for a replay buffer to fill.
    is_awaited = record.step < SETTLING_STEPS or (update and call_of("backward", update))
    return _no_backward(account, update) if is_over or not is_awaited else None


def _dropped_at(accounts: list[Account], is_over: bool, record: Record) -> Site | None:
    """Beside an idle optimizer that holds no weights, a pass whose weights nothing changes.

    Loaded ones may be the subject of a study, such as of their Fisher information.
    """
    history, steps = record.state(History), record.known_steps()
    if record.step < (FEWEST_PASSES_IF_READ if is_over else SETTLING_STEPS):
        return None
    changed = history.trained | history.updated
    # Where no weight is known to change, an update may have gone unseen.
    losses = [abs(step.loss) for step in steps if step.loss is not None]
    part = len(losses) // 4
    has_fallen = part and fmean(losses[-part:]) < STILL * fmean(losses[:part])
    if not changed and (has_fallen or any(account.updates for account in accounts)):
        return None
    for site, weights in record.state(_Memory).fed.items():
        is_dropped = weights.isdisjoint(changed) and not all(map(history.is_given, weights))
        if is_dropped and (is_over or not history.may_change(site)):
            return site
    return None


def _is_settled(account: Account, record: Record) -> bool:
    """Whether so many gradients have gone to waste that no later step explains them."""
    if account.read or account.passes < SETTLING_STEPS:
        return False
    if record.step:
        return bool(account.stray_update.frames) and not may_branch(account.stray_update.spans)
    if account.passes >= FEWEST_PASSES_IF_CUT_SHORT:
        return True
    # Gradients may be piling up for a step to come, or passes be timed before training begins.
    stack = account.backward.spans
    is_step_written = any(call_of("step", span) for span in stack)
    return not (is_step_written or has_sequel(stack, ())) and account.zeroings >= SETTLING_STEPS


def _was_idle(account: Account, end: End, record: Record) -> bool:
    fewest = FEWEST_PASSES_IF_READ if account.read else FEWEST_PASSES
    if account.passes < (fewest if end.completed else FEWEST_PASSES_IF_CUT_SHORT):
        return False
    # Beside optimizers that do step, this one may be waiting for a later phase.
    return bool(account.stray_update.frames) or account.zeroings >= FEWEST_PASSES or not record.step


def _no_backward(account: Account, update: Span | None) -> Finding:
    cause, text = (update and idle_call("backward", update)) or (update, "has nothing to apply")
    return Finding(
        "no-update",
        Severity.ERROR,
        f"backward is never called, so none of {account.updates:,} steps had a gradient to apply",
        cause,
        update,
        "call backward() on the loss before each step()",
        evidence={"passes": 0, "updates": account.updates},
        labels=labelled((cause, text)),
        proposals=remedies.call_made(cause),
    )


def _finding(account: Account, site: Site, passes: int) -> Finding:
    backward, method = site.span, "step" if account.holds_weights else "apply_gradients"
    fix = "call this optimizer's step() after the backward pass"
    if not account.holds_weights:
        fix = "hand the gradients to this optimizer, and apply its update to the weights"
    cause, text = backward, "makes gradients that nothing applies"
    if account.stray_update.span:
        cause, text = account.stray_update.span, "steps another optimizer, for the second time"
    elif backward:
        cause, text = idle_call(method, backward) or (cause, text)
    return Finding(
        "no-update",
        Severity.ERROR,
        f"the optimizer never takes a step: after {passes:,} backward passes, "
        "its weights are as they began",
        cause,
        backward,
        fix,
        evidence={"passes": passes, "updates": 0},
        labels=labelled((account.built.span, "is never stepped"), (cause, text)),
        explains=("wiped-gradients", "stale-gradients"),
        proposals=remedies.call_made(cause)
        or remedies.stepped(account.built, site) * account.holds_weights,
    )
