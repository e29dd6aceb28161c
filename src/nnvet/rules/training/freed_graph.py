"""A loss reaches into a graph that an earlier backward pass has freed."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.shapes.places import shared_depth
from nnvet.analysis.training.statements import receiver_made_at
from nnvet.model.events import Backward, Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op, Value
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source.edits import propose, set_keyword

MOST_PASSES = 4  # the one that freed the graph is among the latest


@dataclass
class _Memory:
    passes: deque[Backward] = field(default_factory=lambda: deque(maxlen=MOST_PASSES))


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    record.state(_Memory).passes.append(event)


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    given = (value for frame in crash.frames for value in frame.inputs.values())
    loss = next((value for value in given if value.tracks_gradient), None)
    if loss is None or "backward through the graph a second time" not in str(crash.error):
        return None
    for earlier in reversed(record.state(_Memory).passes):
        old = _graph_of(earlier.loss)
        freed = {value for op in old for value in op.outputs}
        new = _graph_of(loss, up_to=freed)
        reads = ((op, value) for op in new for value in op.inputs if value in freed)
        if read := next(reads, None):
            return _explain(crash, earlier, old, new, *read)
    return None


@on(Crash)
def check_tape(crash: Crash, record: Record) -> Finding | None:
    if "non-persistent GradientTape can only be used" not in str(crash.error):
        return None
    asked, passes = crash.site.span, record.state(_Memory).passes
    made = asked and receiver_made_at(asked)
    return Finding(
        "freed-graph",
        Severity.ERROR,
        "a tape is asked for gradients twice, and the first request has freed its graph",
        made or asked,
        asked,
        "make the tape with persistent=True, or record each loss on a tape of its own",
        evidence={"reason": "shared"},
        labels=labelled((passes[-1].site.span if passes else None, "frees it")),
        proposals=propose("keep the tape", set_keyword(made, "persistent", "True")),
    )


def _graph_of(loss: Value, up_to: Collection[Value] = ()) -> list[Op]:
    """The ops that a backward pass from `loss` goes through, in the order in which they ran."""
    behind = ancestors(loss, through=lambda one: one.tracks_gradient and one not in up_to)
    live = (one for one in behind if one.tracks_gradient and one not in up_to)
    ops = {one.op for one in live if one.op and any(p.tracks_gradient for p in parents(one))}
    return sorted(ops, key=lambda op: op.number)


def _explain(
    crash: Crash, earlier: Backward, old: list[Op], new: list[Op], reader: Op, shared: Value
) -> Finding:
    if earlier.site != crash.site:
        first = next((op for op in old if shared in op.inputs), reader)
        reason, words = "shared", "two losses share a result"
        cause = first.site.span_at(shared_depth(first.site, shared.site))
        fix = "detach it for the loss that should not train its maker, or add the losses up"
    elif any(op.site == shared.site for op in new):
        reason, words = "carried", "a state goes on to the next pass with its graph attached"
        cause = reader.site.span
        fix = "detach the state between passes, or start each one from a new state"
    else:
        reason, words = "made-once", "a result is computed once and used in every pass"
        is_models = shared.op and shared.op.call
        made = shared.site
        cause = made.span_at(shared_depth(made, reader.site)) if is_models else made.span
        fix = "compute it anew in each pass, or under no_grad if its maker should not learn"
    return Finding(
        "freed-graph",
        Severity.ERROR,
        f"{words}, and the first backward pass has freed that graph",
        cause,
        crash.site.span,
        fix,
        evidence={"reason": reason},
        labels=labelled((earlier.site.span, "frees it"), (shared.site.span, "makes it")),
    )
