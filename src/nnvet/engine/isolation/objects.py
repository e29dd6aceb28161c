"""Saves the Python objects that code is about to reach, so that they can be put back.

A model may lead to its trainer and all the data, so an attribute is followed only once a running
function has its name. That comes before the function's first statement, and so before any change.
"""

import array
import gc
import io
import random
import sys
import threading
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from dis import get_instructions
from functools import lru_cache, partial
from operator import is_, setitem
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, TypeVar

import numpy as np

from nnvet.engine.isolation.effects import Effects, Refused
from nnvet.source.frames import is_users

T = TypeVar("T")
# An adapter's say on an object: None if it is not its framework's. Otherwise it has protected the
# object, and gives what the code is to see in its place: a copy, or the object itself.
Guard = Callable[[Any, ExitStack], object | None]

MOST_OBJECTS = 500_000  # about two seconds' work
MOST_ARRAY_BYTES = 256 << 20  # in all; further arrays are made read-only instead

_ATOMS = frozenset([int, float, bool, complex, str, bytes, type(None), range, CodeType])
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
# Other threads change these as the replay runs, and must not be set back.
_THREADED = ("asyncio", "concurrent", "logging", "nnvet", "queue", "threading", "_thread")
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Thread, threading.Condition)
_SHARED = ("ctypes", "mmap", "multiprocessing")
# Code that has one of these names can reach an attribute whose own name it does not have.
_REFLECTION = frozenset(["getattr", "vars", "__dict__", "globals", "eval", "exec"])
_ABSENT = object()
_BUILT_IN: tuple[Any, ...] = (OrderedDict, dict, list, deque, set, tuple, frozenset)
_PLAIN = frozenset(_BUILT_IN)


@dataclass
class Reached:
    """What a run that was followed has shown of the code: enough to find the same objects again."""

    is_complete: bool = False
    names: set[str] = field(default_factory=set)
    functions: dict[CodeType, dict[str, Any]] = field(default_factory=dict)  # with their globals
    roots: dict[int, object] = field(default_factory=dict)  # that only a library's code led to


def _remembered(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """For what is asked of the same few classes and functions in every run."""
    return lru_cache(maxsize=4096)(function)


class SavedObjects:
    def __init__(
        self,
        undo: ExitStack,
        effects: Effects,
        guard: Guard,
        reached: Reached | None,
        is_strict: bool,
    ) -> None:
        self._reached = reached or Reached()
        self._is_repeated = reached is not None
        self._is_recalled = self._reached.is_complete
        # The run that was followed has already judged what the code does with what it reaches.
        self._refuses = is_strict and not self._is_recalled
        self._undo = undo
        self._effects = effects
        self._guard = guard
        self._seen: dict[int, tuple[object, object]] = {}  # by id: the object and its stand-in
        self._codes: set[CodeType] = set()
        self._names = self._reached.names
        self._waiting: defaultdict[str, list[object]] = defaultdict(list)  # owners, by attribute
        self._queue: list[Callable[[], None]] = []  # no recursion, however deep the objects go
        self._bytes = 0
        self._read_only: list[Any] = []
        self._empty: list[Any] = []  # most of a layer's containers are
        undo.callback(_make_writeable, self._read_only)
        undo.callback(_empty_again, self._empty)
        for held in (self._seen, self._waiting, self._queue):  # now, not at the next collection
            undo.callback(held.clear)

    def recall(self) -> None:
        for code, namespace in self._reached.functions.items():
            self._save_variables(code, namespace)
        self.reach(self._reached.roots.values())

    def enter(self, frame: FrameType, is_users: bool) -> None:
        """A function is about to run."""
        code = frame.f_code
        if code not in self._codes:
            self._codes.add(code)
            self._learn(code, frame.f_globals, is_users)
        if is_users:
            given = list(frame.f_locals.values())
            # An iterator that is passed as it is was made by the caller, or was reached already.
            self.reach(one for one in given if not issubclass(type(one), Iterator))
            if not _REFLECTION.isdisjoint(code.co_names):
                for owner in filter(_is_entered, given):
                    for name in _attributes(owner):
                        self._follow(owner, name)
                    if self._is_repeated:
                        self._know(_attributes(owner))
        self._work()

    def reach(self, things: Iterable[object]) -> None:
        for thing in things:
            self._visit(thing)
        self._work()

    def _learn(self, code: CodeType, namespace: dict[str, Any], is_users: bool) -> None:
        names = set(code.co_names)
        if is_users:
            names.update(word for word in code.co_consts if type(word) is str)
            self._reached.functions[code] = namespace
            self._save_variables(code, namespace)
            self._save_cells(code)
        for name in code.co_names:
            # A library's own variables are its caches, but it may draw from the script's streams.
            for thing in (namespace.get(name), sys.modules.get(name)):
                self._pass_through(thing)
        self._know(names)

    def _pass_through(self, thing: object) -> None:
        if _is_draw(thing) or (_is_module(thing) and _is_users(thing)):
            self._reached.roots[id(thing)] = thing
        if _is_module(thing) or _is_draw(thing):
            self._visit(thing)

    def _know(self, names: Iterable[str]) -> None:
        for name in set(names) - self._names:
            self._names.add(name)
            for owner in self._waiting.pop(name, ()):
                self._follow(owner, name)

    def _save_variables(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """The globals that `code` names."""
        steps = _variable_steps(code)
        for kind, name in steps:
            if kind in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                self._undo.callback(_put, namespace, name, namespace.get(name, _ABSENT))
        for kind, name in steps:
            if kind == "LOAD_GLOBAL" and name in namespace:
                self._swap(namespace[name], partial(_put, namespace, name))
            if (kind, name) == ("LOAD_GLOBAL", "globals"):
                self._visit(namespace)

    def _save_cells(self, code: CodeType) -> None:
        """The variables that `code` declares `nonlocal`."""
        steps = _variable_steps(code)
        if any(kind == "STORE_DEREF" and name in code.co_freevars for kind, name in steps):
            # A frame does not tell its function, which alone has the cells.
            for owner in gc.get_referrers(code):
                if type(owner) is FunctionType:
                    self.reach(owner.__closure__ or ())

    def _work(self) -> None:
        while self._queue:
            self._queue.pop()()

    def _visit(self, thing: Any) -> object:
        """Gives what the code is to see in the place of `thing`."""
        kind = type(thing)
        if kind in _ATOMS:
            return thing
        if id(thing) not in self._seen:
            if len(self._seen) >= MOST_OBJECTS:
                self._refuse(f"it can reach more than {MOST_OBJECTS:,} Python objects")
                return thing
            stand_in = None if kind in _PLAIN else self._guard(thing, self._undo)
            if kind in _PLAIN and not thing:
                self._empty.append(thing)
            elif stand_in is None:
                self._queue.append(partial(self._save, thing))
            else:
                self._seen[id(stand_in)] = (stand_in, stand_in)
            self._seen[id(thing)] = (thing, thing if stand_in is None else stand_in)
        return self._seen[id(thing)][1]

    def _refuse(self, why: str) -> None:
        if self._refuses:
            raise Refused(why)

    def _swap(self, thing: object, put: Callable[[object], None]) -> None:
        if (stand_in := self._visit(thing)) is not thing:
            self._undo.callback(put, thing)
            put(stand_in)

    def _follow(self, owner: Any, name: str) -> None:
        thing = _read(owner, name)
        if _is_module(owner) and not _is_users(owner):
            self._pass_through(thing)
        elif thing is not _ABSENT:
            self._swap(thing, partial(_write, owner, name))

    def _save(self, thing: Any) -> None:
        kind = type(thing)
        if kind in _PLAIN:
            self._save_items(thing)
        elif issubclass(kind, _GENERATORS):
            self._undo.callback(_generator_state(thing))
        elif issubclass(kind, np.ndarray):
            self._save_array(thing)
        elif issubclass(kind, io.IOBase):
            self._save_file(thing)
        elif kind is CellType:
            with suppress(ValueError):  # it is empty
                self._undo.callback(setattr, thing, "cell_contents", thing.cell_contents)
                self._swap(thing.cell_contents, partial(setattr, thing, "cell_contents"))
        elif issubclass(kind, Iterator) and not _is_entered(thing):
            self._refuse(f"it may move an iterator on ({kind.__name__})")
        elif str(kind.__module__).startswith(_SHARED):
            self._refuse(f"it uses what other processes share ({kind.__name__})")
        else:
            self._save_items(thing)
            self._save_attributes(thing)
            for part in _parts(thing):
                self._visit(part)
            if self._is_repeated and kind is FunctionType and _is_users(thing):
                # In a run that is followed, these come with the function's frame.
                for part in (*(thing.__closure__ or ()), thing.__defaults__, thing.__kwdefaults__):
                    self._visit(part)

    def _save_items(self, thing: Any) -> None:
        """By the built-in type's own methods, so that none of a subclass's code runs."""
        kind = _built_in_base(type(thing))
        if issubclass(type(thing), bytearray | array.array):
            self._undo.callback(setitem, thing, slice(None), thing[:])
        if kind is None:
            return
        items = _items(thing, kind)
        if kind not in (tuple, frozenset):
            self._undo.callback(_refill, thing, kind, items)
        if _ATOMS.issuperset(map(type, items)):
            return
        stand_ins = list(map(self._visit, items))
        if kind in (OrderedDict, dict):
            stand_ins[: len(items) // 2] = items[: len(items) // 2]
        if kind in (OrderedDict, dict, list, deque):
            _refill(thing, kind, stand_ins)

    def _save_attributes(self, owner: Any) -> None:
        is_library = _is_module(owner) and not _is_users(owner)
        if self._is_recalled if is_library else not _is_entered(owner):
            return
        held = _held(owner)
        if not is_library:
            self._undo.callback(_reset, owner, held)
        for name, thing in held.items():
            if (kind := type(thing)) in _ATOMS:
                continue
            is_empty = self._is_recalled and kind in _PLAIN and not thing
            if is_empty and id(thing) not in self._seen:
                self._seen[id(thing)] = (thing, thing)
                self._empty.append(thing)  # as `_visit` would, at a fraction of the cost
            elif name not in self._names:
                if not self._is_recalled:
                    self._waiting[name].append(owner)
            elif is_library:
                self._pass_through(thing)
            elif (stand_in := self._visit(thing)) is not thing:
                _write(owner, name, stand_in)

    def _save_array(self, thing: Any) -> None:
        if thing.dtype.hasobject:
            for item in thing.flat:
                self._visit(item)
        if not thing.flags.writeable:
            return
        if self._bytes + thing.nbytes > MOST_ARRAY_BYTES or isinstance(thing, np.memmap):
            thing.flags.writeable = False
            self._read_only.append(thing)
        else:
            self._bytes += thing.nbytes
            self._undo.callback(np.copyto, thing, thing.copy())

    def _save_file(self, file: Any) -> None:
        if file.closed:
            return
        if file.writable():
            self._effects.silence(file)
        if file.readable():
            if file.seekable():
                self._undo.callback(file.seek, file.tell())
            else:
                self._refuse("it may read from a stream")


@_remembered
def _variable_steps(code: CodeType) -> list[tuple[str, Any]]:
    steps = ((step.opname, step.argval) for step in get_instructions(code))
    return list(dict.fromkeys(one for one in steps if one[0].endswith(("_GLOBAL", "_DEREF"))))


@_remembered
def _built_in_base(kind: type) -> Any:
    return next((base for base in _BUILT_IN if issubclass(kind, base)), None)


@_remembered
def _users_bases(kind: type) -> tuple[type, ...]:
    return tuple(filter(_is_users, kind.__mro__))


def _is_module(thing: object) -> bool:
    return issubclass(type(thing), ModuleType)


def _is_draw(thing: object) -> bool:
    """Whether it is a method of a generator, as `random.random` and `np.random.normal` are."""
    is_bound = type(thing) in (MethodType, BuiltinMethodType)
    return is_bound and issubclass(type(thing.__self__), _GENERATORS)  # type: ignore[attr-defined]


def _generator_state(generator: Any) -> Callable[[], object]:
    if isinstance(generator, random.SystemRandom):
        return lambda: None
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    bits = getattr(generator, "bit_generator", generator)
    return partial(setattr, bits, "state", bits.state)


def _parts(thing: Any) -> Iterable[object]:
    """What an object leads to by no attribute of its own."""
    kind = type(thing)
    if kind in (MethodType, BuiltinMethodType):
        return [thing.__self__]
    if kind is partial:
        return [thing.func, thing.args, thing.keywords]
    if kind is weakref.ref:
        return [thing()]
    return _users_bases(thing if issubclass(kind, type) else kind)


def _is_users(definition: Any) -> bool:
    """Of a module, a class or a function."""
    module = definition if _is_module(definition) else sys.modules.get(str(definition.__module__))
    file, name = map(_namespace(module).get, ("__file__", "__name__"))
    return is_users(file) if isinstance(file, str) else name == "__main__"


def _is_entered(thing: Any) -> bool:
    """Whether it has attributes that are the script's to change."""
    kind = type(thing)
    if issubclass(kind, ModuleType | FunctionType | type):
        return _is_users(thing)
    if kind in _users_bases(kind):
        return True
    if str(kind.__module__).partition(".")[0] in _THREADED:
        return False
    kinds = set(map(type, _held(thing).values()))
    return bool(kinds) and not any(issubclass(one, _LOCKS) for one in kinds - _ATOMS - _PLAIN)


def _namespace(owner: Any) -> Any:
    """Past any `__getattr__` or `__getattribute__` of the script's."""
    if issubclass(type(owner), type):
        return type.__getattribute__(owner, "__dict__")
    try:
        return object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}


@_remembered
def _slots_of(owners: type) -> dict[str, Any]:
    classes = (kind for kind in owners.__mro__ if "__slots__" in vars(kind))
    fields = (field for kind in classes for field in vars(kind).items())
    return {name: slot for name, slot in fields if type(slot) is MemberDescriptorType}


def _attributes(owner: Any) -> list[str]:
    return [*_namespace(owner), *_slots_of(type(owner))]


def _held(owner: Any) -> dict[str, Any]:
    held = dict(_namespace(owner))
    for name in _slots_of(type(owner)):
        held[name] = _read(owner, name)
    return held


def _read(owner: Any, name: str) -> Any:
    if name in (namespace := _namespace(owner)):
        return namespace[name]
    try:
        return _slots_of(type(owner))[name].__get__(owner)
    except (KeyError, AttributeError):
        return _ABSENT


def _write(owner: Any, name: str, thing: object) -> None:
    if issubclass(type(owner), type):
        type.__delattr__(owner, name) if thing is _ABSENT else type.__setattr__(owner, name, thing)
    elif slot := _slots_of(type(owner)).get(name):
        slot.__delete__(owner) if thing is _ABSENT else slot.__set__(owner, thing)
    else:
        _put(_namespace(owner), name, thing)


def _put(namespace: dict[str, Any], name: str, thing: object) -> None:
    if thing is _ABSENT:
        namespace.pop(name, None)
    else:
        namespace[name] = thing


def _reset(owner: Any, saved: dict[str, Any]) -> None:
    now = _held(owner)
    if list(now) == list(saved) and all(map(is_, now.values(), saved.values())):
        return
    for name in {**saved, **now}:
        if _read(owner, name) is not (before := saved.get(name, _ABSENT)):
            _write(owner, name, before)


def _items(container: Any, kind: Any) -> list[Any]:
    """Of a mapping: its keys, and then its values."""
    if issubclass(kind, dict):
        return [*kind.keys(container), *kind.values(container)]
    return list(kind.__iter__(container))


def _refill(container: Any, kind: Any, items: list[Any]) -> None:
    now = _items(container, kind)
    if len(now) == len(items) and all(map(is_, now, items)):
        return
    if not issubclass(kind, dict):
        kind.clear(container)
        (kind.update if kind is set else kind.extend)(container, items)
        return
    count = len(items) // 2
    # A loop over the mapping may be in progress, and survives a change of values alone.
    if len(now) != len(items) or not all(map(is_, now[:count], items)):
        kind.clear(container)
    for key, item in zip(items[:count], items[count:], strict=True):
        kind.__setitem__(container, key, item)


def _empty_again(containers: list[Any]) -> None:
    for one in filter(None, containers):
        one.clear()


def _make_writeable(arrays: list[Any]) -> None:
    for one in sorted(arrays, key=lambda one: isinstance(one.base, np.ndarray)):  # views last
        one.flags.writeable = True
