"""A lasting picture of the ops between a cause and its symptom."""

from nnvet.analysis.lineage import enclosing_calls, ops_behind
from nnvet.model.figures import Flow, FlowCall, FlowNode
from nnvet.model.graph import UNKNOWN, Call, Op

MOST_NODES = 5000  # a browser draws more only slowly


def flow_between(cause: Op, symptom: Op, title: str) -> Flow:
    behind = {cause, *ops_behind(*symptom.inputs)} - {symptom}
    every = [*sorted(behind, key=lambda op: op.number), symptom]
    ops = _most_telling(every, cause)
    on_path = _downstream(cause, every) | {symptom}
    positions = {op: position for position, op in enumerate(ops)}
    calls: dict[Call, int] = {}
    nodes = []
    for position, op in enumerate(ops):
        around = reversed(list(enclosing_calls(op.call)))
        makers = {positions.get(value.op, position) for value in op.inputs if value.op}
        nodes.append(
            FlowNode(
                name=op.name,
                shape=_shapes(op),
                calls=tuple(calls.setdefault(call, len(calls)) for call in around),
                span=op.site.span,
                parents=tuple(sorted(maker for maker in makers if maker < position)),
                on_path=op in on_path,
                is_gradient=op.forward is not None,
            )
        )
    named = [FlowCall(call.component.type, call.component.path, call.site.span) for call in calls]
    return Flow(title, nodes, named, positions[cause], len(every) - len(ops))


def _most_telling(ops: list[Op], cause: Op) -> list[Op]:
    """Of too many ops, those around the cause and those just before the symptom."""
    if len(ops) <= MOST_NODES:
        return ops
    half = MOST_NODES // 2
    start = min(max(ops.index(cause) - half // 2, 0), len(ops) - MOST_NODES)
    return ops[start : start + half] + ops[-half:]


def _downstream(cause: Op, ops: list[Op]) -> set[Op]:
    reached = {cause}
    for op in ops:
        if any(value.op in reached for value in op.inputs):
            reached.add(op)
    return reached


def _shapes(op: Op) -> str:
    """Of its results or, if it refused them, of its inputs."""
    shapes = [
        str(tuple(None if size == UNKNOWN else size for size in value.shape))
        for value in op.outputs or op.inputs
    ]
    text = " ".join(shapes[:3]) + " …" * (len(shapes) > 3)
    return text if op.outputs or not text else f"of {text}"
