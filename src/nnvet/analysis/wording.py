"""Phrases that rules share."""

from collections.abc import Iterable

from nnvet.model.graph import UNKNOWN, Shape


def listed(words: Iterable[object], most: int = 8) -> str:
    """`a, b and c`."""
    names = [str(word) for word in words]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    """`1 step`, `2,000 steps`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def shape_text(shape: Shape) -> str:
    return str(tuple(None if size == UNKNOWN else size for size in shape))
