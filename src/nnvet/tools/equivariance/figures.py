"""Pictures of an error: by angle, over an image, and along the data flow."""

import math

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.model.figures import Curve, Figure, Heatmap
from nnvet.tools.equivariance.bench import Bench, Measurement
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import SWEEP, Transform
from nnvet.tools.equivariance.symmetry.words import Word

_MOST_CELLS = 32  # along each side


def by_angle(rotations: list[Measurement]) -> list[Figure]:
    swept = sorted((one.transform.degrees, one.error) for one in rotations[:SWEEP])
    if not swept:
        return []
    angles, errors = zip(*swept, strict=True)
    return [Curve("Error by angle", "degrees", angles, {"error": errors}, min(errors) > 0)]


def of_breach(breach: Breach, bench: Bench) -> list[Figure]:
    """Where in the image the blamed op goes wrong, or else where the output does."""
    comparison, words = breach.comparison, bench.symmetry.outputs
    image = next((word for word in bench.symmetry.inputs.values() if word.kind == "image"), None)
    if image is None:
        return []
    places = {breach.name: (breach.value, image)}
    for path, word in words.items():
        if word.kind == "image":
            places.setdefault("the output", (comparison.trace.outputs[path], word))
    for name, (value, word) in places.items():
        runs = comparison.runs(value)
        cells = _error_map(runs[0], runs[2], word, comparison.transform) if runs else None
        if cells is not None:
            return [Heatmap(f"Error over the image after {name}: {_where(cells)}", _shrunk(cells))]
    return []


def _error_map(plain: Array, moved: Array, word: Word, transform: Transform) -> Array | None:
    if not all(-plain.ndim <= axis < plain.ndim and plain.shape[axis] > 2 for axis in word.axes):
        return None
    # A rotation may also permute the channels, which their sum of squares does not see.
    wanted, got = (
        np.moveaxis(abs(array) ** 2, word.axes, (0, 1))
        for array in (word.act(transform, plain), moved)
    )
    if wanted.shape != got.shape:
        return None
    cells: Array = abs((wanted - got).reshape(*got.shape[:2], -1).sum(axis=-1))
    return cells


def _where(cells: Array) -> str:
    """A cyclic shift moves the old border inwards, so a border fault also leaves a seam."""
    wrong = cells > 1e-4 * cells.max()
    inner = wrong[~wrong.all(axis=1)][:, ~wrong.all(axis=0)]
    return "at the border only" if inner.size and not inner.any() else "not only at the border"


def _shrunk(cells: Array) -> list[list[float]]:
    for axis, size in enumerate(cells.shape):
        cells = np.maximum.reduceat(cells, range(0, size, math.ceil(size / _MOST_CELLS)), axis)
    rows: list[list[float]] = cells.tolist()
    return rows
