"""Labels mark the positions to leave out with another number than the loss ignores."""

import re

from nnvet.analysis.lineage import parents
from nnvet.analysis.origin import MOVING
from nnvet.analysis.shapes.conflicts import conflict_in
from nnvet.analysis.shapes.places import built_at
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Proposal, Severity
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.shapes._remedies import with_keyword


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    loss = crash.op
    if not (loss and loss.kind is Kind.LOSS and (label := _refused_label(loss, crash))):
        return None
    ignored = loss.args.get("ignore_index")
    ignores = "no label" if ignored is None else f"only {ignored}"
    first = _first_with(label, loss.args["target"])
    made = first.site.span if first.op else None
    return Finding(
        "negative-label",
        Severity.ERROR,
        f"the labels hold {label}, which is no class, and {loss.name} ignores {ignores}",
        made or loss.site.span,
        loss.site.span,
        f"{_way_to_ignore(loss, label)}; if it is a class, number the classes from 0",
        evidence={"label": label, "ignore_index": ignored},
        labels=(Label(made, f"holds {label}"),) if made else (),
        # Only padding is sure to be no class: labels of -1 and 1 are common too.
        proposals=_ignoring(loss, label) if first.op and _pads(first.op) else (),
    )


def _pads(op: Op) -> bool:
    return op.kind is Kind.PAD or op.name in ("pad_sequence", "masked_fill", "where", "full")


def _ignoring(loss: Op, label: int) -> tuple[Proposal, ...]:
    if "function" in loss.args:
        return with_keyword(loss.args["built"].span, "ignore_class", str(label))
    can_ignore = "ignore_index" in loss.args
    return with_keyword(built_at(loss), "ignore_index", str(label)) if can_ignore else ()


def _refused_label(loss: Op, crash: Crash) -> int | None:
    """From the labels' numbers or, where those were not kept, from PyTorch's error."""
    if loss.args.get("class_axis") is None or conflict_in(loss):
        return None
    target: Value = loss.args["target"]
    labels = loss.args.get("labels") or target.contents
    if labels and labels.stats.finite and target.shape != loss.args["prediction"].shape:
        lowest = int(labels.stats.low)
        if lowest < 0 and lowest != loss.args.get("ignore_index"):
            return lowest
    named = re.search(r"[Tt]arget (-\d+) is out of bounds", str(crash.error))
    return int(named[1]) if named else None


def _way_to_ignore(loss: Op, label: int) -> str:
    if "function" in loss.args:  # one of Keras's
        return f"give the loss ignore_class={label}"
    if (ignored := loss.args.get("ignore_index")) is None:
        return "mark what is to be left out with any class, and mask its losses"
    return f"mark what is to be left out with {ignored}, or give the loss ignore_index={label}"


def _first_with(label: int, labels: Value) -> Value:
    while earlier := [one for one in parents(labels) if _gave(one, labels, label)]:
        labels = earlier[0]
    return labels


def _gave(parent: Value, child: Value, label: int) -> bool:
    if parent.array is not None:
        return bool((parent.array == label).any())
    op = child.op
    return bool(
        op and op.kind in MOVING and op.inputs == (parent,) and op.args.get("fill") != label
    )
