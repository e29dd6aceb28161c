"""One axis of one value, and the ways in which it can come from others."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from nnvet.model.graph import Value


@dataclass(frozen=True, slots=True)
class Axis:
    value: Value
    position: int  # never negative

    @classmethod
    def at(cls, value: Value, position: int) -> "Axis":
        """Takes a position from either end."""
        return cls(value, range(len(value.shape))[position])

    @property
    def size(self) -> int:
        return self.value.shape[self.position]


class Relation(StrEnum):
    KEPT = auto()  # the same size as each source
    MERGED = auto()  # a reshape multiplied the sources together
    SPLIT = auto()  # a reshape took a factor of the source
    REGROUPED = auto()  # a reshape cut across the sources
    JOINED = auto()  # the sum of the sources
    REPEATED = auto()  # a multiple of the source
    SLICED = auto()  # a part of the source
    SELECTED = auto()  # as many as the data chose, as under a mask
    SCALED = auto()  # by a convolution, a pooling or a resize
    PADDED = auto()
    CHANGED = auto()  # in a way that the record does not know
    NEW = auto()  # from no input


@dataclass(frozen=True, slots=True)
class Descent:
    relation: Relation
    sources: tuple[Axis, ...] = ()
    guessed: bool = False  # matched by size alone, since the op's kind says nothing


def axes_of(value: Value) -> list[Axis]:
    return [Axis(value, position) for position in range(len(value.shape))]


def chosen_axes(axis: Any, rank: int) -> list[int]:
    """The positions that an op's `axis` argument names."""
    if axis is None:
        return list(range(rank))
    chosen = axis if isinstance(axis, tuple | list) else [axis]
    return sorted({position % rank for position in chosen}) if rank else []


def following(source: Axis, size: int, otherwise: Relation) -> Descent:
    """The descent of an axis of `size` from its one source."""
    return Descent(Relation.KEPT if size == source.size else otherwise, (source,))


def kept(*sources: Axis) -> Descent:
    return Descent(Relation.KEPT if sources else Relation.NEW, sources)
