"""Makes components of Flax's and Equinox's layers, and parameters of their weights."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.values import Traced
from nnvet.analysis.trees import named_leaves
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Call, Component, Role, Value
from nnvet.model.location import Site
from nnvet.model.training_events import LayerRan, ModeSet
from nnvet.source.arguments import bind
from nnvet.source.frames import constructor_site, current_site, is_users

CHECK = "jax-layers"
# Flags that say "not training" when they are true.
_EVALUATING = ("deterministic", "use_running_average", "inference")


def component_of(layer: Any, built: Site, path: str = "") -> Component:
    file = getattr(sys.modules.get(type(layer).__module__), "__file__", None)
    settings = {
        name: setting
        for name, setting in vars(layer).items()
        if type(setting) in (int, float, bool) and not name.startswith("_")
    }
    if type(layer).__module__.startswith("equinox."):
        settings["takes_one_example"] = True
    return Component(type(layer).__name__, built, path, settings, file is None or is_users(file))


def adopt(value: Traced, owner: Component, name: str) -> None:
    """How a library filled a weight says nothing of it, so its history starts at its layer."""
    value.role, value.owner, value.name, value.op = Role.PARAMETER, owner, name, None
    value.site = owner.built if owner.built.frames else value.site


def call_layer(
    recorder: Recorder,
    describe: Callable[[], tuple[Component, Mapping[str, Any]]],
    run: Callable[[], Any],
) -> None:
    """`describe` gives the layer, and the arguments of the call by name."""
    component, given = describe()
    inputs: dict[str, Value] = dict(named_leaves(given, recorder.values.maybe))
    call = Call(component, current_site(), inputs, training=_mode(component, given))
    recorder.record.enter(call)
    try:
        call.outputs = dict(named_leaves({"output": run()}, recorder.values.maybe))
    except Exception as error:
        recorder.escaped(error, call)
        raise
    finally:
        recorder.record.leave(call)
    effect, output = _effect_of(component), next(iter(call.outputs.values()), None)
    if effect and output and call.training is not None:
        recorder.record.emit(LayerRan(call, output, effect, call.training))


def _effect_of(layer: Component) -> str | None:
    if layer.is_users:
        return None
    if layer.type == "Dropout":
        return "dropout" if layer.settings.get("rate") or layer.settings.get("p") else None
    return "batch normalisation" if layer.type == "BatchNorm" else None


def _mode(component: Component, given: Mapping[str, Any]) -> bool | None:
    flags = (source.get(name) for source in (given, component.settings) for name in _EVALUATING)
    return next((not flag for flag in flags if isinstance(flag, bool)), None)


class ObjectLayers:
    """NNX's and Equinox's. Each transformation rebuilds them, so their weights carry the name."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._built: IdentityMap[Any, Component] = IdentityMap()

    def watch(self, library: str, patches: Patches) -> None:
        module = sys.modules[library]
        hook = partial(self._recorder.hook, when=self._recorder.listens, check=CHECK)
        base = vars(module).get("Module") or _compat.equinox_module()
        for name in ("train", "eval"):
            if hasattr(base, name):
                switched = after(partial(self._switched, name == "train"))
                patches.wrap(base, name, self._recorder.hook(switched, check=CHECK))
        exported = (one for one in vars(module).values() if inspect.isclass(one))
        for layer in {one for one in exported if issubclass(one, base)}:
            if inspect.isfunction(vars(layer).get("__call__")):
                patches.wrap(layer, "__call__", hook(self._call))
                if inspect.isfunction(vars(layer).get("__init__")):
                    patches.wrap(layer, "__init__", hook(after(self._made)))

    def _switched(self, training: bool, /, *args: Any, **kwargs: Any) -> None:
        self._recorder.record.emit(ModeSet(current_site(), training))

    def _made(self, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        component = self._built[layer] = component_of(layer, constructor_site(layer))
        for name, value in self._weights(layer):
            adopt(value, component, name)

    def _call(self, proceed: Proceed, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        def describe() -> tuple[Component, Mapping[str, Any]]:
            return self._component(layer), bind(partial(proceed.original, layer), args, kwargs)

        call_layer(self._recorder, describe, partial(proceed, layer, *args, **kwargs))

    def _component(self, layer: Any) -> Component:
        owners = (value.owner for _, value in self._weights(layer) if value.owner)
        first: Component | None = self._built.get(layer) or next(owners, None)
        now = component_of(layer, Site())
        if first is None:
            return now
        first.settings = now.settings  # `eval()` changes them
        return first

    def _weights(self, layer: Any) -> Iterator[tuple[str, Traced]]:
        """The layer's own, not those of the layers inside it."""
        nnx = sys.modules.get("flax.nnx")
        for name, field in vars(layer).items():
            held = jax.tree.leaves(field) if nnx and isinstance(field, nnx.Param) else [field]
            if nnx and held and isinstance(held[0], nnx.Param):  # no tree, before Flax 0.11
                held = [field.raw_value]
            if len(held) == 1 and isinstance(held[0], jax.Array) and held[0].ndim:
                value = self._recorder.values.of(held[0])
                if value.is_float:
                    yield name, value
