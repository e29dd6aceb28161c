"""The words that describe an input or an output, and how a transform acts under each."""

import re
from dataclasses import dataclass, field

import numpy as np

from nnvet.analysis.irreps import MOST_DEGREE, Block, act_on_irreps, parse_irreps, width_of
from nnvet.analysis.trees import Array
from nnvet.model.errors import InputError
from nnvet.tools.equivariance.symmetry.groups import Group, Transform

_PLAIN = ("invariant", "point", "vector", "pseudovector", "image", "edges")
_WITH_AXES = re.compile(r"(set|image|point|vector|pseudovector):(-?\d+(?:,-?\d+)*)")


@dataclass(frozen=True)
class Word:
    text: str
    kind: str
    axes: tuple[int, ...] = (-1,)  # those that it acts along
    blocks: list[Block] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str) -> "Word":
        if text in _PLAIN:
            return cls(text, text, {"image": (-2, -1), "invariant": ()}.get(text, (-1,)))
        if found := _WITH_AXES.fullmatch(text):
            return cls(text, found[1], tuple(map(int, found[2].split(","))))
        if blocks := parse_irreps(text):
            if max(block.degree for block in blocks) > MOST_DEGREE:
                raise InputError(f"the irreps {text!r} go beyond degree {MOST_DEGREE}")
            return cls(text, "irreps", blocks=blocks)
        raise InputError(
            f"unknown word {text!r}: use {', '.join(_PLAIN)}, vector:K, image:H,W, set:K, "
            "or irreps such as 1x0e+2x1o"
        )

    def misfit(self, array: Array, group: Group) -> str | None:
        """Why this word cannot describe `array` under `group`, if it cannot."""
        if self.kind == "invariant":
            return None
        if self.kind not in group.words:
            return f"{group.name} acts only on {', '.join(group.words)}"
        if not all(-array.ndim <= axis < array.ndim for axis in self.axes):
            return "it has too few axes"
        if self.kind == "image" and len({axis % array.ndim for axis in self.axes}) != 2:
            return "an image has two axes"
        if self.kind == "edges" and array.dtype.kind not in "iu":
            return "an edge index holds integers"
        if self.kind in ("image", "set", "edges"):
            return None
        sizes = {width_of(self.blocks)} if self.blocks else {group.dimensions, 3}
        if len(self.axes) != 1:
            return "xyz lie on one axis"
        if array.shape[self.axes[0]] not in sizes:
            axis = "last axis" if self.axes == (-1,) else f"axis {self.axes[0]}"
            return f"its {axis} must have the size {' or '.join(map(str, sorted(sizes)))}"
        return None if array.dtype.kind in "fc" else "it must hold floating-point numbers"

    def act(self, transform: Transform, array: Array) -> Array:
        match self.kind:
            case "invariant":
                return array
            case "set":
                for axis in self.axes:
                    array = array.take(transform.orders[array.shape[axis]], axis)
                return array
            case "edges":
                columns = transform.orders.get(array.shape[-1]) if self.axes else None
                array = array if columns is None else array.take(columns, -1)
                return relabelled(array, next(iter(transform.orders.values())))
            case "image":
                return self._move_image(transform, array)
            case "irreps":
                return act_on_irreps(self.blocks, transform.matrix, array)
        (axis,) = self.axes
        return self._move_xyz(transform, array.swapaxes(axis, -1)).swapaxes(axis, -1)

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


def relabelled(indices: Array, order: Array) -> Array:
    """`indices` into a set, after its members were put in `order`."""
    return np.argsort(order)[indices].astype(indices.dtype)
