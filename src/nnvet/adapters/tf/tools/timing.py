"""Times the parts of a TensorFlow step for `nnvet profile`."""

import weakref
from functools import partial
from typing import Any

import tensorflow as tf

from nnvet.adapters.stopwatch import Stopwatch
from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.tools.op_times import op_times
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches
from nnvet.model.profile import Loader, Part
from nnvet.source.frames import current_site

_SPLIT_CALLS = 3  # timing a function's parts slows it, so only a few calls are
_SYNCS = ("numpy", "__float__", "__format__", "__str__", "__array__")


def attach(stopwatch: Stopwatch, patches: Patches) -> None:
    stopwatch.tracers.append(tf.inside_function)
    functions = _Functions(stopwatch)
    patches.wrap(_compat.Function, "__call__", functions.calling)
    patches.wrap(tf.GradientTape, "gradient", functions.differentiating)
    _time_tapes(stopwatch, patches)
    patches.wrap(tf.data.Dataset, "__iter__", partial(_starting, stopwatch, patches))
    for name in _SYNCS:
        patches.wrap(_compat.EagerTensor.__base__, name, stopwatch.syncing)


def _watch_gpus(stopwatch: Stopwatch) -> None:
    """Only once the model trains: to list the devices is to fix their settings."""
    if _wait not in stopwatch.waits and tf.config.list_logical_devices("GPU"):
        stopwatch.waits.append(_wait)
        stopwatch.peaks.append(_peak_bytes)


def _wait(arrays: object) -> bool:
    tf.test.experimental.sync_devices()
    return True


def _peak_bytes() -> int:
    gpus = tf.config.list_logical_devices("GPU")
    return max(int(tf.config.experimental.get_memory_info(gpu.name)["peak"]) for gpu in gpus)


def _starting(stopwatch: Stopwatch, patches: Patches, original: Function) -> Function:
    timed_classes: set[type] = set()

    def start(dataset: Any) -> Any:
        iterator = original(dataset)
        if type(iterator) not in timed_classes:
            timed_classes.add(type(iterator))
            for name in ("__next__", "get_next", "get_next_as_optional"):
                patches.wrap(type(iterator), name, stopwatch.timed(Part.DATA))
        if stopwatch.steps == 0 and current_site().direct:
            stopwatch.loader = Loader("tf.data", "Prefetch" in type(dataset).__name__)
        return iterator

    return stopwatch.timed(Part.DATA)(start)


def _time_tapes(stopwatch: Stopwatch, patches: Patches) -> None:
    """What a tape records is the forward pass."""
    outer: dict[int, Part | None] = {}

    def opening(original: Function) -> Function:
        def enter(tape: Any) -> Any:
            if stopwatch.is_timing():
                outer[id(tape)] = stopwatch.enter(Part.FORWARD)
            return original(tape)

        return enter

    def closing(original: Function) -> Function:
        def leave(tape: Any, *error: Any) -> Any:
            result = original(tape, *error)
            if id(tape) in outer:
                stopwatch.wait()
                stopwatch.switch(outer.pop(id(tape)))
            return result

        return leave

    patches.wrap(tf.GradientTape, "__enter__", opening)
    patches.wrap(tf.GradientTape, "__exit__", closing)


class _Functions:
    """A `tf.function` that takes a gradient is a training step."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._calls: list[Any] = []  # in progress, outermost first
        self._training: weakref.WeakSet[Any] = weakref.WeakSet()
        self._split: IdentityMap[Any, int] = IdentityMap()

    def differentiating(self, original: Function) -> Function:
        stopwatch = self._stopwatch
        timed = stopwatch.timed(Part.BACKWARD, ends_step=True)(original)

        def gradient(*args: Any, **kwargs: Any) -> Any:
            if stopwatch.steps == 0:
                _watch_gpus(stopwatch)
            if tf.inside_function():
                self._training.update(self._calls)
                if stopwatch.part in (Part.COMPILED, Part.EVALUATION):
                    stopwatch.switch(Part.COMPILING)
            # One that is taken under another tape, as for a penalty, is part of the forward pass.
            return (original if stopwatch.part is Part.FORWARD else timed)(*args, **kwargs)

        return gradient

    def calling(self, original: Function) -> Function:
        stopwatch = self._stopwatch

        def noting(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._calls.append(function)
            try:
                return original(function, *args, **kwargs)
            finally:
                self._calls.pop()
                if function in self._training:
                    self._training.update(self._calls)

        def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            run = partial(noting, function, *args, **kwargs)
            is_inside = stopwatch.part is not Part.OTHER or tf.config.functions_run_eagerly()
            if is_inside or not stopwatch.is_timing():
                return run()
            if function not in self._training:
                result = stopwatch.run(Part.EVALUATION, run)
            # On a GPU, an op's time on the host is only that of sending it.
            elif self._split.get(function, 0) >= _SPLIT_CALLS or _wait in stopwatch.waits:
                result = stopwatch.run(Part.COMPILED, run)
            else:
                self._split[function] = self._split.get(function, 0) + 1
                result = stopwatch.run(Part.COMPILING, op_times(stopwatch.inside_compiled)(run))
            if function in self._training:
                stopwatch.end_step(result)
            return result

        return call
