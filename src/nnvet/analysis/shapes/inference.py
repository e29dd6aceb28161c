"""The shape that an op would have given, had its inputs or its settings been others."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

from nnvet.analysis.axes import Relation, chosen_axes, reshape_groups
from nnvet.analysis.axes.by_kind import descents_of, einsum_axes
from nnvet.analysis.axes.indexing import index_pairs
from nnvet.analysis.shapes.conflicts import conflict_in
from nnvet.model.graph import Op, Shape, Value
from nnvet.model.kinds import Kind

MISFITS = (LookupError, TypeError, ValueError, ZeroDivisionError)
_KEEPING = (Kind.COPY, Kind.CAST, Kind.DROPOUT, Kind.PARAMETER, Kind.LIKE, Kind.ALONG, Kind.NORM)


def supposing(op: Op, shapes: Mapping[Value, Shape], kind: Kind | None = None, **args: Any) -> Op:
    """`op`, with other shapes for some of its inputs, and other settings."""
    others = {one: replace(one, shape=shapes[one]) for one in op.inputs if one in shapes}
    kept = {k: others.get(v, v) if isinstance(v, Value) else v for k, v in op.args.items()}
    inputs = tuple(others.get(one, one) for one in op.inputs)
    return Op(op.name, kind or op.kind, inputs, op.site, args=kept | args)


def shapes_from(other: Op, op: Op) -> list[Shape]:
    """What `other`, a variant of `op`, gives. Raises one of `MISFITS` if it would fail.

    It is optimistic about a size that was passed as a number: that is taken to follow the data.
    """
    if other.kind is Kind.EINSUM:
        einsum_axes(other)
    _require(other.kind in (Kind.ELEMENTWISE, Kind.MATMUL) or not conflict_in(other))
    if (shape := _by_rule(other, op)) is not None:
        return [shape] * len(op.outputs)
    now = dict(zip(op.inputs, other.inputs, strict=True))
    _require(not op.outputs or all(len(old.shape) == len(new.shape) for old, new in now.items()))
    return [_by_descent(op, output, now) for output in op.outputs]


def fits(other: Op, op: Op) -> bool:
    with suppress(*MISFITS):
        shapes_from(other, op)
        return True
    return False


def _by_rule(other: Op, op: Op) -> Shape | None:
    shapes, args = [one.shape for one in other.inputs], other.args
    first, rank = shapes[0], len(shapes[0])
    match other.kind:
        case kind if kind in _KEEPING and all(v.shape == op.inputs[0].shape for v in op.outputs):
            return first
        case Kind.ELEMENTWISE:
            return _broadcast(shapes)
        case Kind.LINEAR if op.outputs:
            return *first[:-1], args["weight"].shape[1 - args["in_axis"] % 2]
        case Kind.MATMUL:
            left, right = shapes[-2:]
            _require(left[-1] == right[-2:][0])
            return *_broadcast([left[:-2], right[:-2]]), *left[-2:-1], *right[1:][-1:]
        case Kind.TRANSPOSE:
            _require(len(args["permutation"]) == rank)
            return tuple(first[n] for n in args["permutation"])
        case Kind.CONCAT:
            shapes = [one for one in shapes if one != (0,)] or shapes  # PyTorch passes these over
            first, rank = shapes[0], len(shapes[0])
            _require(all(len(one) == rank for one in shapes))
            axis = range(rank)[args["axis"]]
            return *first[:axis], sum(one[axis] for one in shapes), *first[axis + 1 :]
        case Kind.STACK:
            _require(len(set(shapes)) == 1)
            return with_axis(first, args["axis"], len(shapes))
        case Kind.REDUCE:
            gone = chosen_axes(args["axis"], rank)
            ones = (1 if n in gone else size for n, size in enumerate(first))
            return tuple(s for n, s in enumerate(ones) if args.get("keepdims") or n not in gone)
        case Kind.INDEX if len(shapes) == 1:
            return _indexed(other)
    return _as_told(other, op)


def _as_told(other: Op, op: Op) -> Shape | None:
    first, args = other.inputs[0].shape, other.args
    match other.kind:
        case Kind.RESHAPE if other.name == "unsqueeze" and isinstance(args.get("axis"), int):
            return with_axis(first, args["axis"], 1)
        case Kind.RESHAPE if "shape" in args and not _follows(other, op):
            rest = prod(first) // prod(size for size in args["shape"] if size != -1)
            shape = tuple(rest if size == -1 else size for size in args["shape"])
            _require(prod(shape) == prod(first))
            return shape
        case Kind.EXPAND if "shape" in args:
            _require(len(args["shape"]) >= len(first))
        case Kind.GATHER if other.name == "gather":
            _require(len(args["index"].shape) == len(first))
    return None


def _follows(other: Op, op: Op) -> bool:
    """Whether a reshape only keeps and merges the axes that differ, by sizes that it measured."""
    before, now = op.inputs[0].shape, other.inputs[0].shape
    if not op.outputs or len(now) != len(before) or other.args["shape"] != op.args["shape"]:
        return False
    groups = reshape_groups(before, op.outputs[0].shape)
    return all(len(new) < 2 for old, new in groups if any(before[n] != now[n] for n in old))


def _indexed(op: Op) -> Shape:
    sizes = []
    for part, axes in index_pairs(op.args["index"], op.inputs[0]):
        chosen = range(1) if part is None else range(axes[0].size)[part]
        sizes += [len(chosen)] if isinstance(chosen, range) else []
    return tuple(sizes)


def _by_descent(op: Op, output: Value, now: Mapping[Value, Value]) -> Shape:
    sizes = []
    for size, how in zip(output.shape, descents_of(op, output), strict=True):
        old = [axis.size for axis in how.sources]
        new = [now[axis.value].shape[axis.position] for axis in how.sources]
        if new == old or how.relation is Relation.KEPT:
            sizes.append(size if new == old else max(new))
        else:
            _require(size * prod(new) % prod(old) == 0)
            sizes.append(size * prod(new) // prod(old))
    return tuple(sizes)


def with_axis(shape: Shape, place: int, size: int) -> Shape:
    place = range(len(shape) + 1)[place]
    return *shape[:place], size, *shape[place:]


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(one)) + one for one in shapes), strict=True)
    sizes = [set(column) - {1} or {1} for column in columns]
    _require(all(len(one) == 1 for one in sizes))
    return tuple(map(min, sizes))


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("the shapes do not fit")
