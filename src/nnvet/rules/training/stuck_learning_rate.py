"""The learning rate is at or near 0 for most of the run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile
from typing import Any

from nnvet.analysis.training import remedies
from nnvet.analysis.training.stages import SETTLING_STEPS
from nnvet.analysis.training.statements import caller_of, key_assignment, loops_around
from nnvet.analysis.wording import counted
from nnvet.model.events import End, Review, Step
from nnvet.model.findings import Finding, Label, Severity, labelled
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.model.training_events import Scheduled
from nnvet.rules.registry import on
from nnvet.rules.training.trainers import beyond_trainer

FEWEST_STEPS = 10  # fewer show nothing of a schedule
NEAR_ZERO = 1e-3  # of the highest rate
# Of the run. A long exponential decay spends half of it below NEAR_ZERO on purpose.
SHARE_NEAR_ZERO = 0.65
SHARE_IF_VANISHING = 0.5  # if it goes on falling as far again
SHARE_AT_ZERO = 0.3  # a healthy schedule is at 0 only at its ends
LOW_FLOOR, SHARE_ON_FLOOR = 0.02, 0.85  # for a decay that ends, as one with milestones does
OVERRUN = 8  # times its length, that a cosine is stepped; a few swings may be meant
SHORT_OVERRUN = 3  # for one that is over in fewer than FEWEST_STEPS updates
LOW_RAMP = 0.25  # of the rate that a warm-up is heading for
LONG_RAMP = 11  # turns of a scheduler; a warm-up that is counted in epochs is shorter


@dataclass
class _Memory:
    schedules: dict[Site, Scheduled] = field(default_factory=dict)


@on(Scheduled)
def note_schedule(event: Scheduled, record: Record) -> None:
    record.state(_Memory).schedules[event.optimizer] = event


@on(Review, End)
@beyond_trainer
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    runs: dict[Site, list[Step]] = {}
    for step in record.curve:
        if step.learning_rate is not None:
            runs.setdefault(step.optimizer, []).append(step)
    for optimizer, steps in runs.items():
        if len(steps) < FEWEST_STEPS:
            continue
        record.passed("learning-rate")
        schedule = record.state(_Memory).schedules.get(optimizer)
        if isinstance(event, Review):
            finding = _so_far(steps, None if schedule and schedule.by_hand else schedule)
        else:
            finding = _in_all(steps, schedule, event.completed)
        if finding:
            yield finding


def _so_far(steps: list[Step], schedule: Scheduled | None) -> Finding | None:
    """A decay that has run out stays so. A rate that is low or was switched off may yet rise."""
    if len(steps) < SETTLING_STEPS:
        return None
    rates = _rates(steps)
    decay = rates[rates.index(max(rates)) :]
    is_decay = len(set(decay)) > 2 and decay == sorted(decay, reverse=True)
    if is_decay and (finding := _died(steps, schedule)):
        return finding
    return _overran(steps, schedule) if schedule else None


def _in_all(steps: list[Step], schedule: Scheduled | None, completed: bool) -> Finding | None:
    finding = _died(steps, None if schedule and schedule.by_hand else schedule)
    if schedule and schedule.by_hand:
        changes, updates = len(set(_rates(steps))) - 1, len(steps)
        schedule = replace(schedule, turns=changes, updates=updates) if changes else None
    if finding or not (schedule and completed):
        return finding
    checks = (_never_rose, _overran, _squared)
    return next(filter(None, (check(steps, schedule) for check in checks)), None)


def _set_at(step: Step) -> Span | None:
    """With no scheduler, the rate is set by hand or by the optimizer's own arguments."""
    by_hand = (key_assignment("lr", span) for span in step.site.spans)
    return next(filter(None, by_hand), step.optimizer.span)


def _rates(steps: list[Step]) -> list[float]:
    return [step.learning_rate or 0.0 for step in steps]


def _died(steps: list[Step], schedule: Scheduled | None) -> Finding | None:
    rates = _rates(steps)
    top = max(rates)
    if top <= 0:
        if schedule and schedule.peak > 0:
            return _never_rose(steps, schedule)
        message = f"the learning rate is 0 in all {len(rates):,} steps that were sampled"
        return _finding(message, _set_at(steps[0]), "set a rate above 0", steps, schedule)
    low = len(list(takewhile(lambda rate: rate <= top * NEAR_ZERO, reversed(rates))))
    zero = len(list(takewhile(lambda rate: rate <= top * 1e-9, reversed(rates))))
    share = SHARE_IF_VANISHING if rates[-1] <= top * NEAR_ZERO**2 else SHARE_NEAR_ZERO
    floor = len(list(takewhile(lambda rate: rate == rates[-1], reversed(rates))))
    is_on_floor = min(rates) == rates[-1] <= top * LOW_FLOOR
    if schedule and is_on_floor and floor >= SHARE_ON_FLOOR * len(rates):
        low = max(low, floor)
    if low < share * len(rates) and zero < SHARE_AT_ZERO * len(rates):
        return None
    if schedule and schedule.follows_metric and not _is_fed_noise(steps[-low:], schedule):
        return None  # the loss has stopped falling, so there is nothing left to learn
    message = (
        f"the learning rate fell from {top:.3g} to {rates[-low]:.3g} by step "
        f"{steps[-low].number:,}, and stayed near 0 for the last {low / len(rates):.0%} of the run"
    )
    if schedule is None:
        fix = "stretch the decay over the whole run; its length counts updates, not epochs"
        return _finding(message, _set_at(steps[0]), fix, steps, None)
    return _mistimed(message, steps, schedule)


def _overran(steps: list[Step], schedule: Scheduled) -> Finding | None:
    length, turns = schedule.length, schedule.turns
    # One that is stepped once an epoch may be left to swing on purpose.
    is_only_loop = schedule.stepped.direct and loops_around(schedule.stepped.spans) < 2
    if not length or is_only_loop or turns < 0.9 * schedule.updates:
        return None
    if turns < length * (SHORT_OVERRUN if length < FEWEST_STEPS else OVERRUN):
        return None
    message = (
        f"the learning rate was near 0 after {counted(length, 'update')}, and then swung up and "
        f"down: a cosine of that length was stepped {counted(turns, 'time')}"
    )
    return _mistimed(message, steps, schedule)


def _squared(steps: list[Step], schedule: Scheduled) -> Finding | None:
    top, peak = max(_rates(steps)), schedule.peak
    if schedule.by_hand or peak > LOW_FLOOR or not math.isclose(top, peak**2, rel_tol=0.02):
        return None
    message = f"the learning rate never got above {top:.3g}, the square of the optimizer's {peak:g}"
    fix = "have the schedule give a factor, from 0 to 1: the scheduler multiplies the rate by it"
    return _finding(message, schedule.built.span, fix, steps, schedule)


def _mistimed(message: str, steps: list[Step], schedule: Scheduled) -> Finding:
    fix = "step the scheduler in the unit that its length is given in: per epoch, or per update"
    cause = schedule.stepped.span if schedule.stepped.direct else schedule.built.span
    finding = _finding(message, cause or schedule.built.span, fix, steps, schedule)
    finding.proposals = remedies.moved_out_of_loop(schedule.stepped)
    return finding


def _is_fed_noise(steps: list[Step], schedule: Scheduled) -> bool:
    """With the weights at rest, a loss that still changes is that of a new batch each time."""
    losses = [abs(step.loss) for step in steps[-FEWEST_STEPS:] if step.loss is not None]
    is_noisy = bool(losses) and max(losses) > 1.1 * min(losses)
    return is_noisy and schedule.turns >= 0.9 * schedule.updates


def _never_rose(steps: list[Step], schedule: Scheduled) -> Finding | None:
    rates = _rates(steps)
    first, top, peak = rates[0], max(rates), schedule.peak
    if top > 0:
        if schedule.came_late:
            return None  # a later phase, such as weight averaging, and no warm-up
        is_ramp = all(before <= after for before, after in pairwise(rates))
        if not is_ramp or top > LOW_RAMP * peak or schedule.turns * 4 > schedule.updates:
            return None
        # A rate that stands still while the scheduler turns is a plain factor, and no warm-up.
        turns_needed = (len(set(rates)) - 1) * (peak - first) / (top - first) if top > first else 0
        if schedule.turns > (top == first) and turns_needed < LONG_RAMP:
            return None
    turned = f"{counted(schedule.turns, 'time')} in {counted(schedule.updates, 'update')}"
    message = (
        f"the learning rate never got above {top:.3g}, of the {peak:.3g} that it was heading for"
    )
    if schedule.by_hand:
        fix = "count the warm-up in the unit that its length is given in: updates, not epochs"
        set_at = _set_at(steps[0])
        cause = set_at and (caller_of(set_at, steps[0].site.spans) or set_at)
        return _finding(f"{message}: it rose {turned}", cause, fix, steps, None)
    message += f": the scheduler was stepped {turned}"
    fix = 'step the scheduler after every update (in Lightning, "interval": "step")'
    if schedule.turns >= schedule.updates:
        fix = "check the schedule's formula: it gives 0 at every step"
    is_misplaced = schedule.stepped.direct and 0 < schedule.turns < schedule.updates
    cause = schedule.stepped.span if is_misplaced else schedule.built.span
    finding = _finding(message, cause, fix, steps, schedule)
    if is_misplaced:
        finding.proposals = remedies.moved_after(schedule.stepped, steps[-1].site)
    elif not schedule.stepped.direct and schedule.turns < schedule.updates:
        finding.proposals = remedies.stepped_each_update(schedule.built)
    if 0 < first == schedule.given:  # the run has had the rate that its optimizer was given
        finding.severity = Severity.NOTE
    return finding


def _finding(
    message: str, cause: Span | None, fix: str, steps: list[Step], schedule: Scheduled | None
) -> Finding:
    rates = _rates(steps)
    evidence: dict[str, Any] = {"first": rates[0], "highest": max(rates), "last": rates[-1]}
    labels: tuple[Label, ...] = ()
    if schedule:
        evidence |= {"scheduler_steps": schedule.turns, "updates": schedule.updates}
        text = f"stepped {counted(schedule.turns, 'time')} in {counted(schedule.updates, 'update')}"
        labels = labelled((schedule.built.span, text))
    return Finding(
        "stuck-learning-rate",
        Severity.WARNING,
        message,
        cause,
        steps[-1].site.span,
        fix,
        evidence=evidence,
        labels=labels,
    )
