"""An update made a weight NaN or infinite, from a loss and gradients that were finite."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nnvet.analysis.origin import is_bad, origin_of
from nnvet.model.events import NonFinite
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import Op, Value
from nnvet.model.location import NOWHERE, Span
from nnvet.model.record import Record
from nnvet.rules.numerics.context import label_at, state_of, with_context
from nnvet.rules.numerics.reasons import Reason, reason_for, rounds_to_zero, zeros_in
from nnvet.rules.registry import on


@dataclass(frozen=True)
class Blame:
    key: str
    words: str
    fix: str
    cause: Span | None
    labels: Sequence[Label] = ()

    @staticmethod
    def of(reason: Reason) -> "Blame":
        return Blame(reason.key, reason.words, reason.fix, reason.cause, reason.labels())


@on(NonFinite, priority=10)
def check(event: NonFinite, record: Record) -> Finding | None:
    update = event.value.op
    if update is None or update.name != "update":
        return None
    weight, args = update.inputs[0], update.args
    optimizer = args.get("optimizer", "the optimizer")
    if not args.get("gradient_is_finite", True):
        blame = _edited_gradient(args.get("gradient"))
    elif args.get("writes"):
        blame = _by_hand(args["writes"], event.value)
    else:
        blame = _by_optimizer(update, optimizer, event.learning_rate)
    labels = label_at(update, "the update")
    if weight.op is not None and weight.op.name == "convert":
        labels += label_at(weight.op, f"the weights become {weight.dtype}")
    name, state = weight.full_name, state_of(event.value)
    finding = Finding(
        "non-finite-update",
        Severity.ERROR,
        f"{optimizer} made {name} {state} at step {event.step:,}: {blame.words}",
        cause=blame.cause,
        fix=blame.fix,
        evidence={"parameter": name, "reason": blame.key},
        labels=(*labels, *blame.labels),
    )
    return with_context(finding, event)


def _by_optimizer(update: Op, optimizer: str, rate: float | None) -> Blame:
    epsilon, dtype = update.args.get("eps"), update.inputs[0].dtype
    if rounds_to_zero(epsilon, dtype) or epsilon == 0:
        key = "epsilon-rounds-to-zero"
        words = f"eps={epsilon:g} is 0 in {dtype}, so a small gradient is divided by 0"
        fix = "keep the weights in float32 and use autocast, or give an eps of 1e-4 or more"
    elif rate is not None and not math.isfinite(rate):
        key, words = "bad-learning-rate", f"the learning rate is {rate}"
        fix = "check the schedule that sets the learning rate"
    else:
        key, words = "overflow", f"the update is not finite in {dtype}"
        is_half = dtype == "float16"
        fix = "keep the weights in float32" if is_half else "check the optimizer's settings"
    cause = update.args.get("built", NOWHERE).span
    labels = [Label(cause, f"{optimizer} is set up here")] if cause else []
    return Blame(key, words, fix, cause, labels)


def _edited_gradient(gradient: Value | None) -> Blame:
    words = "its gradient became non-finite between the backward pass and the update"
    fix = "check the code that rescales or edits the gradients, such as a division by their norm"
    cause = gradient.site.span if gradient and gradient.op else None
    return _traced(gradient) or Blame("gradient-changed", words, fix, cause)


def _by_hand(writes: Sequence[Op], weight: Value) -> Blame:
    """Only the ops of a step that was traced in detail have kept their operands."""
    for write in writes:
        for operand in write.inputs[1:]:
            if blame := _traced(operand):
                return blame
            if write.name in ("div", "addcdiv") and zeros_in(operand):
                return Blame.of(reason_for(write, weight))
    span = writes[0].site.span
    is_one_line = all(write.site.span == span for write in writes)
    words = "the gradients were finite, and what was written is not"
    fix = "guard each division and root in the update with a small epsilon"
    return Blame("written-by-hand", words, fix, span if is_one_line else None)


def _traced(value: Value | None) -> Blame | None:
    origin = origin_of(value) if value and is_bad(value) else None
    return Blame.of(reason_for(origin.op, origin.value)) if origin and origin.op else None
