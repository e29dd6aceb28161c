"""Phrases that rules share: lists, counts, shapes, sizes and durations as people read them."""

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


def size_text(size: float) -> str:
    """`1.2 GB`."""
    return _scaled(size, {"PB": 1e15, "TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def duration_text(seconds: float) -> str:
    """`6 hours`, `12.5 ms`."""
    return _scaled(seconds, {"hours": 3600, "min": 60, "s": 1, "ms": 1e-3})


def _scaled(amount: float, units: dict[str, float]) -> str:
    """In the first of the falling `units` that `amount` reaches."""
    unit = next((unit for unit in units if amount >= units[unit]), list(units)[-1])
    return f"{amount / units[unit]:,.1f}".removesuffix(".0") + f" {unit}"
