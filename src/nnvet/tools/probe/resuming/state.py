"""A digest of each piece of state that the script's variables hold at one moment."""

import math
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from traceback import walk_stack
from types import SimpleNamespace
from typing import Any

import numpy as np

from nnvet.adapters.state import imported_states
from nnvet.analysis.trees import CONTAINERS, parts
from nnvet.model.graph import Shape
from nnvet.model.location import Span
from nnvet.source.frames import Author, author_of, is_users, users_frames

# Any piece of state has some small arrays, which change with the large ones. Data sets have none.
_MOST_ELEMENTS = 1 << 18
_MOST_PARTS = 400  # of one container: a model's weights fit, and a list of samples is cut
_MOST_DEPTH = 8  # an Optax state within a training state within an object
_NAMED_DEPTH = 2  # `self.state.opt_state`
_LIBRARY = Span("", 0)


@dataclass
class Piece:
    """What one variable holds, or one field of it."""

    name: str
    scope: Span  # the line at which its frame stands
    type: str = ""
    digest: int = 0  # of its arrays if it has any, and else of its numbers
    shapes: set[Shape] = field(default_factory=set)  # of its float arrays
    count: int | None = None  # if it is an integer
    is_object: bool = False  # with a state of its own, as a model or a scheduler has
    is_generator: bool = False
    is_optimizer: bool = False


State = dict[tuple[str, str], Piece]  # by function and name


class Reader:
    def __init__(self) -> None:
        self._states = imported_states()

    def read_stack(self) -> State:
        """The user's variables, and the global generators."""
        pieces: list[Piece] = []
        for frame in users_frames():
            code = frame.f_code
            scope = Span(code.co_filename, frame.f_lineno, function=code.co_qualname)
            for name, thing in list(frame.f_locals.items()):
                if not name.startswith("__"):
                    pieces += self._pieces(name, thing, scope, _NAMED_DEPTH)
        for library, one in self._states.items():
            if (state := one.random_state()) is not None:
                piece = Piece(f"{library}'s global generator", _LIBRARY, library, is_generator=True)
                pieces.append(self._digested(piece, state))
        return {(piece.scope.function, piece.name): piece for piece in pieces}

    def read_step(self, side: str, values: Iterable[Any]) -> State:
        """While a library's compiled step has the state, as on JAX, the variables are empty.

        A run that is judged has its weights back, so what it lacks of this is the optimizer's.
        """
        found = [part for value in values if isinstance(value, tuple) for part in value]
        piece = partial(Piece, "the optimizer's state", _LIBRARY, is_optimizer=True)
        return {(side, str(n)): self._digested(piece(), part) for n, part in enumerate(found)}

    def digest(self, thing: Any) -> int:
        return self._digested(Piece("", _LIBRARY), thing).digest

    def _pieces(self, name: str, thing: Any, scope: Span, depth: int) -> Iterator[Piece]:
        piece = Piece(name, scope, type(thing).__name__)
        if type(thing) is int:
            piece.count = thing
            yield piece
        elif (state := self._first("state_of", thing)) is not None:
            piece.is_object, piece.is_generator = True, _is_generator(thing)
            piece.is_optimizer = hasattr(thing, "param_groups") or hasattr(thing, "iterations")
            # A Keras model holds its optimizer.
            own = dict(parts(state)) if isinstance(state, dict) else {}
            for key in [key for key, part in own.items() if self._first("state_of", part)]:
                yield from self._pieces(f"{name}.{key}", own.pop(key), scope, 0)
            yield self._digested(piece, own or state)
        elif depth and (fields := self._fields(thing)):
            for key, part in fields:
                yield from self._pieces(name + key, part, scope, depth - 1)
        elif self._digested(piece, thing).shapes or piece.is_generator:
            yield piece

    def _fields(self, thing: Any) -> list[tuple[str, Any]]:
        """Of what gathers several pieces: a trainer, a training state, or a table of them."""
        home = getattr(sys.modules.get(type(thing).__module__), "__file__", None)
        if isinstance(thing, SimpleNamespace) or (home and is_users(home)):
            return [(f".{key}", part) for key, part in getattr(thing, "__dict__", {}).items()]
        if isinstance(thing, CONTAINERS):
            items = list(islice(parts(thing), _MOST_PARTS))
            has_objects = any(self._first("state_of", part) is not None for _, part in items)
            return [(f"[{key!r}]", part) for key, part in items] if has_objects else []
        children = self._first("children_of", thing) or {}
        return [(f".{key}", part) for key, part in children.items()]

    def _digested(self, piece: Piece, state: Any) -> Piece:
        arrays, numbers = 0, 1
        for leaf in islice(self._leaves(state, _MOST_DEPTH), 10 * _MOST_PARTS):
            if isinstance(leaf, int | float | np.number):
                numbers = zlib.crc32(repr(leaf).encode(), numbers)
            elif (stored := self._stored(leaf)) is not None:
                array = stored.array
                arrays = zlib.crc32(array.tobytes(), arrays)
                if array.dtype.kind == "f" or "float" in stored.dtype:
                    piece.shapes.add(array.shape)
                is_key = (array.dtype.name, array.shape) == ("uint32", (2,))
                piece.is_generator |= leaf is state and is_key
        piece.digest = arrays if piece.shapes else arrays ^ numbers
        return piece

    def _stored(self, leaf: Any) -> Any:
        with suppress(Exception):  # a donated array, or a variable that `fit` has emptied
            if math.prod(leaf.shape) <= _MOST_ELEMENTS:
                return self._first("to_stored", leaf)
        return None

    def _leaves(self, thing: Any, depth: int) -> Iterator[Any]:
        if isinstance(thing, CONTAINERS):
            inner = [part for _, part in islice(parts(thing), 2 * _MOST_PARTS)]
        elif isinstance(thing, int | float | str) or thing is None:
            inner = None
        elif (state := self._first("state_of", thing)) is not None:
            inner = [state]
        else:
            children = self._first("children_of", thing)
            inner = children and list(children.values())
        if inner is None:
            yield thing
        elif depth:
            for part in inner:
                yield from self._leaves(part, depth - 1)

    def _first(self, question: str, thing: Any) -> Any:
        for one in self._states.values():
            with suppress(Exception):  # the script's own `state_dict`, or a class and no object
                if (answer := getattr(one, question)(thing)) is not None:
                    return answer
        return None


def library_counts() -> State:
    """The integers of the libraries that are running, such as the epoch that `fit` is in."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return {
        (frame.f_code.co_qualname, name): Piece(name, _LIBRARY, count=thing)
        for frame in frames
        if author_of(frame.f_code.co_filename) is Author.LIBRARY
        for name, thing in frame.f_locals.items()
        if type(thing) is int
    }


def _is_generator(thing: Any) -> bool:
    """Of the objects that have a state, all others are models, or have a `state_dict`."""
    return not (hasattr(thing, "state_dict") or hasattr(thing, "variables"))
