"""An update made a weight NaN or infinite, from a loss and gradients that were finite."""

import math
from collections.abc import Sequence
from dataclasses import replace

from nnvet.analysis.origin import is_bad, origin_of
from nnvet.model.events import NonFinite
from nnvet.model.findings import Finding, Suspect, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.model.record import Record
from nnvet.model.updates import Updates
from nnvet.rules.numerics.blame import (
    EPSILON_KEYWORDS,
    Blame,
    blame_for,
    is_whole_loop,
    keyword_behind,
)
from nnvet.rules.numerics.context import state_of, with_context
from nnvet.rules.numerics.operands import zeros_in
from nnvet.rules.numerics.reasons import epsilon_for, reason_for, rounds_to_zero
from nnvet.rules.numerics.remedies import set_to
from nnvet.rules.registry import Grounds, on
from nnvet.source import edits


@on(NonFinite, grounds=Grounds.HISTORY)
def check(event: NonFinite, record: Record) -> Finding | None:
    if not (event.value.op and event.value.op.name == "update"):
        event = _as_update(event, record) or event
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
        blame = _by_optimizer(update, optimizer, event)
    labels = labelled((update.site.span, "the update"))
    if weight.op is not None and weight.op.name == "convert":
        labels += labelled((weight.op.site.span, f"the weights become {weight.dtype}"))
    name = weight.full_name
    headline = f"{optimizer} made {name} {state_of(event.value)} at step {event.step:,}"
    finding = replace(blame, labels=(*labels, *blame.labels)).finding(
        "non-finite-update", headline, parameter=name
    )
    return with_context(finding, event)


def _as_update(event: NonFinite, record: Record) -> NonFinite | None:
    """Where the adapter saw the ops of an update, or only the weight that it left behind."""
    if event.unverified or event.subject or not is_bad(event.value):
        return None
    origin, known = origin_of(event.value), record.state(Updates)
    bad, step, site = origin.value, event.step, event.site
    args: dict[str, object] = {"optimizer": known.optimizer, "eps": known.epsilon}
    if event.phase == "optimizer" and origin.op:
        weight = Value(bad.shape, event.value.dtype)
        if is_whole_loop(origin.op.site, site):
            args["optimizer"] = known.optimizer or "the optimizer"
        else:
            site = origin.op.site
            write = Op("assign", Kind.ASSIGN, (weight, bad), site)
            args = {"optimizer": "the script" if site.direct else "the update", "writes": [write]}
    # Nobody saw the optimizer write, so its settings must account for the NaN.
    elif bad.role is Role.PARAMETER and step and _is_unguarded(known.epsilon, bad.dtype):
        weight, step = bad, step - 1
    else:
        return None
    update = Op("update", Kind.OTHER, (weight,), site, args={**args, "built": known.built})
    value = Value(bad.shape, weight.dtype, op=update, contents=bad.contents)
    return replace(event, value=value, phase="optimizer", step=step)


def _is_unguarded(epsilon: float | None, dtype: str) -> bool:
    return epsilon == 0 or rounds_to_zero(epsilon, dtype)


def _by_optimizer(update: Op, optimizer: str, event: NonFinite) -> Blame:
    epsilon, dtype, rate = update.args.get("eps"), update.inputs[0].dtype, event.learning_rate
    built: Site = update.args.get("built", NOWHERE)
    cause = None if is_whole_loop(built, event.site) else built.span
    labels = labelled((cause, f"{optimizer} is set up here"))
    if _is_unguarded(epsilon, dtype):
        return _unguarded(Blame("epsilon-rounds-to-zero", "", "", cause, labels), update, built)
    if rate is not None and not math.isfinite(rate):
        fix = "check the schedule that sets the learning rate"
        return Blame("bad-learning-rate", f"the learning rate is {rate}", fix, cause, labels)
    fix = "keep the weights in float32" if dtype == "float16" else "check the optimizer's settings"
    return Blame("overflow", f"the update is not finite in {dtype}", fix, cause, labels)


def _unguarded(blame: Blame, update: Op, built: Site) -> Blame:
    epsilon, dtype = update.args["eps"], update.inputs[0].dtype
    words, better = "eps=0", epsilon_for(dtype)
    fix = f"give an eps of {better:g} or more"
    if epsilon:
        words = f"eps={epsilon:g} is 0 in {dtype}"
        fix = f"keep the weights in float32 and use autocast, or {fix}"
    source = keyword_behind(built, EPSILON_KEYWORDS)
    given = edits.set_keyword(blame.cause, "eps", f"{better:g}") if built.direct else None
    proposals = set_to(source, better, fix) if source else edits.propose(fix, given)
    words += ", so a small gradient is divided by 0"
    return replace(blame, words=words, fix=fix, proposals=proposals).decided_by(source)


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
                return blame_for(reason_for(write, weight), NOWHERE)
    words = "the gradients were finite, and what was written is not"
    fix = "guard each division and root in the update with a small epsilon"
    lines = [*filter(None, dict.fromkeys(write.site.span for write in writes))]
    if len(lines) == 1:
        return Blame("written-by-hand", words, fix, lines[0])
    suspects = tuple(Suspect(span, "writes to this weight") for span in lines)
    return Blame("written-by-hand", words, fix, None, suspects=suspects)


def _traced(value: Value | None) -> Blame | None:
    origin = origin_of(value) if value and is_bad(value) else None
    return blame_for(reason_for(origin.op, origin.value), NOWHERE) if origin and origin.op else None
