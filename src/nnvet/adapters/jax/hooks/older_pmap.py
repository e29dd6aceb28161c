"""Before JAX 0.8, `pmap` is no jitted function. Its calls are taped as those of one like it."""

from functools import partial
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.jits import Jits
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.shards import on_one_device
from nnvet.adapters.jax.trace.values import ANY_TRACE, Scope
from nnvet.adapters.threads import BUILDS
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches


class OlderPmap:
    def __init__(self, recorder: Recorder, jits: Jits) -> None:
        self._recorder, self._jits = recorder, jits
        self._hook = partial(recorder.hook, when=self._hears)
        self._traced: tuple[Any, Scope] | None = None  # by the call that is running
        self._twins: IdentityMap[Any, Any] = IdentityMap()  # of each executable

    def _hears(self) -> bool:
        return self._recorder.threads.claims(BUILDS) and self._recorder.is_outside_op()

    def watch(self, patches: Patches) -> None:
        if _compat.can_hook("trace pmap"):
            _compat.hook(patches, "trace pmap", self._hook(self._trace))
            _compat.hook(patches, "find pmap", self._hook(self._find))

    def _trace(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        scope = Scope([], trace=ANY_TRACE)
        body, *_ = self._recorder.values.inside(scope, partial(proceed, *args, **kwargs))
        self._traced = body, scope

    def _find(self, proceed: Proceed, function: Any, /, *arrays: Any, **params: Any) -> None:
        self._traced = None
        reply = proceed(function, *arrays, **params)
        execute, *rest = reply if isinstance(reply, tuple) else [reply]
        if self._traced:
            self._twins[execute] = self._twin(*self._traced, arrays, params)
        if twin := self._twins.get(execute):
            heard = self._hook(partial(self._call, twin))(execute)
            proceed.result = (heard, *rest) if rest else heard

    def _twin(self, body: Any, scope: Scope, arrays: Any, params: dict[str, Any]) -> Any:
        name, sides = params["axis_name"], (params["in_axes"], params["out_axes_thunk"]())
        splits = ([{} if axis is None else {axis: [name]} for axis in side] for side in sides)
        whole = on_one_device(body, {name: params["axis_size"]}, *splits)
        whole.__name__ = whole.__qualname__ = params["name"]
        donated = [n for n, is_donated in enumerate(params["donated_invars"]) if is_donated]
        kinds = [jax.ShapeDtypeStruct(one.shape, one.dtype) for one in map(_compat.typeof, arrays)]
        with self._recorder.pause():
            twin = _compat.trace_of(jax.jit(whole, donate_argnums=donated).trace(*kinds))
        twin.arg_names = [f"args[{position}]" for position in range(len(arrays))]
        self._jits.program_of(twin, scope)
        return twin

    def _call(self, twin: Any, proceed: Proceed, /, *arrays: Any) -> None:
        self._jits.run_compiled(partial(proceed, *arrays), twin, arrays)
