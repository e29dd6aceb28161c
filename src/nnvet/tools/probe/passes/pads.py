"""Recognises padding in a batch, and the signs that the script means it not to count."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnvet.analysis.trees import Array, Path
from nnvet.model.graph import Op, Value
from nnvet.tools.probe.passes.forward import Forward, is_mask, values_of
from nnvet.tools.probe.passes.walks import Side

LAYOUTS = ((0, 1), (1, 0), (0, 2))  # where the samples and the positions may lie
_MOST_FEATURES = 8192  # at one position; more are a row of an image
_COMPARISONS = ("eq", "ne", "gt", "lt")


@dataclass(frozen=True)
class Padded:
    path: Path
    axes: tuple[int, int]
    side: Side  # at which the real positions are
    lengths: Array
    width: int
    sign: str = ""  # that the script knows of it, among the model's inputs

    @property
    def real(self) -> Array:
        real = np.arange(self.width) < self.lengths[:, None]
        return real if self.side == "start" else real[:, ::-1]


def padded_inputs(forward: Forward) -> list[Padded]:
    found = (next(_paddings(forward, path), None) for path in forward.contents)
    return [one for one in found if one]


def _paddings(forward: Forward, path: Path) -> Iterator[Padded]:
    """The readings of one input, the surest first."""
    array = forward.inputs[path]
    others = [one for at, one in forward.inputs.items() if at != path and at not in forward.labels]
    sides: tuple[Side, ...] = ("start", "end")
    filled, unfilled = [], []
    for axes in (axes for axes in LAYOUTS if max(axes) < array.ndim):
        cells = np.moveaxis(array, axes, (0, 1)).reshape(*(array.shape[a] for a in axes), -1)
        width = cells.shape[1]
        for side in sides if width > 2 and cells.shape[2] <= _MOST_FEATURES else ():
            ordered = cells if side == "start" else cells[:, ::-1]
            runs = _lengths_before_fill(ordered)
            for sign, lengths in _stated_lengths(others, cells.shape[:2], side):
                padded = Padded(path, axes, side, lengths, width, sign)
                is_repeated = (width - runs).sum() > 1
                if is_repeated and (runs <= lengths).all() and (runs >= lengths - 1).mean() > 0.5:
                    yield padded
                elif side == "start" and lengths.max() >= width - 1:
                    unfilled.append(padded)
            # A symbol that only ends sequences, and at several lengths, is no part of them.
            is_fill = (ordered == ordered[runs.argmin(), -1]).all(2)
            is_own = is_fill.sum() <= 1.1 * (width - runs).sum() and runs.min() > 0
            if is_own and len(set(runs)) > 2 and runs.min() < width - 1:
                filled.append(Padded(path, axes, side, runs, width))
    yield from filled
    # Padding may hold anything, if a mask is there to hide it.
    yield from (one for one in unfilled if is_masked(forward, one))


def _lengths_before_fill(cells: Array) -> Array:
    """The fill is what the rows end in, and repeat, most often."""
    ends, rows = np.unique(cells[:, -1], axis=0, return_inverse=True)
    runs = np.cumprod((cells == cells[:, -1:]).all(2)[:, ::-1], 1).sum(1)
    fill = np.bincount(rows.ravel(), runs, len(ends)).argmax()
    return np.asarray(cells.shape[1] - runs * (rows.ravel() == fill))


def _stated_lengths(
    arrays: list[Array], shape: tuple[int, ...], side: Side
) -> Iterator[tuple[str, Array]]:
    for array in arrays:
        if array.shape in (shape[:1], (shape[0], 1)) and (array == np.round(array * 1.0)).all():
            readings = [("lengths", array.ravel().astype(int))]
        else:
            readings = [("a mask", lengths) for lengths in _masked_lengths(array, shape, side)]
        for sign, lengths in readings:
            if 0 < lengths.min() < shape[1] >= lengths.max() and len(set(lengths)) > 1:
                yield sign, lengths


def _masked_lengths(mask: Array, shape: tuple[int, ...], side: Side) -> Iterator[Array]:
    """Either of its two values may stand for padding."""
    if not is_mask(mask):
        return
    for real in (mask == mask.max(), mask == mask.min()):
        real = real.T if real.shape == shape[::-1] != shape else real.squeeze()
        if real.ndim > 2 and (real.shape[0], real.shape[-1]) == shape:  # between positions
            real = real.any(tuple(range(1, real.ndim - 1)))
        if real.shape == shape and (np.diff(real * (1 if side == "start" else -1)) <= 0).all():
            yield real.sum(1)


def is_masked(forward: Forward, padded: Padded) -> bool:
    """Whether the model holds a mask of the padding."""
    masks = (v.array for v in values_of(forward.trace) if v.dtype == "bool" and v.array is not None)
    found = (n for mask in masks for n in _masked_lengths(mask, padded.real.shape, padded.side))
    return any(np.array_equal(lengths, padded.lengths) for lengths in found)


def is_ignored(forward: Forward, padded: Padded) -> bool:
    """Whether the labels that do not count lie where the padding does, give or take a shift."""
    real = padded.real.T if padded.axes[0] else padded.real
    for loss in forward.batch.losses if forward.batch else ():
        counted = loss.target != loss.ignored if loss.weights is None else loss.weights != 0
        if counted.size == real.size and not counted.all():
            return bool((counted.reshape(real.shape) != real).sum() <= 2 * len(padded.lengths))
    return False


def looks_for_fill(op: Op, array: Array, padded: Padded) -> bool:
    """Whether one of the script's own ops compares such sequences with the symbol that pads."""
    if op.name not in _COMPARISONS or len(op.operands) != 2 or array.dtype.kind == "f":
        return False
    sequences, number = op.operands
    fill = np.moveaxis(array, padded.axes, (0, 1))[~padded.real].flat[0]
    is_alike = isinstance(sequences, Value) and sequences.dtype == array.dtype.name
    return is_alike and len(sequences.shape) == 2 and isinstance(number, int) and number == fill
