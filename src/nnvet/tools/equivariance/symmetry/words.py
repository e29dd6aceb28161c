"""The words that describe an input or an output, and how a transform acts under each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from nnvet.analysis.irreps import (
    MOST_DEGREE,
    Block,
    act_on_irreps,
    parse_irreps,
    split_blocks,
    width_of,
)
from nnvet.analysis.trees import Array
from nnvet.model.errors import InputError
from nnvet.tools.equivariance.symmetry.groups import Group, Transform

_PLAIN: dict[str, tuple[int, ...]] = {  # with the axes that each has, unless it names others
    **dict.fromkeys(("invariant", "pseudoscalar", "any"), ()),
    **dict.fromkeys(("point", "vector", "pseudovector", "edges"), (-1,)),
    **dict.fromkeys(("tensor", "image"), (-2, -1)),
}
_WITH_AXES = re.compile(r"(set|image|edges|tensor|point|vector|pseudovector):(-?\d+(?:,-?\d+)*)")
_AS_IRREP = {"invariant": "0e", "pseudovector": "1e", "vector": "1o", "point": "1o"}
_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])  # the place of each element of a tensor


@dataclass(frozen=True)
class Word:
    text: str
    kind: str
    axes: tuple[int, ...] = (-1,)  # those that it acts along
    blocks: list[Block] = field(default_factory=list)
    points: tuple[int, ...] = ()  # the blocks that a translation moves

    @classmethod
    def parse(cls, text: str) -> "Word":
        if text in _PLAIN:
            return cls(text, text, _PLAIN[text])
        if found := _WITH_AXES.fullmatch(text):
            return cls(text, found[1], tuple(map(int, found[2].split(","))))
        if blocks := parse_irreps(re.sub("|".join(_AS_IRREP), lambda m: _AS_IRREP[m[0]], text)):
            if max(block.degree for block in blocks) > MOST_DEGREE:
                raise InputError(f"the irreps {text!r} go beyond degree {MOST_DEGREE}")
            points = tuple(n for n, term in enumerate(text.split("+")) if "point" in term)
            return cls(text, "irreps", blocks=blocks, points=points)
        raise InputError(
            f"unknown word {text!r}: use {', '.join(_PLAIN)}, vector:K, image:H,W, set:K, "
            "or irreps such as 1x0e+2x1o"
        )

    @classmethod
    def along(cls, kind: str, axes: Iterable[int], rank: int) -> "Word":
        """With its axes left out where they are the usual ones."""
        axes = tuple(axes)
        is_usual = tuple(axis - rank for axis in axes) == _PLAIN.get(kind)
        return cls.parse(kind if is_usual else f"{kind}:{','.join(map(str, axes))}")

    @classmethod
    def joined(cls, terms: Iterable[str]) -> "Word":
        """Of these irreps, points and vectors, side by side on the last axis."""
        return cls.parse("+".join(f"{len(list(run))}x{term}" for term, run in groupby(terms)))

    @property
    def has_points(self) -> bool:
        return self.kind == "point" or bool(self.points)

    def misfit(self, array: Array, group: Group) -> str | None:
        """Why this word cannot describe `array` under `group`, if it cannot."""
        if self.kind in ("invariant", "any"):
            return None
        if self.kind not in group.words:
            return f"{group.name} acts only on {', '.join(group.words)}"
        if not all(-array.ndim <= axis < array.ndim for axis in self.axes):
            return "it has too few axes"
        if self.kind == "image" and len({axis % array.ndim for axis in self.axes}) != 2:
            return "an image has two axes"
        if self.kind == "edges" and array.dtype.kind not in "iu":
            return "an edge index holds integers"
        if self.kind in ("image", "set", "edges", "pseudoscalar"):
            return None
        sizes = {width_of(self.blocks)} if self.blocks else {group.dimensions, 3}
        if len(self.axes) != 1 and self.kind != "tensor":
            return "xyz lie on one axis"
        sizes = {6, 9} if self.kind == "tensor" and len(self.axes) == 1 else sizes
        for axis in (axis for axis in self.axes if array.shape[axis] not in sizes):
            name = "last axis" if axis == -1 else f"axis {axis}"
            return f"its {name} must have the size {' or '.join(map(str, sorted(sizes)))}"
        return None if array.dtype.kind in "fc" else "it must hold floating-point numbers"

    def act(self, transform: Transform, array: Array) -> Array:
        match self.kind:
            case "invariant" | "any":
                return array
            case "pseudoscalar":
                return array if np.linalg.det(transform.matrix) > 0 else -array
            case "set":
                for axis in self.axes:
                    array = array.take(transform.orders[array.shape[axis]], axis)
                return array
            case "edges":
                for axis in (axis for axis in self.axes if array.shape[axis] in transform.orders):
                    array = array.take(transform.orders[array.shape[axis]], axis)
                return relabelled(array, next(iter(transform.orders.values())))
            case "image":
                return self._move_image(transform, array)
            case "irreps":
                moved = act_on_irreps(self.blocks, transform.matrix, array)
                for n in self.points:
                    shift = np.tile(transform.offset, self.blocks[n].copies)
                    split_blocks(self.blocks, moved)[n] += shift
                return moved
        move = _move_flat if self.kind == "tensor" and len(self.axes) == 1 else self._move_xyz
        for axis in self.axes:
            array = move(transform, array.swapaxes(axis, -1)).swapaxes(axis, -1)
        return array

    def _move_xyz(self, transform: Transform, array: Array) -> Array:
        size = array.shape[-1]
        turned: Array = array @ transform.matrix[:size, :size].T
        if self.kind == "pseudovector":
            return turned if np.linalg.det(transform.matrix) > 0 else -turned
        return turned + transform.offset[:size] if self.kind == "point" else turned

    def _move_image(self, transform: Transform, array: Array) -> Array:
        """Images are read as they are shown: x runs to the right, and y upwards."""
        down, right = self.axes
        (xx, xy), (yx, yy) = transform.matrix[:2, :2].round()
        if xx == 0:
            array, xx, yy = array.swapaxes(down, right), -xy, -yx
        array = np.flip(array, tuple(axis for axis, sign in ((right, xx), (down, yy)) if sign < 0))
        sizes = [array.shape[axis] for axis in self.axes]
        return np.roll(array, np.multiply(transform.shift, sizes).round().astype(int), self.axes)


INVARIANT, ANY = Word.parse("invariant"), Word.parse("any")


def _move_flat(transform: Transform, array: Array) -> Array:
    """Tensors that are stored as 9 numbers, or as 6 in Voigt's order."""
    places = _VOIGT if array.shape[-1] == 6 else np.arange(9).reshape(3, 3)
    moved = np.empty_like(array)
    moved[..., places] = transform.matrix @ array[..., places] @ transform.matrix.T
    return moved


def relabelled(indices: Array, order: Array) -> Array:
    """`indices` into a set, after its members were put in `order`. Padding stays as it is."""
    is_member = (indices >= 0) & (indices < len(order))
    return np.where(is_member, np.argsort(order).take(indices, mode="clip"), indices).astype(
        indices.dtype
    )
