"""Sees the calls of a function that was compiled ahead of time, by `.lower().compile()`."""

from functools import partial
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.jits import Jits
from nnvet.adapters.jax.trace.recorder import CHECK, Recorder
from nnvet.adapters.threads import BUILDS
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches


class AheadOfTime:
    def __init__(self, recorder: Recorder, jits: Jits) -> None:
        self._recorder = recorder
        self._jits = jits
        self._traces: IdentityMap[Any, Any] = IdentityMap()

    def watch(self, patches: Patches) -> None:
        staging = self._recorder.hooks.around(CHECK, self._advance)
        patches.wrap(jax.stages.Traced, "lower", staging)
        patches.wrap(jax.stages.Lowered, "compile", staging)
        calling = self._recorder.hook(self._call, lambda: self._recorder.threads.claims(BUILDS))
        patches.wrap(jax.stages.Compiled, "__call__", calling)

    def _advance(self, proceed: Proceed, stage: Any, /, *args: Any, **kwargs: Any) -> None:
        later = proceed(stage, *args, **kwargs)
        is_first = isinstance(stage, jax.stages.Traced)
        self._traces[later] = _compat.trace_of(stage) if is_first else self._traces.get(stage)

    def _call(self, proceed: Proceed, compiled: Any, /, *args: Any, **kwargs: Any) -> None:
        if (jitted := self._traces.get(compiled)) is not None and self._recorder.is_on:
            run = partial(proceed, compiled, *args, **kwargs)
            self._jits.run_compiled(run, jitted, jax.tree.leaves((args, kwargs)))
