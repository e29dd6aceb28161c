"""Recognises the inputs that a model is meant to read in order."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.trees import Array, Path
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.tools.probe.passes import walks
from nnvet.tools.probe.passes.forward import Forward, attends, boundary_of, values_of
from nnvet.tools.probe.passes.pads import LAYOUTS

_LONGEST_HORIZON = 32
_MOST = 128  # samples, and features, that are compared
_LEAST_MATCHES = 16  # fewer targets could equal the next inputs by chance


@dataclass(frozen=True)
class Ordered:
    path: Path
    axes: tuple[int, int]  # of the samples and of the positions
    sign: str  # that it is meant to be read in order
    ahead: int = 1  # the output at a position must not see the input this much later
    scored: Array | None = None  # by sample and position, if some outputs do not count


def ordered_inputs(forward: Forward, is_meant: bool) -> Iterator[Ordered]:
    """The inputs that are meant to be read in order, by the cheapest and surest signs first."""
    shaped = [
        (path, axes)
        for path, array in forward.contents.items()
        for axes in LAYOUTS
        if max(axes) < array.ndim and array.shape[axes[1]] > 2
    ]
    for path, axes in shaped:
        yield from _shifted(forward, path, axes)
    if not shaped:
        return
    yield from _teacher_forced(forward)
    # With two sequences, a mask does not say which of them it is for.
    given = forward.inputs[shaped[0][0]]
    is_one = len({path for path, _ in shaped}) == 1 and given.ndim <= 3
    if is_one and _is_positional(forward.predict({}), given):
        signs = [(path, axes, _sign(forward, path, axes)) for path, axes in shaped]
        yield from (Ordered(path, axes, sign) for path, axes, sign in signs if sign)
    if is_meant:
        yield Ordered(*shaped[0], "that is asserted")


def _is_positional(output: Array, given: Array) -> bool:
    return output.shape[:-1] != given.shape[:1] or output.shape[-1] in given.shape[1:]


def _targets(forward: Forward) -> Iterator[tuple[Array, Array]]:
    """Each with the places that count."""
    batch = forward.batch
    for loss in batch.losses if batch else ():
        counted = np.asarray(loss.target != loss.ignored)
        is_weighted = loss.weights is not None and loss.weights.shape == counted.shape
        yield loss.target, counted & (loss.weights != 0) if is_weighted else counted
    # A step that is compiled hides its loss, but not the sequences that it was given.
    if batch and batch.call and batch.call.sort != "model":
        given = [*batch.labels.values(), *batch.inputs.values()]
        for array in (one for one in given if one.ndim > 1):
            yield array, np.ones(array.shape, bool)
            if _holds_targets(array, given, forward):
                yield array[:, 1:], np.ones(array[:, 1:].shape, bool)


def _holds_targets(array: Array, given: list[Array], forward: Forward) -> bool:
    """Any array is its own inputs shifted, so the model must be given less, or have no others."""
    read = [one for one in forward.inputs.values() if one.shape == array.shape]
    others = (one for one in given if one is not array)
    is_alone = all(one.shape == array.shape and np.isin(one, (0, 1)).all() for one in others)
    is_whole = any(np.array_equal(one, array) for one in read)
    return not read or (is_whole and is_alone and array.dtype.kind in "iu")


def _shifted(forward: Forward, path: Path, axes: tuple[int, int]) -> Iterator[Ordered]:
    cells = np.moveaxis(forward.inputs[path], axes, (0, 1))
    size, length = cells.shape[:2]

    def arranged(array: Array, width: int) -> Array:
        array = np.moveaxis(array, 2, 1) if axes[1] == 2 and array.ndim > 2 else array
        shape = (width, size, -1) if axes[0] else (size, width, -1)
        return np.moveaxis(array.reshape(shape), axes[0], 0)

    for (target, counted), width in product(_targets(forward), (length, length - 1)):
        counted = counted if target.dtype.kind == "f" else counted & (target >= 0)
        for source in _channels(cells, target.size / (size * width)):
            scored = arranged(counted, width).max(2)
            if ahead := _horizon(source, arranged(target, width), scored):
                scored = np.pad(scored, ((0, 0), (0, length - width)))
                yield Ordered(path, axes, "its targets are its inputs, shifted", ahead, scored)


def _channels(cells: Array, count: float) -> list[Array]:
    """What a target with `count` numbers at each position may have been taken from."""
    cells = cells.reshape(*cells.shape[:2], -1)
    if count == cells.shape[2]:
        return [cells]
    if count != 1 or cells.shape[2] > _MOST:
        return []
    one_hot = cells.argmax(2)[..., None]
    return [one_hot, *np.split(cells, cells.shape[2], axis=2)]


def _horizon(source: Array, target: Array, counted: Array) -> int:
    """How many positions the target is ahead of the input, or 0."""
    source, target = source[:_MOST, :, :_MOST], target[:_MOST, :, :_MOST]
    length = source.shape[1]
    for ahead in range(1, min(length // 2, _LONGEST_HORIZON) + 1):
        counts, later = counted[:_MOST, : length - ahead], source[:, ahead:]
        matches = np.isclose(target[:, : length - ahead], later)[counts].min(1)
        is_new = (later != source[:, :-ahead])[counts].max(1)
        if is_new.sum() >= _LEAST_MATCHES and matches[is_new].mean() > 0.9:
            # The target may only repeat the input: a periodic series, or a field on a ring.
            repeats = np.isclose(target[:, -1:], source).min(2)
            is_repeat = repeats.any(1).all() if ahead > 1 else repeats[:, 0].all()
            return 0 if is_repeat and (ahead > 1 or source.dtype.kind == "f") else ahead
    return 0


def _teacher_forced(forward: Forward) -> Iterator[Ordered]:
    """A model that is given its targets, and reads them one position late."""
    for path, labels in forward.inputs.items():
        if labels.ndim != 2 or labels.dtype.kind != "i" or labels.shape[1] < 3:
            continue
        if not any(np.array_equal(t.ravel(), labels.ravel()) for t, _ in _targets(forward)):
            continue
        made = (v.array for v in values_of(forward.trace) if v.op and v.shape == labels.shape)
        counted = np.asarray(labels >= 0)
        if any(
            _horizon(a[..., None], labels[..., None], counted) == 1 for a in made if a is not None
        ):
            yield Ordered(path, (0, 1), "it reads its targets one position late", 0, counted)


def _sign(forward: Forward, path: Path, axes: tuple[int, int]) -> str:
    shape, trace = forward.inputs[path].shape, forward.trace
    length = shape[axes[1]]
    attention = [op for op in trace.ops.values() if attends(op)]
    queries = [op.inputs[0] for op in attention if op.args.get("is_causal")]
    if any(query.shape[-2] == length for query in queries) and shape[axes[0]] != length:
        return "its attention is told to be causal"
    behind = ancestors(*(value for op in attention for value in op.inputs))
    squares = (v.array for v in behind if v.shape[-2:] == (length, length) and v.array is not None)
    # Two masks that meet at the diagonal are for the two directions.
    if len({*map(boundary_of, squares)} - {None}) == 1:
        return "it builds a triangular mask"
    convolved = (op.inputs[0] for op in trace.ops.values() if op.kind is Kind.CONV)
    if any(_pads_before(value.op, length) for value in convolved):
        return "it pads a convolution on the left alone"
    return ""


def _pads_before(op: Op | None, length: int) -> bool:
    while op and op.kind is Kind.RESHAPE:
        op = op.inputs[0].op
    if op is None or op.kind is not Kind.PAD:
        return False
    given, made = op.inputs[0].array, op.outputs[0].array
    if given is None or made is None or not walks.fits(given, made):
        return False
    grown = [old for old, new in zip(given.shape, made.shape, strict=True) if new > old]
    return grown == [length] and np.array_equal(walks.block(made, given, "end"), given)
