"""The groups, each as families of transforms that are tested apart."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import partial

import numpy as np
from numpy.random import Generator

from nnvet.analysis.trees import Array
from nnvet.analysis.wording import listed

SWEEP = 11  # the rotations that come first go round one axis in even steps


class Family(StrEnum):
    ROTATION = auto()
    TRANSLATION = auto()
    MIRROR = auto()
    SHIFT = auto()
    PERMUTATION = auto()
    CUSTOM = auto()


@dataclass(frozen=True, eq=False)
class Transform:
    """One element of a group. Groups of the plane leave z alone."""

    family: Family
    label: str
    matrix: Array = field(default_factory=lambda: np.eye(3))
    offset: Array = field(default_factory=lambda: np.zeros(3))
    degrees: float = 0
    shift: tuple[float, float] = (0, 0)  # as shares of the height and the width
    orders: Mapping[int, Array] = field(default_factory=dict)  # for each size of set


@dataclass(frozen=True)
class Scene:
    """What a group needs to know of the arrays that it acts on."""

    spread: float  # of the points
    grid: tuple[int, int]  # the shifts along each axis that move every image by whole pixels
    sets: Mapping[int, Array]  # for each size of set, the segment that each member stays in


Sampler = Callable[[Generator, Scene], Iterator[Transform]]


def rotation(axis: Array, degrees: float) -> Transform:
    unit = axis / np.linalg.norm(axis)
    cross, angle = np.cross(np.eye(3), unit), np.radians(degrees)
    matrix = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    exact = matrix.round() if np.allclose(matrix, matrix.round(), atol=1e-12) else matrix
    label = f"a rotation by {degrees:.0f} degrees about {_text(unit)}"
    return Transform(Family.ROTATION, label, exact, degrees=degrees)


def _reflection(normal: Array) -> Transform:
    unit = normal / np.linalg.norm(normal)
    matrix = (np.eye(3) - 2 * np.outer(unit, unit)).round(15)
    return Transform(Family.MIRROR, f"a mirror along {_text(unit)}", matrix)


def _text(vector: Array) -> str:
    return f"({', '.join(f'{number:.2g}' for number in vector + 0.0)})"


def _direction(random: Generator, dimensions: int) -> Array:
    return np.pad(random.normal(size=dimensions), (0, 3 - dimensions))


def _rotations(dimensions: int, random: Generator, scene: Scene) -> Iterator[Transform]:
    def axis() -> Array:
        return random.normal(size=3) if dimensions == 3 else np.eye(3)[2]

    swept = axis()
    # In steps of 5 twelfths, so that any few of them are spread over the circle.
    yield from (rotation(swept, (150 * step + 7) % 360) for step in range(1, SWEEP + 1))
    while True:
        yield rotation(axis(), random.uniform(0, 360))


def _mirrors(dimensions: int, random: Generator, scene: Scene) -> Iterator[Transform]:
    if dimensions == 3:
        yield Transform(Family.MIRROR, "an inversion through the origin", -np.eye(3))
    while True:
        yield _reflection(_direction(random, dimensions))


def _translations(dimensions: int, random: Generator, scene: Scene) -> Iterator[Transform]:
    while True:
        offset = scene.spread * _direction(random, dimensions)
        yield Transform(Family.TRANSLATION, f"a translation by {_text(offset)}", offset=offset)


def _quarter_turns(random: Generator, scene: Scene) -> Iterator[Transform]:
    return (rotation(np.eye(3)[2], degrees) for degrees in (90, 180, 270))


def _flips(random: Generator, scene: Scene) -> Iterator[Transform]:
    normals = np.array([[1.0, 0, 0], [0, 1, 0], [1, 1, 0], [1, -1, 0]])
    return map(_reflection, normals)


def _shifts(random: Generator, scene: Scene) -> Iterator[Transform]:
    rows, columns = scene.grid
    while True:
        for down, right in ((1, 1), (1, 0), (0, 1), *random.integers(scene.grid, size=(97, 2))):
            label = f"a cyclic shift by {down}/{rows} of the height, {right}/{columns} of the width"
            yield Transform(Family.SHIFT, label, shift=(down / rows, right / columns))


def _permutations(random: Generator, scene: Scene) -> Iterator[Transform]:
    while True:
        orders = {}
        for size, segments in scene.sets.items():
            order, places = np.lexsort((random.random(size), segments)), np.arange(size)
            orders[size] = order if (order != places).any() else np.lexsort((-places, segments))
        yield Transform(Family.PERMUTATION, "a random permutation", orders=orders)


@dataclass(frozen=True)
class Group:
    name: str
    samplers: Mapping[Family, Sampler]
    words: tuple[str, ...]  # the kinds of word that it acts on
    dimensions: int = 2

    @property
    def moves_elements(self) -> bool:
        """Whether it rearranges the elements of a feature, rather than mixing them."""
        return not {"image", "set"}.isdisjoint(self.words)

    def only(self, families: Collection[Family]) -> "Group":
        """The part of it that these make up, under its own name if it has one."""
        samplers = {family: one for family, one in self.samplers.items() if family in families}
        traits = (samplers.keys(), self.words, self.dimensions)
        named = (
            g.name for g in GROUPS.values() if (g.samplers.keys(), g.words, g.dimensions) == traits
        )
        return replace(self, name=next(named, listed(f"{f}s" for f in samplers)), samplers=samplers)


def _euclidean(name: str, dimensions: int, mirrors: bool, translations: bool) -> Group:
    samplers: dict[Family, Sampler] = {Family.ROTATION: partial(_rotations, dimensions)}
    if translations:
        samplers[Family.TRANSLATION] = partial(_translations, dimensions)
    if mirrors:
        samplers[Family.MIRROR] = partial(_mirrors, dimensions)
    return Group(name, samplers, _GEOMETRIC, dimensions)


_GEOMETRIC = ("point", "vector", "pseudovector", "pseudoscalar", "tensor", "irreps")
GROUPS = {
    group.name: group
    for group in (
        *(
            _euclidean(f"{letters}{dimensions}", dimensions, "S" not in letters, "E" in letters)
            for dimensions in (3, 2)
            for letters in ("SO", "O", "SE", "E")
        ),
        Group("C4", {Family.ROTATION: _quarter_turns}, ("image", *_GEOMETRIC)),
        Group(
            "D4", {Family.ROTATION: _quarter_turns, Family.MIRROR: _flips}, ("image", *_GEOMETRIC)
        ),
        Group("shift2d", {Family.SHIFT: _shifts}, ("image",)),
        Group("permutation", {Family.PERMUTATION: _permutations}, ("set", "edges")),
    )
}
