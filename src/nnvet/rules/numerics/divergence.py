"""The loss exploded over several steps, with no single op at fault."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from nnvet.model.events import End, NonFinite, Review, Step
from nnvet.model.findings import Finding, Severity
from nnvet.model.record import Record
from nnvet.rules.numerics.context import with_context
from nnvet.rules.numerics.step_size import blame_for_steps
from nnvet.rules.registry import on

# Against the first step, or against 1 if that was smaller: some losses start at 0.
LOSS_GROWTH = 1e3
GRADIENT_GROWTH = 30
SPIKE = 100  # times the largest of the ten gradients before; noise alone gives about ten
SHOWN = 6  # steps from the onset, which are enough to tell steady growth from a jump
STRETCH = 24  # steps for which the loss must stay high, in a run that goes on


@on(NonFinite)
def check_non_finite(event: NonFinite, record: Record) -> Finding | None:
    runs = _runs(record)
    steps = max(runs, key=lambda run: run[-1].number, default=None)
    if steps is None or steps[-1].number < event.step - len(runs) or not _exploded(steps, last=1):
        return None
    ending = f", and overflowed at step {event.step:,}"
    return with_context(_finding(steps, ending, Severity.ERROR, record), event)


@on(Review, End)
def check_run(event: Review | End, record: Record) -> list[Finding]:
    finite = all(math.isfinite(step.loss or 0) for step in record.recent_steps)
    runs = _runs(record) if finite else []
    exploded = (run for run in runs if _exploded(run, last=5) and not _is_range_test(run))
    lasting = (run for run in exploded if isinstance(event, End) or _is_not_recovering(run))
    return [_finding(run, "", Severity.WARNING, record) for run in lasting]


def _is_not_recovering(steps: Sequence[Step]) -> bool:
    """Healthy training comes back from a spike, and its loss starts to fall at once."""
    losses = [step.loss or 0 for step in steps[_onset(steps) + 1 :]][-2 * STRETCH :]
    if len(losses) < STRETCH:
        return False
    half = len(losses) // 2
    is_rising = statistics.median(losses[half:]) >= statistics.median(losses[:half])
    return is_rising and losses[-1] >= statistics.median(losses)


def _runs(record: Record) -> list[list[Step]]:
    """The steps with a finite loss, apart for each optimizer."""
    runs: dict[object, list[Step]] = defaultdict(list)
    for step in record.known_steps():
        if step.loss is not None and math.isfinite(step.loss):
            runs[step.optimizer, step.site].append(step)
    return list(runs.values())


def _exploded(steps: Sequence[Step], last: int) -> bool:
    first, latest = steps[0], steps[1:][-last:]
    if not latest:
        return False
    loss = statistics.median(step.loss or 0 for step in latest)
    norms = [step.gradient_norm for step in latest if step.gradient_norm is not None]
    calm = GRADIENT_GROWTH * max(first.gradient_norm or 0, 1)
    steep = not norms or not all(norm < calm for norm in norms)
    return steep and loss > LOSS_GROWTH * max(abs(first.loss or 0), 1)


def _is_range_test(steps: Sequence[Step]) -> bool:
    """A search for the learning rate raises it, by a constant factor, until the loss explodes."""
    rates = [step.learning_rate or 0 for step in steps[-SHOWN:]]
    factors = [later / earlier for earlier, later in pairwise(rates) if earlier > 0]
    return (
        len(factors) > 1
        and min(factors) > 1
        and math.isclose(min(factors), max(factors), rel_tol=1e-4)
    )


def _finding(steps: Sequence[Step], ending: str, severity: Severity, record: Record) -> Finding:
    onset = _onset(steps)
    before, after = steps[onset], steps[-1]
    leading = [step for step in steps[onset:][:SHOWN] if step.gradient_norm is not None]
    blame = blame_for_steps(after, steps[min(onset + 1, len(steps) - 1)].learning_rate, record)
    if _is_spike(steps, onset):
        fix = "clip the gradients' norm, and look at the batch of the step where it jumped"
        blame = replace(blame, fix=fix, proposals=())
    norms = ", ".join(f"{step.gradient_norm:.3g}" for step in leading)
    return Finding(
        "divergence",
        severity,
        f"training diverged: the loss grew from {before.loss:.3g} at step {before.number:,} "
        f"to {after.loss:.3g} at step {after.number:,}{ending}{blame.words}",
        cause=blame.cause,
        symptom=after.site.span,
        fix=blame.fix,
        evidence={
            "onset": before.number,
            "gradient_norms": [step.gradient_norm for step in leading],
            "losses": [step.loss for step in steps[onset:][:SHOWN]],
        },
        labels=blame.labels,
        notes=(f"gradient norms from step {before.number:,}: {norms}",) if leading else (),
        suspects=blame.suspects,
        proposals=blame.proposals,
    )


def _onset(steps: Sequence[Step]) -> int:
    """The position of the last step before the loss rose tenfold for good."""
    ceiling = 10 * max(abs(steps[0].loss or 0), 1e-12)
    return max(position for position, step in enumerate(steps) if (step.loss or 0) <= ceiling)


def _is_spike(steps: Sequence[Step], onset: int) -> bool:
    """Whether calm training was thrown off by one huge gradient."""
    norms = [step.gradient_norm or 0 for step in steps[: onset + 2]]
    return onset >= 10 and norms[-1] > SPIKE * max(norms[-11:-1]) > 0
