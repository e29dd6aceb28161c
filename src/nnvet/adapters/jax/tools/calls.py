"""Hears jitted and differentiated functions, and the models of Flax and Equinox."""

import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax

from nnvet.adapters.calls import CHECK, Calls, ModelCall, subclasses_of
from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.tools.subject import JaxSubject
from nnvet.adapters.jax.trace.effects import equations_in
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches
from nnvet.source.frames import is_users_function

_MODEL_OPS = ("dot_general", "conv_general_dilated")


def listen(calls: Calls, patches: Patches) -> None:
    listener = _Listener(calls, patches)
    _compat.hook(patches, "run jit", listener.around(listener.jit))
    _compat.hook(patches, "differentiate", listener.around(listener.grad))
    _compat.forget_fast_paths()
    # A library may be the one that imports JAX, so it is a part of it that is waited for.
    libraries = {
        "flax.linen": listener.linen,
        "flax.nnx": listener.nnx,
        "equinox.nn": listener.equinox,
    }
    for name, attach in libraries.items():
        patches.on_undo(when_imported(name, calls.hooks.callback(CHECK, attach)))


class _Listener:
    def __init__(self, calls: Calls, patches: Patches) -> None:
        self._calls, self._patches = calls, patches
        self._gradients = 0  # being taken now
        self._outer_jits: list[ModelCall | None] = []  # of a library, in progress

    def around(self, hook: Any) -> Any:
        return self._calls.hooks.around(CHECK, hook, self._calls.is_heard)

    def _call(self, sort: Any, function: Any, args: Any, kwargs: Any) -> ModelCall | None:
        calls, training = self._calls, bool(self._gradients)
        return calls.described(calls.new, sort, JaxSubject, function, args, kwargs, training)

    def _model(self, model: Any, args: Any, kwargs: Any) -> ModelCall:
        return self._calls.new("model", JaxSubject, model, args, kwargs, bool(self._gradients))

    def jit(self, proceed: Proceed, *arguments: Any) -> None:
        jitted, arrays, function, args, kwargs = arguments[:5]
        code = jitted.params["jaxpr"]
        if _compat.is_single_primitive(function) or _compat.is_built_in(code.jaxpr):
            return
        has_layers, trains = _survey(code)
        if not (_compat.is_untransformed() and (has_layers or is_users_function(function))):
            return
        call = None if self._outer_jits else self._call("compiled", function, args, kwargs)
        for one in filter(None, (call, *self._outer_jits)):
            one.training = trains
            if any(jitted.params["donated_invars"]):
                with self._calls.unwatched():
                    one.args, one.kwargs = jax.tree.map(_copied, (one.args, one.kwargs))
        result, flat, *_ = proceed(*arguments)
        proceed.result = _compat.jit_reply(jitted, arrays, list(flat))  # to hear the next call too
        self._calls.returned(call, result)

    def grad(self, proceed: Proceed, /, *args: Any, **options: Any) -> None:
        """`grad` hands on a function of the weights alone. Its own frame has the whole call."""
        caller = _compat.differentiator()
        given = caller.f_locals if _compat.is_called_by_grad(caller) else {}
        is_told = given and not self._gradients and is_users_function(given["fun"])
        self._gradients += 1
        try:
            parts = (given.get(name) for name in ("fun", "args", "kwargs"))
            call = self._call("differentiated", *parts) if is_told else None
            result, _, *aux = proceed(*args, **options)
        finally:
            self._gradients -= 1
        self._calls.returned(call, (result, *aux) if aux else result)

    def linen(self) -> None:
        def describe(model: Any, /, *args: Any, **kwargs: Any) -> ModelCall:
            return self._model(model.apply, args, kwargs)

        def bound(proceed: Proceed, method: Any, model: Any, /, **options: Any) -> None:
            """A `TrainState` may hold `model.apply` from before it was hooked."""
            applied = proceed(method, model, **options)
            options = {name: given for name, given in options.items() if given}
            hook = self._calls.hook(partial(describe, model, method=method, **options))
            proceed.result = hook(applied)

        self._patches.wrap(sys.modules["flax.linen"].Module, "apply", self._calls.hook(describe))
        self._patches.wrap(sys.modules["flax.linen.module"], "apply", self.around(bound))

    def nnx(self) -> None:
        self.modules(sys.modules["flax.nnx"].Module)
        _compat.hook_nnx_jit(self._patches, self.around, self._outer_jit)

    def equinox(self) -> None:
        def jit(proceed: Proceed, wrapped: Any, /, *args: Any, **kwargs: Any) -> None:
            run = partial(proceed, wrapped, *args, **kwargs)
            self._outer_jit(run, wrapped.__wrapped__, args, kwargs)

        self.modules(_compat.equinox_module())
        self._patches.wrap(sys.modules["equinox._jit"]._JitWrapper, "__call__", self.around(jit))

    def _outer_jit(self, run: Callable[[], Any], function: Any, args: Any, kwargs: Any) -> None:
        """The function that JAX sees takes the library's own bookkeeping, not the arguments."""
        self._outer_jits.append(call := self._call("compiled", function, args, kwargs))
        try:
            result = run()
        finally:
            self._outer_jits.pop()
        self._calls.returned(call, result)

    def modules(self, base: type) -> None:
        def describe(model: Any, /, *args: Any, **kwargs: Any) -> ModelCall:
            return self._model(JaxSubject.kept(model), args, kwargs)

        def hook(kind: type) -> None:
            # Equinox's transformations are modules too.
            if issubclass(kind, base) and not kind.__module__.startswith("equinox._"):
                self._calls.hook_models(kind, make, self._patches)

        make = self._calls.hook(describe)
        for kind in subclasses_of(base):
            hook(kind)
        made = after(lambda kind, /, *args, **kwargs: hook(kind))
        self._patches.wrap(type(base), "__call__", self._calls.hooks.around(CHECK, made))


@lru_cache(maxsize=64)
def _survey(code: Any) -> tuple[bool, bool]:
    """Whether it applies a layer, and whether it takes a gradient."""
    equations = list(equations_in(code))
    return (
        any(one.primitive.name in _MODEL_OPS for one in equations),
        any("transpose(" in _compat.transforms_of(one.source_info) for one in equations),
    )


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, jax.Array) else leaf
