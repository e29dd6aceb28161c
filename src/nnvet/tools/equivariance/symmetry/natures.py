"""Recognises the plain ways in which a hidden value can follow a transform."""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from itertools import combinations

import numpy as np

from nnvet.analysis.distance import difference
from nnvet.analysis.trees import Array
from nnvet.tools.equivariance.symmetry.groups import Family, Transform
from nnvet.tools.equivariance.symmetry.measures import labellings
from nnvet.tools.equivariance.symmetry.words import Word

_ALIKE = 1e-4  # natures differ by far more than this, in any precision


class Nature(StrEnum):
    INVARIANT = auto()
    PSEUDOSCALAR = auto()
    VECTOR = auto()
    PSEUDOVECTOR = auto()
    POINT = auto()
    SET = auto()
    INDICES = auto()  # into a set
    IMAGE = auto()
    OTHER = auto()


def alike(first: Array, second: Array) -> bool:
    return difference(first, second) < _ALIKE


def nature_of(runs: Sequence[Array], probe: Transform, transform: Transform) -> Nature:
    """Of a value that differs among its `runs` on x, a.x, g.x and g.a.x."""
    plain, probed, moved, _ = runs
    pairs = ((probe, probed), (transform, moved))
    if transform.family is Family.TRANSLATION and not alike(plain, moved):
        return Nature.POINT
    if plain.dtype.kind == "f" and alike(plain, probed) and alike(-plain, moved):
        return Nature.PSEUDOSCALAR
    readings = list(_readings(plain, transform))
    for nature, word in readings:
        if all(alike(word.act(one, plain), result) for one, result in pairs):
            return nature
    for word in (Word.parse("invariant"), *(word for _, word in readings)):
        if all(_is_relabelled(word.act(one, plain), one, result) for one, result in pairs):
            return Nature.INDICES
    return Nature.OTHER


def marks_places(array: Array, transform: Transform) -> bool:
    """Whether a value that never moves would have to, since its places differ from one another."""
    readings = _readings(array, transform)
    places = (word for nature, word in readings if nature in (Nature.SET, Nature.IMAGE))
    return any(not alike(word.act(transform, array), array) for word in places)


def _is_relabelled(array: Array, transform: Transform, result: Array) -> bool:
    return any(np.array_equal(one, result) for one in labellings(array, transform)[1:])


def _readings(array: Array, transform: Transform) -> Iterator[tuple[Nature, Word]]:
    if transform.orders:
        sets = [axis for axis, size in enumerate(array.shape) if size in transform.orders]
        for count in (1, 2, 3):
            yield from ((Nature.SET, Word("set", "set", one)) for one in combinations(sets, count))
        return
    for axis, size in enumerate(array.shape):
        if size in (2, 3) and array.dtype.kind == "f":
            yield Nature.VECTOR, Word("vector", "vector", (axis,))
            yield Nature.PSEUDOVECTOR, Word("pseudovector", "pseudovector", (axis,))
        if axis and min(size, array.shape[axis - 1]) > 1:
            yield Nature.IMAGE, Word("image", "image", (axis - 1, axis))
