"""Irreducible representations of O(3), in e3nn's notation and basis."""

import math
import re
from functools import cache
from typing import NamedTuple

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.model.location import Site, Span

MOST_DEGREE = 16  # beyond any in use, so that a slip of the hand is refused
_TERM = re.compile(r"(?:(\d+)x)?(\d+)([eo])")


class Block(NamedTuple):
    """Copies of one irrep, side by side."""

    copies: int
    degree: int
    parity: int

    @property
    def size(self) -> int:
        return self.copies * (2 * self.degree + 1)

    @property
    def irrep(self) -> str:
        return f"{self.degree}{'e' if self.parity > 0 else 'o'}"


def parse_irreps(text: str) -> list[Block] | None:
    terms = [_TERM.fullmatch(term.strip()) for term in text.split("+")]
    blocks = [Block(int(t[1] or 1), int(t[2]), 1 if t[3] == "e" else -1) for t in terms if t]
    return blocks if len(blocks) == len(terms) else None


def width_of(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks)


def written_at(built: Site, irreps: list[str]) -> Span | None:
    """The line that hands these irreps to a helper, if it spells them and the helper does not."""
    wanted = list(filter(None, map(parse_irreps, irreps)))
    for depth, (frame, span) in enumerate(zip(built.frames, built.spans, strict=True)):
        constants = frame[0].co_consts if isinstance(frame, tuple) else ()
        if any(isinstance(text, str) and parse_irreps(text) in wanted for text in constants):
            return span if depth else None
    return None


def split_blocks(blocks: list[Block], array: Array) -> list[Array]:
    return np.split(array, np.cumsum([block.size for block in blocks])[:-1], axis=-1)


def act_on_irreps(blocks: list[Block], matrix: Array, array: Array) -> Array:
    sign = round(np.linalg.det(matrix))
    matrices = {degree: _wigner(degree, sign * matrix) for degree in {b.degree for b in blocks}}
    moved = []
    for block, part in zip(blocks, split_blocks(blocks, array), strict=True):
        turned = part.reshape(-1, 2 * block.degree + 1) @ matrices[block.degree]
        moved.append(turned.reshape(part.shape) * (block.parity if sign < 0 else 1))
    return np.concatenate(moved, axis=-1)


def _wigner(degree: int, rotation: Array) -> Array:
    """The matrix that takes a row of harmonics at a point to those at the rotated point."""
    points, inverse = _samples(degree)
    matrix: Array = inverse @ _harmonics(degree, points @ rotation.T)
    return matrix


@cache
def _samples(degree: int) -> tuple[Array, Array]:
    points = np.random.default_rng(0).normal(size=(8 * degree + 4, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points, np.linalg.pinv(_harmonics(degree, points))


def _harmonics(degree: int, points: Array) -> Array:
    """Real spherical harmonics of unit vectors. In e3nn the polar axis is y."""
    x, y, z = points.T
    legendre = np.polynomial.Legendre.basis(degree)
    columns = []
    for order in range(-degree, degree + 1):
        m = abs(order)
        around = (z + 1j * x) ** m
        norm = math.sqrt((2 if m else 1) * math.factorial(degree - m) / math.factorial(degree + m))
        columns.append(norm * legendre.deriv(m)(y) * (around.imag if order < 0 else around.real))
    return np.stack(columns, axis=1)
