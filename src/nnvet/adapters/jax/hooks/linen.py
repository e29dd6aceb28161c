"""Sees Flax Linen's modules as they are built and called, and the parameters that they ask for."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.layers import CHECK, adopt, call_layer, component_of
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.analysis.lineage import enclosing_calls
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Call, Component, Op, Role, Value
from nnvet.model.jax_events import InitShapeMismatch
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import WeightsChanged
from nnvet.source.arguments import bind
from nnvet.source.frames import constructor_site, current_site, is_users

MOST_COMPONENTS = 20_000  # more layers than a model has, so only one that is rebuilt reaches it


@dataclass
class _Made:
    """A parameter as `init` made it."""

    model: Call
    has_fitted: bool = False


class Linen:
    def __init__(self, recorder: Recorder) -> None:
        self.misfit: tuple[int, InitShapeMismatch] | None = (
            None  # with the `id` of the error that it raised
        )
        self._recorder = recorder
        self._built: IdentityMap[Any, Site] = IdentityMap()
        self._components: dict[tuple[object, ...], Component] = {}
        self._made: dict[tuple[object, ...], _Made] = {}

    def watch(self, patches: Patches) -> None:
        module = sys.modules["flax.linen"].Module
        hook = partial(self._recorder.hook, when=self._recorder.listens, check=CHECK)
        _compat.hook(patches, "call linen", hook(self._call))
        patches.wrap(module, "__post_init__", hook(after(self._built_here)))
        patches.wrap(module, "clone", self._recorder.hooks.around(CHECK, self._clone))
        patches.wrap(module, "param", hook(self._param))

    def _built_here(self, module: Any) -> None:
        if module not in self._built:  # a parent runs this again on each layer that it adopts
            self._built[module] = constructor_site(module)

    def _clone(self, proceed: Proceed, module: Any, /, *args: Any, **kwargs: Any) -> None:
        if module in self._built:
            self._built[proceed(module, *args, **kwargs)] = self._built[module]

    def _component(self, module: Any) -> Component:
        built = self._built.get(module, NOWHERE)
        now = component_of(module, built, ".".join(module.path) if module.scope else "")
        # Linen builds its layers anew for every call, and rules know a layer by its Component.
        key = built.span, now.type, now.path, *now.settings.items()
        if len(self._components) > MOST_COMPONENTS:
            self._components.clear()
        return self._components.setdefault(key, now)

    def _call(self, proceed: Proceed, module: Any, method: Any, args: Any, kwargs: Any) -> None:
        def describe() -> tuple[Component, Mapping[str, Any]]:
            return self._component(module), bind(partial(method, module), args, kwargs)

        if _is_entry(method):
            call_layer(self._recorder, describe, partial(proceed, module, method, args, kwargs))

    def _param(
        self, proceed: Proceed, module: Any, /, name: str, *args: Any, **kwargs: Any
    ) -> None:
        recorder = self._recorder
        try:
            array = recorder.with_busy(True, partial(proceed, module, name, *args, **kwargs))
        except Exception as error:
            if type(error).__name__ == "ScopeParamShapeError":
                recorder.refused(error, partial(self._refusal, error, module, name, args[1:]))
            raise
        if value := recorder.values.maybe(array):
            self._take(value, module, name)

    def _take(self, value: Any, module: Any, name: str) -> None:
        model, call = self._model(), self._recorder.record.call
        owner = self._component(module)
        if value.owner is None and not module.is_initializing():  # so `init` did not make it
            self._recorder.record.emit(WeightsChanged([value], "set"))
        is_running = call and call.component.path == owner.path
        adopt(value, call.component if call and is_running else owner, name)
        if owner.is_users:
            value.site = current_site()
        key = _key(model, value)
        if model and module.is_initializing():
            self._made[key] = _Made(model)
        elif key in self._made:
            self._made[key].has_fitted = True

    def _model(self) -> Call | None:
        return [None, *enclosing_calls(self._recorder.record.call)][-1]

    def _refusal(self, error: Exception, module: Any, name: str, args: Any) -> Op | None:
        """Linen refuses a parameter before the op that would have."""
        stored = sys.modules["flax.linen"].meta.unbox(module.get_variable("params", name))
        weight, model = self._recorder.values.maybe(stored), self._model()
        if weight is None or not args or not isinstance(args[0], tuple | list):
            return None
        needed, call = tuple(args[0]), self._recorder.record.call
        if weight.role is not Role.PARAMETER or weight.owner is None:
            adopt(weight, self._component(module), name)
        if model and (made := self._made.get(_key(model, weight))):
            self.misfit = (
                id(error),
                InitShapeMismatch(weight, needed, made.model, model, made.has_fitted),
            )
        given = next(iter(call.inputs.values()), None) if call else None
        pairs = enumerate(zip(weight.shape, needed, strict=False))
        axis = next((axis for axis, (has, needs) in pairs if has != needs), None)
        if given is None or axis is None or given.shape[-1:] != (needed[axis],):
            return None
        settings = {"weight": weight, "in_axis": axis}
        return Op("linear", Kind.LINEAR, (given, weight), current_site(), args=settings, call=call)


def _key(model: Call | None, weight: Value) -> tuple[object, ...]:
    return model and model.component.type, weight.full_name, weight.shape


def _is_entry(method: Any) -> bool:
    """A call of the module, or one of the user's own methods, such as `encode`."""
    name, code = getattr(method, "__name__", ""), getattr(method, "__code__", None)
    return name == "__call__" or (name != "setup" and bool(code and is_users(code.co_filename)))
