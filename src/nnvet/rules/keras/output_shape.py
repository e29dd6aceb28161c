"""A Keras model's output has other axes than its targets."""

from math import prod

from nnvet.analysis.shapes.places import built_at
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op, Value
from nnvet.model.keras_events import LossCalled
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.shapes._remedies import with_keyword

# These act on each position alone, so they are the head of a model and not its body.
_HEAD = (Kind.LINEAR, Kind.ELEMENTWISE, Kind.ALONG, Kind.COPY, Kind.CAST, Kind.DROPOUT, Kind.NORM)
_DISTANCES = ("mse", "l1", "huber", "log_cosh", "mean_squared_logarithmic_error")


@on(Crash)
def check_crash(crash: Crash, record: Record) -> Finding | None:
    loss = crash.op
    if loss is None or "function" not in loss.args:
        return None
    made, wanted = loss.args["prediction"], loss.args["target"]
    if len(made.shape) > 2 >= len(wanted.shape) and made.shape[1:-1] != wanted.shape[1:]:
        found = _spare_axes(made)
    elif len(made.shape) == 2 < len(wanted.shape):
        found = _lost_steps(made)
    else:
        return None
    return found and _finding(loss, *found, Severity.ERROR, "")


@on(LossCalled)
def check(event: LossCalled, record: Record) -> Finding | None:
    """Keras lets a distance broadcast, so one target meets all the outputs of its sample."""
    loss = event.op
    made, wanted = loss.args["prediction"], loss.args["target"]
    if loss.name not in _DISTANCES:
        return None
    if (
        made.shape[1:] == (*wanted.shape[1:-1], 1)
        and len(wanted.shape) > 1
        and wanted.shape[-1] > 1
    ):
        found, effect = _one_unit(made, wanted), ": one output has to stand for them all"
        return found and _finding(loss, *found, Severity.WARNING, effect)
    if wanted.shape[1:] not in ((), (1,)) or (count := prod(made.shape[1:])) < 2:
        return None
    found = _spare_axes(made) if len(made.shape) > 2 else _spare_units(made)
    effect = f": each target is compared with all {count} outputs of its sample"
    return found and _finding(loss, *found, Severity.WARNING, effect)


def _head_and_body(output: Value) -> tuple[list[Op], Op | None]:
    """The last dense layers, first to last, and the op before them."""
    dense: list[Op] = []
    while (op := output.op) and op.kind in _HEAD and op.inputs:
        dense[:0] = [op] if op.kind is Kind.LINEAR else []
        output = op.inputs[0]
    return dense, output.op


def _spare_axes(output: Value) -> tuple[Op, str] | None:
    dense, body = _head_and_body(output)
    if body and body.kind is Kind.RECURRENT:
        return body, "drop return_sequences=True, so that it gives only the last step"
    fix = "put Flatten or a global pooling before it: Dense acts on the last axis alone"
    return (dense[0], fix) if dense else None


def _spare_units(output: Value) -> tuple[Op, str] | None:
    dense, _ = _head_and_body(output)
    fix = "give the last layer one unit or, if the targets are classes, use a cross-entropy"
    return (dense[-1], fix) if dense else None


def _one_unit(output: Value, targets: Value) -> tuple[Op, str] | None:
    dense, body = _head_and_body(output)
    last = dense[-1] if dense else body
    is_layer = last and last.kind in (Kind.LINEAR, Kind.CONV)
    return (last, f"give it {targets.shape[-1]} outputs") if last and is_layer else None


def _lost_steps(output: Value) -> tuple[Op, str] | None:
    _, body = _head_and_body(output)
    if body and body.kind is Kind.RECURRENT:
        return body, "pass return_sequences=True, so that it gives every time step"
    return None


def _finding(loss: Op, culprit: Op, fix: str, severity: Severity, effect: str) -> Finding:
    made, wanted = loss.args["prediction"].shape, loss.args["target"].shape
    cause = built_at(culprit)
    sequences = with_keyword(cause, "return_sequences", str(len(made) < len(wanted)))
    return Finding(
        "output-shape",
        severity,
        f"the model gives {shape_text(made)}, but the targets are {shape_text(wanted)}{effect}",
        cause,
        loss.site.span,
        fix,
        evidence={"output": made, "targets": wanted},
        labels=labelled((cause, f"gives {shape_text(culprit.outputs[0].shape)}")),
        explains=("silent-broadcast", "mixed-batch"),
        proposals=sequences if culprit.kind is Kind.RECURRENT else (),
    )
