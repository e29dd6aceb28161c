"""The arrays that the user's variables held when the script died."""

import inspect
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from nnvet.analysis.trees import CONTAINERS, parts
from nnvet.model.graph import UNKNOWN, Value
from nnvet.source.frames import frames_of_error, is_users

MOST_OBJECTS = 50_000  # that are looked at under one variable
_WIDTHS = {"bool": 1, "half": 2, "double": 8}

ValueOf = Callable[[object], Value | None]


def arrays_by_variable(error: BaseException, value_of: ValueOf) -> dict[str, list[Value]]:
    """An array counts for the first variable that reaches it, from the outermost frame in."""
    held: dict[str, list[Value]] = {}
    seen: dict[int, object] = {}
    frames = [frame for frame in frames_of_error(error) if is_users(frame.f_code.co_filename)]
    for frame in reversed(frames):
        for name, thing in (frame.f_globals | frame.f_locals).items():
            with suppress(Exception):  # a proxy may refuse to be looked into
                if not name.startswith("__") and (arrays := list(_arrays(thing, value_of, seen))):
                    held.setdefault(name, []).extend(arrays)
    return held


def _arrays(root: object, value_of: ValueOf, seen: dict[int, object]) -> Iterator[Value]:
    waiting = deque([root])
    for _ in range(MOST_OBJECTS):
        if not waiting:
            return
        if id(thing := waiting.popleft()) in seen:
            continue
        seen[id(thing)] = thing
        if isinstance(thing, np.ndarray):
            yield Value(thing.shape, thing.dtype.name)
        elif value := value_of(thing):
            yield value
        else:
            waiting += islice(_parts(thing), MOST_OBJECTS - len(waiting))


def _parts(thing: object) -> Iterable[object]:
    if isinstance(thing, CONTAINERS):
        return (part for _, part in parts(thing))
    is_code = inspect.ismodule(thing) or inspect.isclass(thing) or inspect.isroutine(thing)
    return () if is_code else getattr(thing, "__dict__", {}).values()


def width_of(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return max(int(bits[0]) // 8, 1) if bits else _WIDTHS.get(dtype, 4)


def count_of(values: Iterable[Value]) -> int:
    return sum(math.prod(value.shape) for value in values if UNKNOWN not in value.shape)


def bytes_of(values: Iterable[Value]) -> int:
    return sum(count_of([value]) * width_of(value.dtype) for value in values)
