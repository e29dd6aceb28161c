"""Notes the data that each of the user's statements reads and makes.

It evaluates the script's names, attributes and subscripts once more, so it is only for a rerun.
"""

import ast
import inspect
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from types import CodeType, FrameType
from typing import Any

import numpy as np

from nnvet.adapters.batches import as_numpy, is_array
from nnvet.analysis.trees import Array
from nnvet.model.location import Site, Span
from nnvet.source.frames import is_users, site_of
from nnvet.source.text import span_of, tree_of
from nnvet.tools.probe.base import Watched

_VISITS = 4  # of a statement in one call, and of a function from one place: a turn for each split
_MOST_SECONDS = 30  # of the recorder's own work
_MOST_BYTES = 1 << 30  # of copies; later arrays are only referred to
_MOST_PARTS = 32  # of a container that is no table
_DEPTH = 5  # a loader, a subset, a data set, its tuple, an array
_PLAIN = (str, bytes, int, float, type(None), type, type(sys), np.generic)
_REFERENCES = (ast.Name, ast.Attribute, ast.Subscript)


@dataclass(eq=False)
class Made:
    """One state of an array, a list, a table or an object that holds such things."""

    site: Site  # the statement that made or changed it, and its callers
    array: Array | None  # its numbers, unless it only holds other things
    parents: list["Made"]  # all that the statement read
    order: int
    step: int  # of training
    kind: str = ""  # the name of its type
    held: Sequence["Made"] = ()  # the data in a container, which are then its parents

    @property
    def span(self) -> Span | None:
        return self.site.span

    @property
    def numbers(self) -> Array:
        return np.empty(0) if self.array is None else self.array


@dataclass
class _Frame:
    callers: Site
    visits: Counter[ast.stmt] = field(default_factory=Counter)
    names: dict[str, Made] = field(default_factory=dict)  # what each last stood for
    statement: ast.stmt | None = None
    site: Site | None = None  # of that statement, if this visit is noted
    reads: list[Made] = field(default_factory=list)


class Recorder:
    def __init__(self, watched: Watched) -> None:
        self.made: list[Made] = []
        self._watched = watched
        self._known: dict[object, tuple[Any, object, Made]] = {}  # by id: the thing, and its state
        self._frames: dict[FrameType, _Frame] = {}
        self._calls: Counter[object] = Counter()
        self._reads: dict[tuple[tuple[str, int], ...], list[list[Made]]] = {}
        self._seconds, self._bytes = 0.0, 0
        sys.settrace(self._called)

    def stop(self) -> None:
        self._seconds = _MOST_SECONDS
        sys.settrace(None)

    def read_at(self, site: Site) -> list[Made]:
        return [made for reads in self._reads.get(_statements_of(site), []) for made in reads]

    def _called(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        is_inner = code.co_name.startswith("<") and code.co_name != "<module>"
        if is_inner or not is_users(code.co_filename) or not self._watched.calls.is_here():
            return None
        callers = site_of(frame.f_back)
        # A library draws from its training and its evaluation data set at the same place.
        is_method = code.co_argcount and "." in code.co_qualname.rpartition("<locals>.")[2]
        key = (id(code), callers, is_method and id(frame.f_locals.get(code.co_varnames[0])))
        self._calls[key] += 1
        if self._calls[key] > _VISITS:
            return None
        self._frames[frame] = _Frame(callers)
        return self._event(frame, event, None)

    def _event(self, frame: FrameType, event: str, result: Any) -> Any:
        state = self._frames.get(frame)
        if state is None or self._seconds >= _MOST_SECONDS:
            return None
        statement = _statements_in(frame.f_code.co_filename).get(frame.f_lineno)
        if event == "line" and statement and statement is not state.statement:
            state.visits[statement] += 1
            if state.site is None and state.visits[statement] > _VISITS:
                state.statement = statement
                return self._event
        elif event not in ("call", "return"):
            return self._event
        began = time.monotonic()
        with self._watched.record.shield("origins"), self._watched.calls.unwatched():
            self._end(frame, state)
            if event == "line" and statement:
                self._begin(frame, state, statement)
            else:
                self._hand_over(frame, state, event == "return", result)
        self._seconds += time.monotonic() - began
        return self._event

    def _begin(self, frame: FrameType, state: _Frame, statement: ast.stmt) -> None:
        state.statement, state.site, state.reads = statement, None, []
        if state.visits[statement] <= _VISITS:
            span = span_of(statement, Span.of_instruction(frame.f_code, 0))
            state.site = Site((span, *state.callers.frames))
            for node in _references(statement):
                state.reads += self._read(node, frame, state, state.site)
            self._reads.setdefault(_statements_of(state.site), []).append(state.reads)

    def _read(self, node: ast.expr, frame: FrameType, state: _Frame, site: Site) -> list[Made]:
        parts = [
            made for part in _references(node) for made in self._read(part, frame, state, site)
        ]
        is_target = isinstance(getattr(node, "ctx", None), ast.Store)
        if is_target and not isinstance(state.statement, ast.AugAssign):
            return parts
        thing = _value_of(node, frame)
        # The turns of a loop that were not noted did what the earlier ones did.
        known = self._known.get(id(thing))
        earlier = known[2] if known else state.names.get(_text_of(node))
        if earlier:
            made = self._note(thing, earlier.site, [earlier, *earlier.parents])
        else:
            made = self._note(thing, site, parts)
        return [made] if made else parts

    def _end(self, frame: FrameType, state: _Frame) -> None:
        """Anything that a statement names may have been changed by it."""
        for node in _named(state.statement) if state.site and state.statement else ():
            thing = _value_of(node, frame, is_slicing=False)
            if state.site and (made := self._note(thing, state.site, state.reads)):
                state.names[_text_of(node)] = made

    def _hand_over(self, frame: FrameType, state: _Frame, is_leaving: bool, result: Any) -> None:
        """Arguments are made by the caller's statement, which then reads the result."""
        outer = frame.f_back
        while outer and outer not in self._frames:
            outer = outer.f_back
        caller = self._frames[outer] if outer else _Frame(state.callers)
        if is_leaving:
            del self._frames[frame]
            if state.site and (made := self._note(result, state.site, state.reads)):
                caller.reads += [made] if caller.site else []
        elif frame.f_code.co_flags & inspect.CO_NEWLOCALS:
            for thing in list(frame.f_locals.values()):
                if id(thing) not in self._known:
                    self._note(thing, caller.site or state.callers, caller.reads)

    def _note(
        self, thing: Any, site: Site, reads: list[Made], depth: int = 0, key: object = None
    ) -> Made | None:
        """The present state of `thing`. If that is new, then `site` made it of `reads`."""
        if isinstance(thing, _PLAIN) or inspect.isroutine(thing):
            return None
        key = key or id(thing)
        known = self._known.get(key)
        if depth > _DEPTH:
            return known[2] if known else None
        is_long = isinstance(thing, list | tuple) and len(thing) > _MOST_PARTS
        state: object = (len(thing), *map(id, thing[:: len(thing) // 8])) if is_long else None
        if known and is_long and known[1] == state:
            return known[2]
        array = numbers_of(thing)
        array = _tags_of(thing) if array is None else array
        held = [
            made
            for name, part in (parts_of(thing) if array is None else ())
            if (made := self._note(part, site, reads, depth + 1, name and (key, name)))
        ]
        if not is_long:
            # An odd step visits every column of the usual widths alike.
            state = held if array is None else array.flat[:: array.size // 4096 | 1].tobytes()
        if known and known[1] == state:
            return known[2]
        if array is not None and self._bytes < _MOST_BYTES:
            array, self._bytes = array.copy(), self._bytes + array.nbytes
        step = self._watched.record.step
        # One statement may make two loaders, and each has only what it holds.
        held = [one for one in held if one.array is not None or one.held]
        made = Made(site, array, held or [*reads], len(self.made), step, type(thing).__name__, held)
        self.made.append(made)
        self._known[key] = thing, state, made
        return made


def numbers_of(thing: Any) -> Array | None:
    """Of an array, a table, or a list of numbers or of like rows."""
    with suppress(Exception):  # it may be anything
        if hasattr(type(thing), "select_dtypes"):
            thing = thing.select_dtypes(["number", "bool"]).to_numpy(float)
        elif isinstance(thing, range):
            thing = np.arange(thing.start, thing.stop, thing.step) if len(thing) < 1e7 else None
        elif isinstance(thing, list | tuple) and not _is_bundle(thing):
            thing = np.array([as_numpy(one) for one in thing] if is_array(thing[0]) else thing)
        array = as_numpy(thing, most=1 << 28) if is_array(thing) else None
        return array if array is not None and array.size else None
    return None


def _tags_of(things: Any) -> Array | None:
    """A number for each of a list's texts, ragged rows or graphs, by which its splits compare."""
    if not (isinstance(things, list) and things) or _has_records(things):
        return None
    if len(things) < 2 * _VISITS:  # such as a loader for each split
        return None
    tags = [hash(repr(one)) if isinstance(one, str | list) else id(one) >> 4 for one in things]
    return np.array([tag % 16_777_213 for tag in tags], np.float32)  # which holds these exactly


def _has_records(thing: Any) -> bool:
    return isinstance(thing, list) and bool(thing) and isinstance(thing[0], tuple | dict)


def _is_bundle(things: Any) -> bool:
    """Such as `(train, test)`, as opposed to the rows of one array."""
    first = things[0]
    return (isinstance(things, tuple) and not np.isscalar(first)) or (
        np.ndim(first) > 1 and (len(things) < _VISITS)
    )


def parts_of(thing: Any) -> Iterator[tuple[object, Any]]:
    """What a container holds. The fields of a list of records are new lists, and so have a name."""
    if _has_records(thing):
        names = thing[0] if isinstance(thing[0], dict) else range(len(thing[0]))
        with suppress(LookupError, TypeError):
            for name in islice(names, _MOST_PARTS):
                yield repr(name), [record[name] for record in thing]
        return
    if isinstance(thing, Mapping):
        thing = list(islice(thing.values(), _MOST_PARTS))
    elif not isinstance(thing, list | tuple):
        is_model = callable(thing) and not hasattr(type(thing), "__getitem__")
        attributes = dict(getattr(thing, "__dict__", {}))
        is_model |= hasattr(type(thing), "parameters") or "param_groups" in attributes
        thing = [] if is_model else list(attributes.values())
    yield from ((None, part) for part in islice(thing, _MOST_PARTS))


def _value_of(node: ast.expr, frame: FrameType, is_slicing: bool = True) -> Any:
    """None for a property of a model or an item of a data set, since these run code."""
    with suppress(Exception):
        if isinstance(node, ast.Subscript):
            whole = _value_of(node.value, frame, is_slicing)
            is_table = is_array(whole) or type(whole).__module__.startswith("pandas")
            is_plain = isinstance(whole, dict) or (is_slicing and isinstance(whole, list | tuple))
            if not (is_plain or (is_slicing and is_table)):
                return None
        elif isinstance(node, ast.Attribute):
            whole = _value_of(node.value, frame, is_slicing)
            return getattr(whole, node.attr) if is_slicing else vars(whole)[node.attr]
        return eval(_compiled(node), frame.f_globals, frame.f_locals)
    return None


@cache
def _text_of(node: ast.expr) -> str:
    return ast.unparse(node)


@cache
def _compiled(node: ast.expr) -> CodeType:
    return compile(_text_of(node), "<reference>", "eval")


@cache
def _references(whole: ast.AST) -> list[ast.expr]:
    """The outermost names, attributes and subscripts in it that call nothing but `len` or `int`."""
    found: list[ast.expr] = []
    for node in ast.iter_child_nodes(whole):
        calls = (one.func for one in ast.walk(node) if isinstance(one, ast.Call))
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            continue
        if isinstance(node, _REFERENCES) and all(_text_of(f) in ("len", "int") for f in calls):
            found.append(node)
        else:
            found += _references(node)
    return _without(found, getattr(whole, "generators", ()))


def _without(nodes: list[ast.expr], loops: Sequence[ast.AST]) -> list[ast.expr]:
    """The variable of a loop has no value yet as the loop begins."""
    targets = (loop.target for loop in loops if isinstance(loop, ast.For | ast.comprehension))
    own = {name.id for one in targets for name in ast.walk(one) if isinstance(name, ast.Name)}
    return [node for node in nodes if getattr(_named(node)[-1], "id", "") not in own]


@cache
def _named(whole: ast.AST) -> list[ast.expr]:
    """Each reference, and then what it is a part of."""
    if isinstance(whole, ast.Attribute | ast.Subscript):
        return [whole, *_named(whole.value)]
    if isinstance(whole, ast.Name):
        return [whole]
    return [node for one in _references(whole) for node in _named(one)]


@cache
def _statements_in(file: str) -> dict[int, ast.stmt]:
    """The innermost at each line."""
    tree = tree_of(file)
    found: dict[int, ast.stmt] = {}
    for one in (node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.stmt)):
        if (other := found.get(one.lineno)) and other.lineno == one.lineno:  # `a; b` counts as one
            both: Any = [*_references(other), *_without(_references(one), [other])]
            one = ast.copy_location(ast.Expr(ast.Tuple(both)), one)
        found |= dict.fromkeys(range(one.lineno, (one.end_lineno or 0) + 1), one)
    return found


def _statements_of(site: Site) -> tuple[tuple[str, int], ...]:
    found = ((span, _statements_in(span.file).get(span.line)) for span in site.spans)
    # A comprehension has a frame of its own, within its statement.
    return tuple(dict.fromkeys((span.file, one.lineno if one else 0) for span, one in found))
