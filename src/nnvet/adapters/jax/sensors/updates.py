"""Sees the calls that return a changed copy, where other frameworks would write in place."""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.functions import wrap_exported
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches
from nnvet.model.graph import Op
from nnvet.model.jax_events import Copied
from nnvet.model.kinds import Kind
from nnvet.source.frames import is_users, site_of

_METHODS = "set add subtract multiply mul divide power min max apply"
_SLICES = "dynamic_update_slice dynamic_update_slice_in_dim dynamic_update_index_in_dim"


class Updates:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._lines: set[object] = set()

    def watch(self, patches: Patches) -> None:
        for name in _METHODS.split():
            patches.wrap(
                _compat.update_class(), name, self._recorder.hook(partial(self._assign, name))
            )
        for name in _SLICES.split():
            patches.wrap(jax.lax, name, self._copying("array"))

    def watch_library(self, module: str, patches: Patches) -> None:
        wrap_exported(patches, module, "apply_updates", self._copying("model"))

    def watch_train_state(self, module: str, patches: Patches) -> None:
        state = sys.modules[module].TrainState
        patches.wrap(state, "apply_gradients", self._copying("model"))

    def _assign(
        self, method: str, proceed: Proceed, place: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        recorder = self._recorder

        def describe() -> Op:
            given = {"index": place.index, "values": [*args, kwargs.get("values")][0]}
            return recorder.describe(method, ("assign", Kind.ASSIGN), None, [place.array], given)

        recorder.observe(partial(proceed, place, *args, **kwargs), describe, lambda array: array)
        self._tell("an .at[] update", "array", sys._getframe(2))

    def _copying(self, subject: str) -> Callable[[Function], Function]:
        def copy(proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
            proceed(*args, **kwargs)
            self._tell(proceed.original.__name__, subject, sys._getframe(2))

        return self._recorder.hook(copy, lambda: self._recorder.is_on)

    def _tell(self, maker: str, subject: str, caller: FrameType) -> None:
        outer = caller.f_back or caller
        line = id(caller.f_code), caller.f_lasti, id(outer.f_code), outer.f_lasti
        if line not in self._lines and self._recorder.is_on:
            self._lines.add(line)
            event = Copied(maker, subject, site_of(caller), _plain_frames(caller))
            self._recorder.record.emit(event)


def _plain_frames(frame: FrameType | None) -> int:
    count = 0
    while frame and is_users(frame.f_code.co_filename):
        count, frame = count + 1, frame.f_back
    return count
