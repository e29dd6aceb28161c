"""A Keras model's last activation does not fit its loss."""

import math

from nnvet.analysis.shapes.places import built_at
from nnvet.analysis.training.comparisons import DISTANCES, MOVING
from nnvet.model.findings import Finding, Proposal, Severity, labelled
from nnvet.model.graph import Op, Value
from nnvet.model.keras_events import LossCalled, OwnLossCalled
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source import edits

MARGIN = 0.25  # noisy or smoothed targets stray a little past the range
SHARE_OUTSIDE = 0.25  # fewer may be outliers that the script accepts
_RANGE_KEEPING = (*MOVING, Kind.DROPOUT)
_SQUASHING = ("softmax", "sigmoid")
_HALVED = ("relu", "sigmoid")
_RANGES = {"sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "relu": (0, math.inf)}
_UNBOUNDED_KINDS = (Kind.LINEAR, Kind.CONV, Kind.NORM)
_UNBOUNDED = ("relu", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh", "log_softmax")


@on(OwnLossCalled)
@on(LossCalled)
def check(event: LossCalled, record: Record) -> Finding | None:
    loss = event.op
    last = _last_step(loss.args["prediction"])
    if last is None:
        return None
    expects = loss.args.get("expects")
    if last.name == "softmax" and _width(last.outputs[0], last.args.get("axis")) == 1:
        message = "softmax over one unit always gives 1, whatever the input"
        fix = 'use activation="sigmoid" for one unit, or give each class a unit'
        return _finding(message, built_at(last), fix, last, loss, _ending(last, "sigmoid"))
    if _width(loss.args["prediction"], loss.args.get("class_axis")) == 1:
        message = f"{loss.args['function']} is given one class, so it has nothing to tell apart"
        fix = "use binary_crossentropy with one unit, or give each class a unit"
        return _finding(message, _loss_line(loss), fix, last, loss)
    if last.name == "softmax" and loss.name == "binary_cross_entropy" and _has_several(loss):
        message = "softmax shares out a total of 1, but a sample can have several labels"
        fix = 'use activation="sigmoid"'
        return _finding(message, built_at(last), fix, last, loss, _ending(last, "sigmoid"))
    if expects == "logits" and last.name in _SQUASHING:
        return _squashed_twice(last, loss, event.recovers_logits)
    if expects == "probabilities" and _is_unbounded(last):
        return _never_squashed(last, loss)
    if expects and last.name in _SQUASHING:
        return _narrowed(last, loss)
    return _out_of_reach(last, loss) if loss.name in DISTANCES else None


def _has_several(loss: Op) -> bool:
    labels = loss.args.get("labels")
    return bool(labels and labels.array.ndim > 1 and labels.array.sum(-1).max() >= 2)


def _last_step(value: Value) -> Op | None:
    """The op that set the range of `value`."""
    while value.op and value.op.kind in _RANGE_KEEPING and value.op.inputs:
        value = value.op.inputs[0]
    return value.op if value.op and value.op.outputs else None


def _width(value: Value, axis: object) -> int | None:
    return value.shape[axis] if isinstance(axis, int) and len(value.shape) > 1 else None


def _is_unbounded(op: Op) -> bool:
    if op.args.get("ceiling") is not None:
        return False
    return op.kind in _UNBOUNDED_KINDS or op.name in _UNBOUNDED


def _squashed_twice(last: Op, loss: Op, is_recovered: bool) -> Finding:
    message = f"the loss has from_logits=True, but the model already ends in {last.name}"
    fix = f"set from_logits=False, or take the {last.name} off the last layer"
    finding = _finding(message, _loss_line(loss), fix, last, loss, _from_logits(loss, False))
    if is_recovered:
        finding.severity = Severity.WARNING
        finding.notes = (
            f"Keras on TensorFlow can undo a last {last.name}; other back ends cannot",
        )
    return finding


def _narrowed(last: Op, loss: Op) -> Finding | None:
    """The last activation is not given logits, and so cannot use its range."""
    before = _last_step(last.inputs[0]) if last.inputs else None
    if before is None or not (before.name in _SQUASHING or (before.name, last.name) == _HALVED):
        return None
    effect = "never falls below 0.5" if last.name == "sigmoid" else "can never be confident"
    message = f"{last.name} is applied to the output of {before.name}, so the model {effect}"
    fix = f"drop the {before.name}"
    finding = _finding(message, built_at(before), fix, last, loss, _ending(before, "linear"))
    finding.labels += labelled((finding.cause, f"applies {before.name}"))
    return finding


def _out_of_reach(last: Op, loss: Op) -> Finding | None:
    """A regression ends in an activation that cannot give its targets."""
    labels = loss.args.get("labels")
    if labels is None or last.name not in _RANGES:
        return None
    targets, stats, (low, high) = labels.array, labels.stats, _RANGES[last.name]
    is_outside = (targets < low - MARGIN) | (targets > high + MARGIN)
    # Where the targets are pixels, it is they that have to be scaled.
    are_pixels = stats.low >= 0 and stats.high <= 255 and targets[0].size > 4
    if is_outside.mean() < SHARE_OUTSIDE or are_pixels:
        return None
    message = (
        f"the targets run from {stats.low:.3g} to {stats.high:.3g}, "
        f"but {last.name} can only give {low:g} to {high:g}"
    )
    fix = "leave the last layer without an activation, or scale the targets into its range"
    return _finding(message, built_at(last), fix, last, loss, _ending(last, "linear"))


def _never_squashed(last: Op, loss: Op) -> Finding:
    needed = "softmax" if loss.name == "cross_entropy" else "sigmoid"
    is_raw = last.kind in _UNBOUNDED_KINDS or last.name == "log_softmax"
    ending = f"ends in {last.name}" if last.kind not in _UNBOUNDED_KINDS else "gives logits"
    message = (
        f"{loss.args['function']} takes probabilities (from_logits=False), but the model "
        f"{ending}: what falls outside 0 to 1 is clipped, and gets no gradient"
    )
    fix = f'end the model with activation="{needed}"'
    if not is_raw:
        return _finding(message, built_at(last), fix, last, loss, _ending(last, needed))
    edit = edits.set_keyword(built_at(last), "activation", f'"{needed}"')
    proposals = _from_logits(loss, True) or edits.propose(f"it has to end in {needed}", edit)
    fix = f"pass from_logits=True, or {fix}"
    return _finding(message, _loss_line(loss), fix, last, loss, proposals)


def _ending(op: Op, activation: str) -> tuple[Proposal, ...]:
    edit = edits.reworded(built_at(op), rf"(?<=['\"]){op.name}(?=['\"])", activation)
    return edits.propose(f"the activation has to be {activation}", edit)


def _from_logits(loss: Op, are_logits: bool) -> tuple[Proposal, ...]:
    """Nothing for a loss that is given by its name."""
    span = _loss_line(loss)
    is_call = span and "crossentropy(" in edits.source_of(span).lower().partition(")")[0]
    edit = edits.set_keyword(span, "from_logits", str(are_logits)) if is_call else None
    return edits.propose(f"it needs from_logits={are_logits}", edit)


def _loss_line(loss: Op) -> Span | None:
    span: Span | None = loss.args["built"].span
    return span or loss.site.span


def _finding(
    message: str,
    cause: Span | None,
    fix: str,
    last: Op,
    loss: Op,
    proposals: tuple[Proposal, ...] = (),
) -> Finding:
    expects = loss.args.get("expects")
    labels = {
        _loss_line(loss): f"expects {expects}" if expects else "the loss",
        built_at(last): f"ends in {last.name}",
    }
    return Finding(
        "activation-mismatch",
        Severity.ERROR,
        message,
        cause,
        loss.site.span,
        fix,
        evidence={"activation": last.name, "loss": loss.args["function"]},
        labels=labelled(*labels.items()),
        explains=("no-gradient", "scale-mismatch"),
        proposals=proposals,
    )
