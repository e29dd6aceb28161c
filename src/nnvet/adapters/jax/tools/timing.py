"""Times the parts of a JAX step for `nnvet profile`. Jitted functions keep their fast path."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, update_wrapper, wraps
from types import MethodType
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.tools.step_timing import time_pieces
from nnvet.adapters.stopwatch import Stopwatch
from nnvet.hooks.patches import Function, Patches
from nnvet.model.profile import Part

_SYNCS = ("item", "tolist", "__float__", "__format__", "__str__", "__array__")


def attach(stopwatch: Stopwatch, patches: Patches) -> None:
    stopwatch.tracers.append(lambda: not _compat.is_untransformed())
    stopwatch.waits.append(_wait)
    stopwatch.peaks.append(lambda: _peak_bytes() if stopwatch.is_asynchronous else 0)
    calls: list[_Jitted] = []  # in progress, outermost first

    def jitting(original: Function) -> Function:
        def jit(*args: Any, **kwargs: Any) -> Any:
            if not args:
                return partial(jit, **kwargs)
            return _Jitted(original(*args, **kwargs), stopwatch, calls)

        return jit

    for name in ("jit", "pmap"):
        patches.wrap(jax, name, jitting)
    for name in ("grad", "value_and_grad"):
        patches.wrap(jax, name, partial(_differentiating, stopwatch, calls))
    for name in _SYNCS:
        patches.wrap(_compat.array_class(), name, stopwatch.syncing)


def _wait(arrays: object) -> bool:
    found = [leaf for leaf in jax.tree.leaves(arrays) if isinstance(leaf, jax.Array)]
    with suppress(RuntimeError):  # one was donated
        jax.block_until_ready(found)
    return bool(found)


def _peak_bytes() -> int:
    statistics = (device.memory_stats() or {} for device in jax.local_devices())
    return max(int(one.get("peak_bytes_in_use", 0)) for one in statistics)


class _Jitted:
    """Stands in for a jitted function. One that takes a gradient is a training step."""

    def __init__(self, jitted: Any, stopwatch: Stopwatch, calls: list["_Jitted"]) -> None:
        self._jitted, self._stopwatch, self._calls = jitted, stopwatch, calls
        self.trains = self._is_split = False
        update_wrapper(self, jitted, updated=())
        self.__wrapped__ = getattr(jitted, "__wrapped__", jitted)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._jitted, name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return self._jitted.__reduce_ex__(2)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        stopwatch, call = self._stopwatch, partial(self._jitted, *args, **kwargs)
        if not stopwatch.is_timing():
            result = self._noting(call)
            if self.trains and self._calls:
                self._calls[-1].trains = True
            return result
        stopwatch.wait((args, kwargs))
        if self.trains and not self._is_split:
            self._is_split = True
            with suppress(Exception):  # then the step is shown whole
                for part, seconds in stopwatch.run(Part.COMPILING, time_pieces, call).items():
                    stopwatch.inside_compiled[part] += seconds
        part = Part.COMPILED if self.trains else Part.EVALUATION
        result = stopwatch.run(part, partial(self._noting, call))
        if self.trains:
            stopwatch.end_step(result)
        return result

    def _noting(self, call: Callable[[], Any]) -> Any:
        self._calls.append(self)
        try:
            return call()
        finally:
            self._calls.pop()


def _differentiating(stopwatch: Stopwatch, calls: list[_Jitted], original: Function) -> Function:
    def differentiate(fun: Function, *options: Any, **named: Any) -> Function:
        @wraps(fun)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if stopwatch.part is not Part.BACKWARD:
                return fun(*args, **kwargs)
            stopwatch.switch(Part.FORWARD)
            try:
                return fun(*args, **kwargs)
            finally:
                stopwatch.switch(Part.BACKWARD)

        gradient = original(forward, *options, **named)
        timed = stopwatch.timed(Part.BACKWARD, ends_step=True)(gradient)

        @wraps(gradient)
        def call(*args: Any, **kwargs: Any) -> Any:
            if calls:
                calls[-1].trains = True
                if stopwatch.part in (Part.COMPILED, Part.EVALUATION):
                    stopwatch.switch(Part.COMPILING)
            return timed(*args, **kwargs)

        return call

    return differentiate
