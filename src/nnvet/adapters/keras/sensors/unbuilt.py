"""Notices a model that is used before it has weights."""

import ast
import functools
import inspect
import re
import weakref
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import KerasHooks
from nnvet.adapters.keras.trace.outline import Outline
from nnvet.hooks.around import Proceed
from nnvet.model.events import Crash
from nnvet.model.keras_events import UsedUnbuilt
from nnvet.model.location import Site
from nnvet.source.frames import current_site, frames_of_error, is_users
from nnvet.source.text import nodes_around

_SAYS_UNBUILT = re.compile(
    r"n[o']t (yet )?(been )?built|never (been called|built)|must be built|is unbuilt"
    r"|expecting 0 weights|expected 0 variables|has no defined (in|out)put|must build the layer"
    r"|'Sequential' object has no attribute '(in|out)put"
)
# What follows from an empty list of weights.
_SAYS_EMPTY = re.compile(
    r"got 0\)|empty parameter list|index out of range|weight list of length 0|Unknown variable"
)
_WEIGHT_LISTS = ("weights", "variables", "trainable_weights", "trainable_variables")


class Unbuilt:
    def __init__(self, hooks: KerasHooks, outline: Outline) -> None:
        self._outline = outline
        self._record = hooks.record
        self._emptied: tuple[weakref.ref[Any], Site] | None = None
        for name in ("save", "save_weights", "load_weights"):
            hooks.after(keras.Model, name, self._moved)
        hooks.after(keras.Layer, "set_weights", self._moved)
        hooks.after(keras.Layer, "get_weights", self._listed)
        for name in _WEIGHT_LISTS:
            self._watch_list(hooks, name)

    def _watch_list(self, hooks: KerasHooks, name: str) -> None:
        """`fit` reads these of every layer in every step, so a built one passes no hook."""
        original = vars(keras.Layer)[name]
        hooked = hooks.maker(self._read_unbuilt)(original.fget)

        @functools.wraps(original.fget)
        def read(layer: Any) -> Any:
            return (original.fget if getattr(layer, "built", True) else hooked)(layer)

        setattr(keras.Layer, name, original.getter(read))
        hooks.patches.on_undo(lambda: setattr(keras.Layer, name, original))

    def _read_unbuilt(self, proceed: Proceed, layer: Any) -> None:
        if not proceed(layer):
            self._listed(layer)

    def _listed(self, layer: Any) -> None:
        if not getattr(layer, "built", True) and (site := current_site()).direct:
            self._emptied = (weakref.ref(layer), site)

    def _moved(self, model: Any, *args: Any, **kwargs: Any) -> None:
        """A loop over `layers` also meets those that will never have weights."""
        is_model = isinstance(model, keras.Model)
        if is_model and _is_unbuilt(model) and not model.weights and current_site().direct:
            self._record.emit(self._use_of(model, current_site()))

    def explain(self, crash: Crash) -> None:
        text = str(crash.error)
        if _SAYS_UNBUILT.search(text) and (layer := self._suspect(crash)) is not None:
            crash.traps += (self._use_of(layer, crash.site),)
        elif _SAYS_EMPTY.search(text) and self._emptied:
            if (layer := self._emptied[0]()) is None:
                return
            crash.traps += (self._use_of(layer, self._emptied[1]),)

    def _suspect(self, crash: Crash) -> Any:
        """The unbuilt model that the failing statement names, or else the only one."""
        layers = (thing for thing in list(self._outline.notes) if isinstance(thing, keras.Layer))
        unbuilt = list(filter(_is_unbuilt, layers))
        named = [thing for thing in _named_in(crash) if any(thing is one for one in unbuilt)]
        inner = {id(part) for layer in unbuilt for part in _compat.parts_of(layer)[1:]}
        outermost = [layer for layer in unbuilt if id(layer) not in inner]
        return named[0] if named else outermost[0] if len(outermost) == 1 else None

    def _use_of(self, layer: Any, site: Site) -> UsedUnbuilt:
        component = self._outline.note_of(layer).component
        return UsedUnbuilt(component, site, isinstance(layer, keras.Sequential))


def _is_unbuilt(layer: Any) -> bool:
    return not all(part.built for part in _compat.parts_of(layer))


def _named_in(crash: Crash) -> list[Any]:
    frame = next((f for f in frames_of_error(crash.error) if is_users(f.f_code.co_filename)), None)
    span = crash.site.span
    if frame is None or span is None:
        return []
    variables = frame.f_globals | frame.f_locals
    nodes = (node for holder in nodes_around(span)[:1] for node in ast.walk(holder))
    return [_named_by(node, variables) for node in nodes]


def _named_by(node: ast.AST, variables: dict[str, Any]) -> Any:
    """What a name or a chain of attributes holds, found without running any property."""
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_named_by(node.value, variables), node.attr, None)
    return variables.get(node.id) if isinstance(node, ast.Name) else None
