"""A squeeze took away a batch of one."""

import ast
import re
from itertools import islice

from nnvet.analysis.axes import Axis, Relation, axes_of, chosen_axes
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory
from nnvet.analysis.shapes.places import same_line
from nnvet.analysis.shapes.variables import attributes_read
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.shapes._remedies import with_keyword
from nnvet.source.text import node_at, nodes_around, span_of

_MAKE_A_BATCH = (Kind.CREATE, Kind.IMPORT, Kind.STACK, Kind.RESHAPE, Kind.INDEX)
NEARBY_OPS = 6
# What Python and NumPy say when they miss an axis.
_WANTED_AXES = re.compile(
    r"'(numpy\.)?(float|int|bool)\d*' (object|has no len)|not \"(float|int)\"|0-d|unsized"
    r"|zero-dimensional|number of dimensions|out of bounds for array of dimension"
    r"|too many indices for array"
)


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    for value in ancestors(*_suspects(failure)):
        op = value.op
        if op and op.name == "squeeze" and op.inputs and op.site.direct:
            batch = _lost_batch(op)
            if batch and _would_pass_with_batch(failure, op):
                return _finding(failure, op, batch)
    return next(filter(None, (_in_numpy(failure, op) for op in _exports(failure))), None)


def _in_numpy(failure: ShapeCrash, export: Op) -> Finding | None:
    """As in `scores.numpy().squeeze()`, which no hook sees."""
    span = export.site.span
    for node in nodes_around(span) if span and export.inputs else ():
        match node:
            case ast.Call(ast.Attribute(owner, "squeeze"), arguments, []) if span:
                is_bare = len(arguments) == isinstance(owner, ast.Name)  # or `np.squeeze(array)`
                site, source = Site((span_of(node, span),), direct=True), export.inputs[0]
                squeeze = Op("squeeze", Kind.RESHAPE, (source,), site)
                squeeze.outputs = (Value(tuple(n for n in source.shape if n != 1), source.dtype),)
                if is_bare and (batch := _lost_batch(squeeze)):
                    return _finding(failure, squeeze, batch)
    return None


def _exports(failure: ShapeCrash) -> list[Op]:
    """As in `results.extend(scores.tolist())`, where a scalar came in place of a list."""
    wanted = not failure.op and _WANTED_AXES.search(failure.text)
    latest = islice(failure.latest_ops(), NEARBY_OPS if wanted else 0)
    exports = (op for op in latest if op.kind is Kind.EXPORT and op.name != "item")
    return [op for op in exports if _is_near(op, failure)]


def _suspects(failure: ShapeCrash) -> tuple[Value, ...]:
    if failure.op:
        return failure.operands if failure.conflict or failure.about_shapes else ()
    exported = (value for op in _exports(failure) for value in op.inputs)
    # As in `scores.shape[0]`, which runs no op.
    stack = failure.crash.site.spans if failure.is_out_of_range else ()
    read = attributes_read(node_at(stack[0]), stack, hops=1) if stack else ()
    owners = {ast.unparse(one.value) for one in read if one.attr in ("shape", "size")}
    measured = (value for value, name in failure.names.items() if name in owners)
    return (*(failure.operands if failure.about_shapes else ()), *exported, *measured)


def _is_near(op: Op, failure: ShapeCrash) -> bool:
    span = op.site.span
    in_function = span and failure.symptom and span.function == failure.symptom.function
    return bool(in_function) or any(same_line(one, failure.symptom) for one in op.site.spans)


def _lost_batch(squeeze: Op) -> Axis | None:
    axes, named = axes_of(squeeze.inputs[0]), squeeze.args.get("axis")
    for position in chosen_axes(named, len(axes)):
        lineage = AxisHistory(axes[position])
        if lineage.size != 1 or lineage.held:
            continue
        loaded = any(one.value.role is Role.BATCH and one.position == 0 for one in lineage.axes)
        maker = lineage.origin.value.op
        leads = lineage.origin.position == 0 and (maker is None or maker.kind in _MAKE_A_BATCH)
        # One row that a mask picked is a batch of one too.
        picked = bool(maker and maker.name == "nonzero") or any(
            k.op.name == "nonzero" for k in lineage.links
        )
        if loaded or (named is None and (leads or (picked and position == 0))):
            return lineage.axis
    return None


def _would_pass_with_batch(failure: ShapeCrash, squeeze: Op) -> bool:
    """Not so if two sizes conflict that would be the same with or without the batch axis."""
    if not failure.conflict:
        return True
    first, second = failure.conflict
    if 1 in (first.size, second.size):
        return True
    for lineage in failure.conflict:
        since = [link for link in lineage.links if link.op.number > squeeze.number]
        passed = any(link.op is squeeze for link in lineage.links)
        if passed and any(link.how.relation is not Relation.KEPT for link in since):
            return True
    if failure.op and failure.op.kind is Kind.LINEAR:
        return first.axis.position == 0 and first.layer is None
    features = all(lineage.held for lineage in failure.conflict)
    ranks = {len(lineage.axis.value.shape) for lineage in failure.conflict}
    return not features and len(ranks) > 1


def _finding(failure: ShapeCrash, squeeze: Op, batch: Axis) -> Finding:
    before, after = batch.value.shape, squeeze.outputs[0].shape
    others = [axis.position for axis in axes_of(batch.value) if axis.size == 1 and axis != batch]
    named = others[0] if len(others) == 1 else tuple(others)
    change = f"{shape_text(before)} -> {shape_text(after)}"
    return failure.finding(
        "squeezed-batch",
        f"squeeze removed the batch axis, because this batch has one sample: {change}",
        squeeze.site.span,
        f"name the axes to remove: squeeze({named})" if others else "remove the squeeze",
        [(squeeze.site.span, change)],
        squeeze,
        lineages=[AxisHistory(batch)],
        proposals=tuple(
            one
            for name in ("dim", "axis")
            if others
            for one in with_keyword(squeeze.site.span, name, str(named))
        ),
    )
