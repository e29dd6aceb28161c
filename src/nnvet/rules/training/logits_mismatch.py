"""A loss gets probabilities where it expects logits, or the reverse."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from nnvet.analysis.lineage import ancestors, ops_after
from nnvet.analysis.shapes.places import place_of
from nnvet.analysis.training import remedies
from nnvet.analysis.training.comparisons import MOVING, Pass
from nnvet.analysis.training.terms import terms_of
from nnvet.model.events import Backward, Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.keras_events import LossCalled
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on

MOST_PASSES = 12  # each reads values, and later ones repeat these
_SQUASHING = ("softmax", "sigmoid")
_RANGE_KEEPING = (*MOVING, Kind.DROPOUT, Kind.STACK, Kind.CONCAT, Kind.RESIZE, Kind.POOL)
_RAW = (Kind.LINEAR, Kind.CONV, Kind.MATMUL, Kind.NORM)


@dataclass
class _Memory:
    passes: int = 0


@on(LossCalled)
def leave_to_keras(event: LossCalled, record: Record) -> None:
    """Keras's losses say what they expect, and have a rule of their own."""
    record.state(_Memory).passes = MOST_PASSES


@on(Backward)
def check_loss(event: Backward, record: Record) -> Iterator[Finding]:
    memory = record.state(_Memory)
    memory.passes += 1
    if memory.passes > MOST_PASSES:
        return
    walk = Pass(event.loss)
    if any(op.kind is Kind.LOSS or op.name in (*_SQUASHING, "log_softmax") for op in walk.ops):
        record.passed("loss-inputs")
    minimised = {term.part for term in terms_of(event.loss) if term.sign > 0}
    for op in walk.ops:
        if not any(value.tracks_gradient for value in op.outputs):
            continue
        if op.kind is Kind.LOSS:
            finding = _check_stock(op, walk, op.outputs[0] in minimised)
        else:
            finding = _check_by_hand(op, walk)
        if finding:
            yield finding


@on(Crash)
def check_crash(event: Crash, record: Record) -> Finding | None:
    op = event.op
    if op is None or op.kind is not Kind.LOSS or op.args.get("expects") != "probabilities":
        return None
    prediction = op.inputs[0]
    stats = prediction.stats
    if stats is None or not stats.finite or (stats.low >= 0 and stats.high <= 1):
        return None
    given = f"logits (from {stats.low:.3g} to {stats.high:.3g})"
    fix = "use the loss that takes logits, such as BCEWithLogitsLoss"
    return _finding(op, _last_step(prediction), given, "probabilities", fix, op)


def _check_stock(loss: Op, walk: Pass, is_minimised: bool) -> Finding | None:
    expects, prediction = loss.args.get("expects"), loss.inputs[0]
    last = _last_step(prediction)
    if last is None:
        return None
    if expects == "logits" and (last.name in _SQUASHING or _looks_squashed(prediction, last, loss)):
        return _squashed_twice(last, loss)
    scores = last.outputs[0].stats
    if expects == "probabilities" and last.kind in _RAW and scores and scores.low < 0:
        fix = "apply sigmoid in place of clamping, or use the loss that takes logits"
        return _finding(loss, last, "logits", expects, fix, loss)
    if raw := _raw_target(loss):
        fix = "apply softmax to the target"
        return _finding(loss, raw, "logits", "probabilities as its target", fix, loss)
    # With its sign turned, or beside a normaliser, `nll` is only a way to pick elements.
    if expects != "log-probabilities" or not is_minimised or _is_normalised_apart(last, walk):
        return None
    if last.name in _SQUASHING:
        fix = f"give it log-probabilities: use log_{last.name} in place of {last.name}"
        finding = _finding(loss, last, "probabilities", expects, fix, last)
        finding.proposals = remedies.renamed(finding.cause, "softmax", "log_softmax")
        return finding
    stats = prediction.stats
    is_raw = stats.high > 0 and not _has_logarithm(prediction) if stats else last.kind in _RAW
    if is_raw:
        fix = "apply log_softmax first" + (", or use cross_entropy" * (loss.name == "nll"))
        return _finding(loss, last, "logits", expects, fix, loss)
    return None


def _has_logarithm(scores: Value) -> bool:
    """Log-probabilities may be weighted or shifted, and so be above 0."""
    near = ancestors(scores, through=lambda value: bool(value.op and value.op.kind not in _RAW))
    unknown = (Kind.OPAQUE, Kind.OTHER)
    return any(one.op and ("log" in one.op.name or one.op.kind in unknown) for one in near)


def _raw_target(loss: Op) -> Op | None:
    """The layer whose scores stand for a distribution, as a teacher's may in distillation."""
    if loss.name not in ("cross_entropy", "kl_div") or loss.args.get("log_target"):
        return None
    target = loss.inputs[1]
    last = _last_step(target) if target.is_float else None
    is_raw = last is not None and (last.kind in _RAW or last.name == "log_softmax")
    return last if is_raw and target.stats and target.stats.low < 0 else None


def _check_by_hand(op: Op, walk: Pass) -> Finding | None:
    """The same faults where the loss is spelt out, as Optax's and torch.distributions' are."""
    last = _last_step(op.inputs[0]) if op.inputs else None
    if last is None or last.name not in _SQUASHING:
        return None
    if op.name in ("log_softmax", "logsumexp", "softmax") and last.name == "softmax":
        same_width = _width(op) == _width(last)
        return _squashed_twice(last, op) if same_width and _ends_model(op, walk) else None
    if op.name in ("log_sigmoid", "sigmoid") and last.name == "sigmoid" and _ends_model(op, walk):
        return _squashed_twice(last, op)
    return None


def _width(op: Op) -> int | None:
    axis = op.args.get("axis", -1)
    axis = axis[0] if isinstance(axis, tuple | list) and len(axis) == 1 else axis
    return op.inputs[0].shape[axis] if isinstance(axis, int) else None


def _ends_model(op: Op, walk: Pass) -> bool:
    """Whether the result is taken as a likelihood, and not as a gate or as attention."""
    if op.name.startswith("log"):
        return True
    users = list(walk.users.get(op.outputs[0], ()))
    for user in users:
        if user.kind is Kind.LOSS or user.name == "log" or _is_overlap(user, walk):
            return True
        if user.outputs and _keeps_range(user):
            users += walk.users.get(user.outputs[0], ())
    return False


def _is_overlap(op: Op, walk: Pass) -> bool:
    """Whether it begins the sum of shares times labels, as in a Dice or an IoU loss."""
    fixed = [one.stats for one in op.inputs if not one.tracks_gradient]
    if op.name != "mul" or not any(stats and (stats.low, stats.high) == (0, 1) for stats in fixed):
        return False
    sums = [one.outputs[0] for one in walk.users.get(op.outputs[0], ()) if one.name == "sum"]
    # If a layer follows, this was pooling.
    return bool(sums) and not any(later.kind in _RAW for later in ops_after(sums, walk.ops))


def _keeps_range(op: Op) -> bool:
    if op.kind in _RANGE_KEEPING or op.name in ("clamp", "mean"):
        return True
    numbers = [one for one in op.operands[:2] if isinstance(one, int | float)]
    if op.name == "div" and isinstance(op.operands[0], Value):
        return any(number >= 1 for number in numbers)  # a temperature
    return op.name == "add" and any(abs(number) < 1e-3 for number in numbers)  # an epsilon


def _last_step(value: Value) -> Op | None:
    """The op that set the range of `value`."""
    while value.op and value.op.inputs and _keeps_range(value.op):
        parts = value.op.inputs
        if value.op.kind is Kind.CONCAT and len({one.op and one.op.name for one in parts}) > 1:
            return value.op
        value = parts[0]
    op = value.op
    if op and op.name == "add" and any(one.role is Role.PARAMETER for one in op.inputs):
        op = op.inputs[0].op or op  # a bias
    return op if op and op.outputs else None


def _looks_squashed(prediction: Value, last: Op, loss: Op) -> bool:
    """For a model whose inside was not seen, an average of softmaxes, or one made by hand."""
    array, axis = prediction.array, loss.args.get("class_axis")
    if array is None or array.size < 8 or not 0 <= array.min() < array.max() < float("inf"):
        return False
    if axis is not None:
        return bool(abs(array.sum(axis) - 1).max() < 1e-3)
    near = (value.op.name for value in islice(ancestors(*last.inputs), 3) if value.op)
    return last.name in ("div", "reciprocal") and "exp" in near and bool(array.max() <= 1)


def _is_normalised_apart(last: Op, walk: Pass) -> bool:
    users = walk.users.get(last.outputs[0], ())
    return any(user.name in ("logsumexp", "exp") for user in users)


def _squashed_twice(last: Op, loss: Op) -> Finding:
    name = last.name if last.name in _SQUASHING else "softmax"
    name = "sigmoid" if loss.name == "binary_cross_entropy" and last.name != name else name
    fix = f"give the loss the scores from before the {name}; apply {name} only to read predictions"
    finding = _finding(loss, last, "probabilities", "logits", fix, last)
    if last.name in _SQUASHING:
        finding.proposals = remedies.left_out(finding.cause, f"leave the {name} to the loss")
    return finding


def _finding(loss: Op, last: Op | None, given: str, expects: str, fix: str, blamed: Op) -> Finding:
    source = f" from {last.name}" if last and last.name in _SQUASHING else ""
    labels = {loss.site.span: f"expects {expects}"}
    if last:
        labels.setdefault(place_of(last), f"gives {given}")
    return Finding(
        "logits-mismatch",
        Severity.ERROR,
        f"{loss.name} expects {expects}, but is given {given}{source}",
        loss.site.span if blamed is loss else place_of(blamed),
        loss.site.span,
        fix,
        evidence={"loss": loss.name, "expects": expects, "last_op": last and last.name},
        labels=labelled(*labels.items()),
        explains=("divergence", "scale-mismatch"),
        trail=(last, loss) if last else None,
    )
