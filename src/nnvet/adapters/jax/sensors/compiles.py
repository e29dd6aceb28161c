"""Counts how often each line's calls of a jitted function are compiled, and why."""

import reprlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.programs import Program, is_users_function
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.tape import Run
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.jax_events import Compiled
from nnvet.model.location import NOWHERE, Site
from nnvet.source.arguments import bind
from nnvet.source.frames import current_site

CHECK = "jax-recompilation"
MOST_PLACES = 500  # more than a script has lines that compile; it only bounds memory


@dataclass(eq=False)
class Signature:
    """What a function was traced for."""

    jit: int = 0  # tells one application of `jit` from another
    jitted: Site = NOWHERE
    static: Mapping[str, str] = field(default_factory=dict)
    shapes: Mapping[str, str] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)
    latest: tuple[Site, Compiled] | None = None  # where it was last called, and the count there


class Compiles:
    def __init__(self, recorder: Recorder) -> None:
        self._record = recorder.record
        self._hooks = recorder.hooks
        self._jits: dict[int, tuple[int, Site]] = {}  # by the `id` of what JAX knows of each
        self._count = 0
        self._places: dict[tuple[str, Site], tuple[Compiled, Signature]] = {}

    def watch(self, patches: Patches) -> None:
        _compat.hook(patches, "apply jit", self._hooks.around(CHECK, self._apply))

    def _apply(self, proceed: Proceed, function: Any, info: Any) -> None:
        self._count += 1
        self._jits[id(info)] = self._count, current_site()
        if len(self._jits) > 4 * MOST_PLACES:
            self._jits.pop(next(iter(self._jits)), None)

    def traced(self, program: Program, function: Any, info: Any, args: Any, kwargs: Any) -> None:
        if Signature in program.memory:
            return
        static = _compat.static_arguments(info, bind(function, args, kwargs), len(args))
        static = static if is_users_function(function) else {}
        shapes = zip(program.names, program.given, strict=False)
        program.memory[Signature] = Signature(
            *self._jits.get(id(info), (0, NOWHERE)),
            {name: _text(thing) for name, thing in static.items()},
            {name: str(getattr(kind, "shape", ())) for name, kind in shapes},
        )

    def called(self, run: Run, program: Program) -> None:
        signature = program.memory.get(Signature)
        if signature and signature.latest and signature.latest[0] is run.site:
            signature.latest[1].calls += 1
            return
        if signature is None or not program.is_users or program.is_ahead_of_time:
            return
        key = program.name, run.site
        known = self._places.get(key)
        if known is None and len(self._places) >= MOST_PLACES:
            return
        event, last = known or (Compiled(program.name, run.site), signature)
        event.calls += 1
        signature.latest = run.site, event
        if program.calls == 1:
            self._record.passed(CHECK)
            event.compiles += 1
            event.seconds += time.perf_counter() - signature.started
            event.jitted, event.trains = signature.jitted, program.trains
            if last is not signature:
                reason, event.changed = _difference(last, signature)
                event.reasons[reason] = event.reasons.get(reason, 0) + 1
        if known is None or program.calls == 1:
            self._places[key] = event, signature

    def finish(self) -> None:
        for event, _ in self._places.values():
            self._record.emit(event)


def _difference(old: Signature, new: Signature) -> tuple[str, dict[str, tuple[str, str]]]:
    if shapes := _changed(old.shapes, new.shapes):
        # A new function for new shapes is another model, as in a sweep.
        return ("shape", shapes) if old.jit == new.jit else ("model", {})
    if old.jit != new.jit:
        return "function", {}
    static = _changed(old.static, new.static)
    return ("static", static) if static else ("structure", {})


def _changed(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    return {name: (old[name], now) for name, now in new.items() if old.get(name, now) != now}


def _text(thing: object) -> str:
    """Runs none of the script's own code, as `repr` would."""
    leaves = jax.tree.leaves(thing) if type(thing) in (tuple, list, dict) else [thing]
    if all(type(leaf) in (int, float, bool, str) for leaf in leaves):
        return reprlib.repr(thing)
    return f"the {type(thing).__name__} at {id(thing):#x}"
