"""Walks over the data flow."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from nnvet.model.graph import Call, Op, Role, Value
from nnvet.model.kinds import Kind


def parents(value: Value) -> tuple[Value, ...]:
    """The values whose data went into `value`. A parameter's history is not part of a step."""
    op = value.op
    if op is None or op.kind is Kind.LIKE or value.role is Role.PARAMETER:
        return ()
    return op.inputs


def ancestors(*values: Value, through: Callable[[Value], bool] | None = None) -> Iterator[Value]:
    """`values` and all that they came from, nearest first. Goes on only past `through` values."""
    seen = set(values)
    queue = deque(dict.fromkeys(values))
    while queue:
        value = queue.popleft()
        yield value
        if through is None or through(value):
            for parent in parents(value):
                if parent not in seen:
                    seen.add(parent)
                    queue.append(parent)


def ops_behind(*values: Value) -> list[Op]:
    """The ops that led to `values`, in the order in which they ran."""
    ops = {value.op for value in ancestors(*values) if value.role is not Role.PARAMETER}
    return sorted((op for op in ops if op is not None), key=lambda op: op.number)


def ops_after(
    values: Iterable[Value], ops: Iterable[Op], through: Callable[[Op], bool] | None = None
) -> Iterator[Op]:
    """Those of `ops` that `values` go into, in order. Goes on only past `through` ops."""
    reached = set(values)
    for op in ops:
        if not reached.isdisjoint(op.inputs):
            yield op
            if through is None or through(op):
                reached.update(op.outputs)


def depends_on_parameters(value: Value) -> bool:
    """Whether a model made `value`. An untraced component counts as a model."""
    return any(
        source.role is Role.PARAMETER
        or source.tracks_gradient
        or (source.op is not None and source.op.kind is Kind.OPAQUE)
        for source in ancestors(value)
    )


def enclosing_calls(call: Call | None) -> Iterator[Call]:
    """`call` and the calls around it, innermost first."""
    while call is not None:
        yield call
        call = call.parent
