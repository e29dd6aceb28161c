"""Finds the random generators that a data set can draw from, and reads their states."""

import hashlib
import inspect
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch

from nnvet.analysis.trees import CONTAINERS, parts
from nnvet.model.location import Span
from nnvet.source.frames import is_users

MOST_OBJECTS = 400  # a data set and its transforms; the walk runs in each worker
MOST_ITEMS = 32  # a list of transforms fits, and one of samples is cut

GLOBAL: dict[str, Callable[[], object]] = {
    "NumPy's global generator": np.random.get_state,
    "Python's global generator": random.getstate,
    "PyTorch's global generator": lambda: torch.get_rng_state().numpy(),
}


class Reach:
    """What can be reached from a loader's parts through attributes, closures and globals."""

    def __init__(self, dataset: Any, collate: Any, initialiser: Any) -> None:
        self._readers = dict(GLOBAL)
        self._functions: list[FunctionType] = []
        self._initialiser = initialiser
        queue: list[tuple[str, Any]] = [("", dataset), ("", collate)]
        seen = {id(dataset), id(collate)}
        for name, thing in islice(queue, MOST_OBJECTS):
            if reader := _reader_of(thing):
                self._readers.setdefault(name, reader)
                continue
            if isinstance(thing, FunctionType) and is_users(thing.__code__.co_filename):
                self._functions.append(thing)
            for part_name, part in _parts(thing):
                if id(part) not in seen and not isinstance(part, int | float | str | torch.Tensor):
                    seen.add(id(part))
                    queue.append((part_name or name, part))

    def states(self) -> dict[str, str]:
        return {
            name: hashlib.sha1(pickle.dumps(read())).hexdigest()[:16]
            for name, read in self._readers.items()
        }

    def code(self, seeds_globally: bool) -> list[Span]:
        """A line in each scope of the user's that may make or seed a generator, likeliest first."""
        initialiser = getattr(self._initialiser, "func", self._initialiser)
        first = [initialiser] if isinstance(initialiser, FunctionType) else []
        codes = (function.__code__ for function in (*first, *self._functions))
        inside = [last_line(code) for code in codes if is_users(code.co_filename)]
        return inside if seeds_globally else [*inside, *(Span(one.file, 0) for one in inside[:1])]


def last_line(code: CodeType) -> Span:
    line = max((line for _, _, line in code.co_lines() if line), default=code.co_firstlineno)
    return Span(code.co_filename, line, function=code.co_qualname)


def _reader_of(thing: Any) -> Callable[[], object] | None:
    if isinstance(thing, np.random.Generator):
        return lambda: thing.bit_generator.state
    if isinstance(thing, np.random.RandomState):
        return None if thing is getattr(np.random.seed, "__self__", None) else thing.get_state
    if isinstance(thing, torch.Generator):
        return None if thing is torch.default_generator else lambda: thing.get_state().numpy()
    return thing.getstate if type(thing) is random.Random else None


def _parts(thing: Any) -> Iterator[tuple[str, Any]]:
    """Read without running any code of the user's."""
    if isinstance(thing, CONTAINERS):
        yield from (("", part) for _, part in islice(parts(thing), MOST_ITEMS))
    elif isinstance(thing, partial):
        yield from (("", thing.func), ("", thing.args), *thing.keywords.items())
    elif inspect.ismethod(thing):
        yield "", thing.__self__
    elif isinstance(thing, FunctionType):
        if is_users(thing.__code__.co_filename):
            used = inspect.getclosurevars(thing)
            yield from (*used.nonlocals.items(), *used.globals.items(), ("", thing.__defaults__))
    elif isinstance(thing, type):
        if is_users(getattr(sys.modules.get(thing.__module__), "__file__", None) or "<"):
            yield from (*vars(thing).items(), ("", thing.__bases__))
    elif not inspect.ismodule(thing):
        yield from islice(getattr(thing, "__dict__", {}).items(), 4 * MOST_ITEMS)
        yield "", type(thing)
