"""Sees the calls of a function that was compiled ahead of time, by `.lower().compile()`."""

from functools import partial
from typing import Any

import jax

from nnvet.adapters.identity import IdentityMap
from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.jits import Jits
from nnvet.adapters.jax.recorder import CHECK, Recorder
from nnvet.adapters.patches import Function, Patches


class AheadOfTime:
    def __init__(self, recorder: Recorder, jits: Jits) -> None:
        self._recorder = recorder
        self._jits = jits
        self._traces: IdentityMap[Any, Any] = IdentityMap()

    def watch(self, patches: Patches) -> None:
        patches.wrap(jax.stages.Traced, "lower", self._staging)
        patches.wrap(jax.stages.Lowered, "compile", self._staging)
        patches.wrap(jax.stages.Compiled, "__call__", self._calling)

    def _staging(self, original: Function) -> Function:
        def advance(stage: Any, /, *args: Any, **kwargs: Any) -> Any:
            later = original(stage, *args, **kwargs)
            with self._recorder.record.shield(CHECK):
                is_first = isinstance(stage, jax.stages.Traced)
                self._traces[later] = (
                    _compat.trace_of(stage) if is_first else self._traces.get(stage)
                )
            return later

        return advance

    def _calling(self, original: Function) -> Function:
        def call(compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
            run, jitted = partial(original, compiled, *args, **kwargs), self._traces.get(compiled)
            if jitted is None or not self._recorder.is_on:
                return run()
            return self._jits.run_compiled(run, jitted, jax.tree.leaves((args, kwargs)))

        return call
