"""Finds the next round at which a test such as `step % 1000 == 0` comes true."""

import ast
from collections.abc import Collection, Iterator
from types import FrameType
from typing import Any

from nnvet.model.location import Span
from nnvet.source.loops import NUMBER, Conditions


def next_milestone(
    conditions: Conditions, frame: FrameType, ahead: range, done: Collection[Span]
) -> tuple[int, list[Span]] | None:
    """The first number of `ahead` that meets a condition not `done`, and the tests it meets."""
    names = {**frame.f_globals, **frame.f_locals}
    met: dict[int, list[Span]] = {}
    for line, test in conditions:
        span = Span(frame.f_code.co_filename, line)
        if span not in done:
            candidates = sorted(set(_candidates(test, names, ahead.start)))
            numbers = (number for number in candidates if number in ahead)
            first = next((n for n in numbers if _value(test, {**names, NUMBER: n}, bool)), None)
            if first is not None:
                met.setdefault(first, []).append(span)
    return min(met.items()) if met else None


def _candidates(test: str, names: dict[str, Any], start: int) -> Iterator[int]:
    """A test can change only near the numbers in it, or near their multiples."""
    yield start
    for node in ast.walk(ast.parse(test, mode="eval")):
        if isinstance(node, ast.expr) and NUMBER not in (text := ast.unparse(node)):
            for number in _value(text, names, _integers) or ():
                multiple = start - start % number
                for centre in (number, multiple, multiple + number, multiple + 2 * number):
                    yield from (centre - 1, centre, centre + 1)


def _integers(value: Any) -> list[int]:
    parts = value if isinstance(value, list | tuple | set) and len(value) < 100 else [value]
    return [int(part) for part in parts if isinstance(part, int | float) and part >= 1]


def _value(text: str, names: dict[str, Any], convert: Any) -> Any:
    """`text` is the script's own, and calls nothing. It may use a name that is not yet bound."""
    try:
        return convert(eval(text, names))
    except Exception:
        return None
