"""An optimizer's weights get gradients, but it never takes a step; or the reverse."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nnvet.analysis.training.labels import labelled
from nnvet.analysis.training.stages import SETTLING_STEPS, has_sequel, may_branch
from nnvet.analysis.training.statements import call_of, idle_call
from nnvet.model.events import End, Measured, Review
from nnvet.model.findings import Finding, Severity
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.model.training_events import Cycled
from nnvet.rules.registry import on

FEWEST_PASSES = 5
FEWEST_PASSES_IF_READ = 20  # the gradients themselves may be what the script is after
FEWEST_PASSES_IF_CUT_SHORT = 1100  # more than anyone accumulates


@dataclass
class _Memory:
    cycles: dict[Cycled, None] = field(default_factory=dict)
    has_loss: bool = False  # a schedule can be plotted by stepping an optimizer without one


@on(Measured)
def note_loss(event: Measured, record: Record) -> None:
    record.state(_Memory).has_loss |= event.value.tracks_gradient


@on(Cycled)
def check_cycle(event: Cycled, record: Record) -> Finding | None:
    memory = record.state(_Memory)
    memory.cycles[event] = None
    if not event.is_final and record.step < SETTLING_STEPS:
        return None
    is_empty = event.updates >= FEWEST_PASSES and not (event.passes or event.had_gradients)
    if not (is_empty and memory.has_loss and all(s.loss is None for s in record.known_steps())):
        return None
    update = record.recent_steps[-1].site.span
    # A backward pass that is written there may be waiting, as for a replay buffer to fill.
    is_awaited = not event.is_final and update and call_of("backward", update)
    return None if is_awaited else _no_backward(event, update)


@on(Review, End)
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    for cycle in record.state(_Memory).cycles:
        if cycle.updates or cycle.moved:
            continue
        if _is_settled(cycle, record) or (
            isinstance(event, End) and _was_idle(cycle, event, record)
        ):
            yield _finding(cycle)


def _is_settled(cycle: Cycled, record: Record) -> bool:
    """Whether so many gradients have gone to waste that no later step explains them."""
    if cycle.read or cycle.passes < SETTLING_STEPS:
        return False
    if record.step:
        return bool(cycle.stray_update.frames) and not may_branch(cycle.stray_update.spans)
    if cycle.passes >= FEWEST_PASSES_IF_CUT_SHORT:
        return True
    # Gradients may be piling up for a step to come, or passes be timed before training begins.
    stack = cycle.backward.spans
    is_step_written = any(call_of("step", span) for span in stack)
    return not (is_step_written or has_sequel(stack, ())) and cycle.zeroings >= SETTLING_STEPS


def _was_idle(cycle: Cycled, end: End, record: Record) -> bool:
    fewest = FEWEST_PASSES_IF_READ if cycle.read else FEWEST_PASSES
    if cycle.passes < (fewest if end.completed else FEWEST_PASSES_IF_CUT_SHORT):
        return False
    # Beside optimizers that do step, this one may be waiting for a later phase.
    return bool(cycle.stray_update.frames) or cycle.zeroings >= FEWEST_PASSES or not record.step


def _no_backward(cycle: Cycled, update: Span | None) -> Finding:
    cause, text = (update and idle_call("backward", update)) or (update, "has nothing to apply")
    return Finding(
        "no-update",
        Severity.ERROR,
        f"backward is never called, so none of {cycle.updates:,} steps had a gradient to apply",
        cause,
        update,
        "call backward() on the loss before each step()",
        evidence={"passes": 0, "updates": cycle.updates},
        labels=labelled((cause, text)),
    )


def _finding(cycle: Cycled) -> Finding:
    backward = cycle.backward.span
    cause, text = backward, "makes gradients that nothing applies"
    if cycle.stray_update.span:
        cause, text = cycle.stray_update.span, "steps another optimizer, for the second time"
    elif backward:
        cause, text = idle_call("step", backward) or (cause, text)
    return Finding(
        "no-update",
        Severity.ERROR,
        f"the optimizer never takes a step: after {cycle.passes:,} backward passes, "
        "its weights are as they began",
        cause,
        backward,
        "call this optimizer's step() after the backward pass",
        evidence={"passes": cycle.passes, "updates": 0},
        labels=labelled((cycle.optimizer.span, "is never stepped"), (cause, text)),
        explains=("wiped-gradients", "stale-gradients"),
    )
