"""A label names a class for which a Keras model has no output."""

from nnvet.analysis.axes import Axis
from nnvet.analysis.shapes.history import AxisHistory
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op
from nnvet.model.keras_events import LossCalled
from nnvet.model.record import Record
from nnvet.rules.registry import on


@on(LossCalled)
def check(event: LossCalled, record: Record) -> Finding | None:
    """JAX gives such a sample a loss of 0, and says nothing."""
    return _check_loss(event.op)


@on(Crash)
def check_crash(crash: Crash, record: Record) -> Finding | None:
    return _check_loss(crash.op) if crash.op else None


def _check_loss(loss: Op) -> Finding | None:
    if not loss.args.get("function", "").startswith("sparse"):
        return None
    labels = loss.args.get("labels") or loss.args["target"].contents
    classes = AxisHistory(Axis.at(loss.args["prediction"], loss.args["class_axis"]))
    if not labels or not labels.stats.finite or classes.size < 2:
        return None
    largest = int(labels.stats.high)
    if largest < classes.size or largest == loss.args.get("ignore_index"):
        return None
    cause = classes.held.value.site.span if classes.held else loss.site.span
    fix = f"give the last layer {largest + 1} units"
    if labels.stats.low == 1 and largest == classes.size:
        fix = f"the labels count from 1: subtract 1 from them, or {fix}"
    return Finding(
        "label-range",
        Severity.ERROR,
        f"the model gives {classes.size} classes, but the label {largest} needs {largest + 1}",
        cause,
        loss.site.span,
        fix,
        evidence={"classes": classes.size, "largest_label": largest},
        labels=labelled((cause, f"gives {classes.size} classes")),
    )
