"""Labels mark the positions to leave out with another number than the loss ignores."""

import re

from nnvet.analysis.lineage import parents
from nnvet.analysis.origin import MOVING
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    loss, refused = crash.op, re.search(r"[Tt]arget (-\d+) is out of bounds", str(crash.error))
    if not (loss and refused and loss.kind is Kind.LOSS):
        return None
    label, ignored = int(refused[1]), loss.args.get("ignore_index")
    first = _first_with(label, loss.args["target"])
    made = first.site.span if first.op else None
    return Finding(
        "negative-label",
        Severity.ERROR,
        f"the labels hold {label}, which is no class, and {loss.name} ignores only {ignored}",
        made or loss.site.span,
        loss.site.span,
        f"mark what is to be left out with {ignored}, or give the loss ignore_index={label}; "
        "if it is a class, number the classes from 0",
        evidence={"label": label, "ignore_index": ignored},
        labels=(Label(made, f"holds {label}"),) if made else (),
    )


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
