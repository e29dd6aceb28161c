"""The two axes whose sizes an op could not reconcile."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import combinations

from nnvet.analysis.axes import Axis, Relation, axes_of, descent
from nnvet.analysis.axes.by_kind import einsum_axes
from nnvet.model.graph import UNKNOWN, Op, Role, Shape, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site

Pair = tuple[Axis, Axis]


def conflict_in(op: Op) -> Pair | None:
    """The first pair of axes that `op` needs to be equal and that are not."""
    with suppress(LookupError, TypeError, ValueError):  # an argument that the adapter left out
        return next(filter(_differ, _MUST_MATCH[op.kind](op)), None)
    return None


def _differ(pair: Pair) -> bool:
    first, second = (axis.size for axis in pair)
    return first != second and UNKNOWN not in (first, second)


def _from_the_end(lists: Iterable[list[Axis]]) -> Iterator[Pair]:
    for first, second in combinations(lists, 2):
        yield from zip(reversed(first), reversed(second), strict=False)


def _broadcasting(lists: Iterable[list[Axis]]) -> list[Pair]:
    """Axes of size 1 come last: they conflict only in a write in place or a strict op."""
    return sorted(_from_the_end(lists), key=lambda pair: 1 in (pair[0].size, pair[1].size))


def _elementwise(op: Op) -> Iterable[Pair]:
    return _broadcasting(map(axes_of, op.inputs))


def _joined(op: Op) -> Iterator[Pair]:
    first, *others = map(axes_of, op.inputs)
    free = op.args["axis"] % (len(first) or 1) if op.kind is Kind.CONCAT else None
    for other in others:
        if len(other) == len(first):
            yield from (pair for pair in zip(first, other, strict=True) if pair[0].position != free)


def _multiplied(op: Op) -> Iterator[Pair]:
    left, right = map(axes_of, op.inputs[-2:])
    yield left[-1], right[-2:][0]
    yield from _broadcasting([left[:-2], right[:-2]])


def _summed(op: Op) -> Iterator[Pair]:
    for axes in einsum_axes(op).values():
        yield from combinations([axis for axis in axes if axis.size != 1], 2)


def _weighted(op: Op) -> Iterator[Pair]:
    given = Axis.at(op.inputs[0], op.args.get("channel_axis", -1))
    taken = Axis.at(op.args["weight"], op.args["in_axis"])
    if given.size != taken.size * op.args.get("groups", 1):
        yield given, taken


def _normalised(op: Op) -> Iterator[Pair]:
    given, weight = axes_of(op.inputs[0]), axes_of(op.args.get("weight") or op.inputs[1])
    if len(weight) == 1:
        yield given[op.args.get("channel_axis", -1)], weight[0]
    else:
        yield from _from_the_end([given, weight])


def _attended(op: Op) -> Iterator[Pair]:
    query, key, value = (axes_of(op.args[name]) for name in ("query", "key", "value"))
    if op.name != "attention":
        # A whole layer in one op, whose other axes may lie in any order.
        weights = op.args.get("projections") or [next(filter(_is_matrix, op.inputs), None)] * 3
        given = zip((query, key, value), weights, strict=True)
        yield from ((axes[-1], Axis.at(weight, -1)) for axes, weight in given if weight)
        if op.args.get("time_first"):
            yield from _attended_time_first(op, query, key, value)
        return
    yield from ((query[-1], key[-1]), (key[-2], value[-2]))
    scores = [*query[:-1], key[-2]]
    mask = axes_of(op.args["mask"]) if op.args.get("mask") else []
    pairs = [*_from_the_end([query[:-2], key[:-2]]), *_from_the_end([scores, mask])]
    yield from (pair for pair in pairs if pair[1].size != 1)


def _attended_time_first(op: Op, *operands: list[Axis]) -> Iterator[Pair]:
    (steps, batch, _), (sources, key_batch, _), value = operands
    yield from ((batch, key_batch), (sources, value[0]), (batch, value[1]))
    for name, needed in (("padding_mask", [batch, sources]), ("mask", [steps, sources])):
        if mask := op.args.get(name):
            yield from _from_the_end([needed, axes_of(mask)])


def _is_matrix(value: Value) -> bool:
    return value.role is Role.PARAMETER and len(value.shape) == 2


def _scored(op: Op) -> Iterable[Pair]:
    if not all(isinstance(op.args[role], Value) for role in ("prediction", "target")):
        return ()
    prediction, target = axes_of(op.args["prediction"]), axes_of(op.args["target"])
    if op.args.get("class_axis") is not None and len(target) == len(prediction) - 1:
        del prediction[op.args["class_axis"]]
    if len(prediction) == len(target):
        return zip(prediction, target, strict=True)
    if op.args.get("class_axis") is not None:
        return zip(prediction[:1], target[:1], strict=False)
    return (pair for pair in _from_the_end([prediction, target]) if 1 not in _sizes(pair))


def asked_for(shape: Shape, site: Site) -> Value:
    """Stands in for an array of a shape that was only demanded. It has no dtype."""
    return Value(shape, "", site=site, name="the needed shape")


def _expanded(op: Op) -> Iterator[Pair]:
    asked = asked_for(tuple(op.args["shape"]), op.site)
    pairs = _from_the_end([axes_of(op.inputs[0]), axes_of(asked)])
    return (pair for pair in pairs if pair[0].size != 1)


def _sizes(pair: Pair) -> tuple[int, int]:
    return pair[0].size, pair[1].size


_MUST_MATCH: dict[Kind, Callable[[Op], Iterable[Pair]]] = {
    Kind.ELEMENTWISE: _elementwise,
    Kind.ALONG: _elementwise,  # with a mask
    Kind.CONCAT: _joined,
    Kind.STACK: _joined,
    Kind.MATMUL: _multiplied,
    Kind.EINSUM: _summed,
    Kind.LINEAR: _weighted,
    Kind.CONV: _weighted,
    Kind.NORM: _normalised,
    Kind.ATTENTION: _attended,
    Kind.LOSS: _scored,
    Kind.EXPAND: _expanded,
}


def conflict_behind_reshape(op: Op) -> Pair | None:
    """The two batch axes, if `op` reshaped one input of its layer by the batch of another."""
    asked, source = op.args.get("shape"), op.inputs[0]
    given = [v for v in (op.call.inputs.values() if op.call else ()) if len(v.shape) > 1]
    if op.kind is not Kind.RESHAPE or not asked or len(source.shape) < 3:
        return None
    if op.outputs and descent(Axis(op.outputs[0], 0)).relation is not Relation.REGROUPED:
        return None
    other = next((value for value in given if value.shape[0] == asked[0]), None)
    if other is None or not any(value.shape[0] == source.shape[0] != asked[0] for value in given):
        return None
    return Axis(source, 0), Axis(other, 0)
