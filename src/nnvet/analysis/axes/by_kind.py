"""For each kind of op, where each axis of an output comes from."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from nnvet.analysis.axes.axis import Axis, Descent, Relation, axes_of, chosen_axes, following, kept
from nnvet.analysis.axes.indexing import indexed
from nnvet.analysis.axes.reshapes import reshaped
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind


def descents_of(op: Op, output: Value) -> list[Descent]:
    """One `Descent` for each axis of `output`."""
    # An adapter may leave out an argument, and an op may be an odd member of its kind.
    with suppress(LookupError, TypeError, ValueError):
        descents = _BY_KIND[op.kind](op, output)
        if len(descents) == len(output.shape):
            return descents
    return [_guess(op, axis) for axis in axes_of(output)]


def _guess(op: Op, axis: Axis) -> Descent:
    data = [value for value in op.inputs if value.role is not Role.PARAMETER]
    alike = [
        old for value in (*data, *op.inputs) for old in axes_of(value) if old.size == axis.size
    ]
    in_place = [old for old in alike if old.position == axis.position]
    if alike:
        return Descent(Relation.KEPT, ((in_place or alike)[0],), guessed=True)
    if data and len(data[0].shape) == len(axis.value.shape):
        return Descent(Relation.CHANGED, (Axis(data[0], axis.position),), guessed=True)
    return Descent(Relation.NEW, guessed=True)


def _positional(change: Relation, op: Op, output: Value) -> list[Descent]:
    pairs = zip(axes_of(op.inputs[0]), output.shape, strict=True)
    return [following(axis, size, change) for axis, size in pairs]


def _created(op: Op, output: Value) -> list[Descent]:
    if op.kind is Kind.LIKE and "shape" not in op.args:
        return _positional(Relation.CHANGED, op, output)
    return [kept()] * len(output.shape)


def _broadcast(op: Op, output: Value) -> list[Descent]:
    return _aligned(map(axes_of, op.inputs), axes_of(output))


def _aligned(operands: Iterable[list[Axis]], result: list[Axis]) -> list[Descent]:
    """Lines the axes up from the last, as broadcasting does."""
    lists = list(operands)
    return [
        kept(*(axes[back] for axes in lists if len(axes) >= -back and axes[back].size == axis.size))
        for back, axis in enumerate(result, -len(result))
    ]


def _transposed(op: Op, output: Value) -> list[Descent]:
    return [kept(Axis.at(op.inputs[0], position)) for position in op.args["permutation"]]


def _stretched(op: Op, output: Value) -> list[Descent]:
    axes, rank = axes_of(op.inputs[0]), len(output.shape)
    places = op.args.get("axes", range(rank - len(axes), rank))
    sources = dict(zip(places, axes, strict=True))
    return [
        following(sources[place], size, Relation.REPEATED) if place in sources else kept()
        for place, size in enumerate(output.shape)
    ]


def _joined(op: Op, output: Value) -> list[Descent]:
    parts = [value for value in op.inputs if len(value.shape) == len(output.shape)]
    descents = [kept(*axes) for axes in zip(*map(axes_of, parts), strict=True)]
    if len(parts) > 1:
        descents[op.args["axis"]] = Descent(Relation.JOINED, descents[op.args["axis"]].sources)
    return descents


def _stacked(op: Op, output: Value) -> list[Descent]:
    descents = [kept(*axes) for axes in zip(*map(axes_of, op.inputs), strict=True)]
    descents.insert(op.args["axis"] % len(output.shape), kept())
    return descents


def _split(op: Op, output: Value) -> list[Descent]:
    if len(output.shape) == len(op.inputs[0].shape):
        return _positional(Relation.SLICED, op, output)
    return _reduced(op, output)


def _reduced(op: Op, output: Value) -> list[Descent]:
    axes = axes_of(op.inputs[0])
    gone = chosen_axes(op.args["axis"], len(axes))
    if len(axes) == len(output.shape):
        return [kept() if axis.position in gone else kept(axis) for axis in axes]
    return [kept(axis) for axis in axes if axis.position not in gone]


def _gathered(op: Op, output: Value) -> list[Descent]:
    index = [kept(axis) for axis in axes_of(op.args["index"])]
    if op.args["index"].shape == output.shape:
        return index
    descents = [kept(axis) for axis in axes_of(op.inputs[0])]
    position = op.args["axis"] % len(descents)
    descents[position : position + 1] = index
    return descents


def _multiplied(op: Op, output: Value) -> list[Descent]:
    left, right = map(axes_of, op.inputs[-2:])
    own = [kept(axis) for axis in (*left[-2:-1], *(right[-1:] if len(right) > 1 else ()))]
    return _aligned([left[:-2], right[:-2]], axes_of(output)[: len(output.shape) - len(own)]) + own


def einsum_labels(term: str, rank: int) -> list[str]:
    """A label for each axis. Those under an ellipsis are numbered from its end."""
    head, _, tail = term.replace(" ", "").partition("...")
    return [*head, *map(str, range(len(head) + len(tail) - rank, 0)), *tail]


def einsum_axes(op: Op) -> dict[str, list[Axis]]:
    """The input axes under each label of an einsum."""
    terms = op.args["equation"].partition("->")[0].split(",")
    axes: dict[str, list[Axis]] = {}
    for term, value in zip(terms, op.inputs, strict=True):
        for label, axis in zip(einsum_labels(term, len(value.shape)), axes_of(value), strict=True):
            axes.setdefault(label, []).append(axis)
    return axes


def _summed(op: Op, output: Value) -> list[Descent]:
    axes = einsum_axes(op)
    labels = einsum_labels(op.args["equation"].split("->")[1], len(output.shape))
    return [
        kept(*(axis for axis in axes[label] if axis.size == size))
        for label, size in zip(labels, output.shape, strict=True)
    ]


def _through_weight(op: Op, output: Value) -> list[Descent]:
    descents = _positional(Relation.SCALED, op, output)
    channel = op.args.get("channel_axis", -1)
    weight, in_axis = op.args["weight"], op.args["in_axis"]
    # A weight's axes for features are its first two or its last two.
    from_end = in_axis - len(weight.shape) if in_axis > 1 else in_axis
    source = Axis.at(weight, {0: 1, 1: 0, -1: -2, -2: -1}[from_end])
    descents[channel] = following(source, output.shape[channel], Relation.REPEATED)
    return descents


def _embedded(op: Op, output: Value) -> list[Descent]:
    weight = op.args.get("weight")
    return [*map(kept, axes_of(op.args["index"])), kept(Axis.at(weight, -1)) if weight else kept()]


def _attended(op: Op, output: Value) -> list[Descent]:
    if output.shape[:-1] != op.args["query"].shape[:-1]:
        return []  # the attention weights
    last = following(Axis.at(op.args["value"], -1), output.shape[-1], Relation.CHANGED)
    return [*map(kept, axes_of(op.args["query"])[:-1]), last]


def _recurred(op: Op, output: Value) -> list[Descent]:
    *leading, _ = axes_of(op.inputs[0])
    weight = [v for v in op.inputs if v.role is Role.PARAMETER and len(v.shape) == 2][-1]
    features = following(Axis.at(weight, -1), output.shape[-1], Relation.REPEATED)
    if output is op.outputs[0]:
        return [*map(kept, leading), features]
    _, batch = leading[::-1] if op.args["batch_first"] else leading
    return [kept(), kept(batch), features]


_SHAPE_KEEPING = (
    *(Kind.IMPORT, Kind.PARAMETER, Kind.COPY, Kind.CAST),
    *(Kind.SCATTER, Kind.ASSIGN, Kind.NORM, Kind.DROPOUT),
)
_BY_KIND: dict[Kind, Callable[[Op, Value], list[Descent]]] = {
    Kind.CREATE: _created,
    Kind.LIKE: _created,
    Kind.ELEMENTWISE: _broadcast,
    Kind.RESHAPE: reshaped,
    Kind.TRANSPOSE: _transposed,
    Kind.EXPAND: _stretched,
    Kind.REPEAT: _stretched,
    Kind.CONCAT: _joined,
    Kind.STACK: _stacked,
    Kind.SPLIT: _split,
    Kind.INDEX: indexed,
    Kind.GATHER: _gathered,
    Kind.REDUCE: _reduced,
    Kind.ALONG: partial(_positional, Relation.SLICED),
    Kind.MATMUL: _multiplied,
    Kind.EINSUM: _summed,
    Kind.LINEAR: _through_weight,
    Kind.CONV: _through_weight,
    Kind.POOL: partial(_positional, Relation.SCALED),
    Kind.RESIZE: partial(_positional, Relation.SCALED),
    Kind.PAD: partial(_positional, Relation.PADDED),
    Kind.EMBEDDING: _embedded,
    Kind.ATTENTION: _attended,
    Kind.RECURRENT: _recurred,
    **dict.fromkeys(_SHAPE_KEEPING, partial(_positional, Relation.CHANGED)),
}
