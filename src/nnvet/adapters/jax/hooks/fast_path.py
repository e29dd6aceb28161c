"""Gives a function that is called again and again back to C++, and hears of each call afterwards.

JAX's way through Python costs a few microseconds for each array of the arguments.
"""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.programs import Program
from nnvet.adapters.jax.trace.recorder import CHECK, Recorder
from nnvet.adapters.threads import COMPUTES, TRAINS
from nnvet.hooks.patches import Patches

FIRST_CALLS = 8  # stay in Python, where a call's arguments can be read before it donates them

Listener = Callable[[Any, Program, Sequence[Any], Sequence[Any]], bool]


@dataclass(frozen=True, slots=True)
class _Shortcut:
    program: Program
    jitted: Any
    watcher: weakref.ref[Any]  # of the function, to forget this when that is gone


class FastPath:
    """C++ does not say which trace of a function it ran, so only one of each gets a shortcut."""

    def __init__(self, recorder: Recorder, heard: Listener) -> None:
        """`heard` gets a call's inputs and outputs, and says whether the next may go that way."""
        self._recorder = recorder
        self._heard = heard
        self._given: dict[int, _Shortcut] = {}
        self._can_hear = False

    def watch(self, patches: Patches) -> None:
        with suppress(AttributeError):  # then every call goes the slower way
            _compat.after_fast_calls(patches, self._recorder.hooks.callback(CHECK, self._ran))
            self._can_hear = True

    def is_taken(self, function: Any) -> bool:
        return id(function) in self._given

    def grant(self, function: Any, jitted: Any, program: Program) -> bool:
        """Whether this trace of `function` may be called from C++ from now on."""
        given, key = self._given, id(function)
        if program.calls < FIRST_CALLS or not self._can_hear:
            return False
        if key not in given:
            _compat.forget_fast_paths()
            watcher = weakref.ref(function, lambda _: given.pop(key, None))
            given[key] = _Shortcut(program, jitted, watcher)
        return given[key].program is program

    def _ran(self, caller: Any, args: Any, kwargs: Any, output: Any) -> None:
        """Runs for every call that C++ makes, JAX's own functions too, so it decides quickly."""
        shortcut = self._given.get(id(_compat.function_of(caller)))
        doing = TRAINS if shortcut and shortcut.program.trains else COMPUTES
        if shortcut is None or not self._recorder.threads.claims(doing) or self._recorder.paused:
            return
        arrays = _compat.inputs_of_call(caller, shortcut.jitted, args, kwargs)
        if not self._heard(shortcut.jitted, shortcut.program, arrays, jax.tree.leaves(output)):
            _compat.forget_fast_path(caller)
