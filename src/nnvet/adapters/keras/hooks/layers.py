"""Sees layers as they are made and called."""

import ast
import sys
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import KerasHooks
from nnvet.adapters.keras.trace import authors
from nnvet.adapters.keras.trace.backends import BACKEND
from nnvet.adapters.keras.trace.outline import Note, Outline, arrays_in, is_array
from nnvet.adapters.threads import BUILDS, TRAINS
from nnvet.analysis.trees import flatten, named_leaves
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Setting
from nnvet.model.graph import UNKNOWN, Call, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.source.arguments import bind
from nnvet.source.frames import constructor_site, current_site, site_of
from nnvet.source.standins import call_from
from nnvet.source.text import node_at, span_of

OPEN_SIZE = 24  # in a retry, the size of an axis that the model leaves open


class Layers:
    def __init__(self, hooks: KerasHooks, outline: Outline) -> None:
        self._outline = outline
        self._record = hooks.record
        self._retry: tuple[Any, tuple[Any, ...], dict[str, Any]] | None = None
        hooks.after(keras.Layer, _compat.LAYER_MADE, self._made, BUILDS)
        hooks.around(keras.Layer, "__call__", self._call, BUILDS, may_idle=True)
        hooks.around(keras.Layer, "stateless_call", self._call_stateless)
        hooks.around(keras.Model, "fit", self._feed, TRAINS)
        hooks.around(keras.Model, "evaluate", self._feed, BUILDS)

    def _made(self, layer: Any) -> None:
        self._outline.note_of(layer).component.built = constructor_site(layer)

    def _feed(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        place = _validation_data(current_site()) if self._outline.is_fed else NOWHERE
        with Setting(self._outline, "is_fed", True):
            call_from(place, proceed, *args, **kwargs)

    def _call(self, proceed: Function, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        outline, inside_stock, outer = self._outline, self._outline.inside_stock, self._outline.call
        if outline.is_resting and not _is_symbolic(args):
            self._call_unseen(proceed, layer, args, kwargs)
            return
        note, is_stock = outline.note_of(layer), authors.is_stock(layer)
        if inside_stock and not note.component.is_users:
            return
        call = self._enter(layer, note, args, kwargs)
        outline.inside_stock = is_stock
        place = (
            NOWHERE if call.site.direct or isinstance(layer, keras.Model) else note.component.built
        )
        result = None
        try:
            try:
                result = call_from(place, proceed, layer, *args, **kwargs)
            except Exception as error:
                self._failed(error, layer, call, (args, kwargs), is_stock)
                raise
            finally:
                self._finish(layer, note, call, result, is_stock)
        finally:
            outline.inside_stock, outline.call = inside_stock, outer
            if self._record.call is call:
                self._record.leave(call)

    def _call_stateless(self, proceed: Proceed, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        """This is how JAX's steps call a model. It takes the variables first, and returns them."""

        def call(layer: Any, /, *inputs: Any, **settings: Any) -> Any:
            return proceed(layer, *args[:2], *inputs, **settings)[0]

        if len(args) >= 3:
            self._call(call, layer, *args[2:], **kwargs)

    def _call_unseen(self, proceed: Function, layer: Any, args: Any, kwargs: Any) -> None:
        """No replay shows an input that was refused before the layer's module was called."""
        try:
            proceed(layer, *args, **kwargs)
        except Exception as error:
            outer, note = self._outline.call, self._outline.note_of(layer)
            call = self._enter(layer, note, args, kwargs)
            self._failed(error, layer, call, (args, kwargs), authors.is_stock(layer))
            self._outline.call = outer
            raise

    def _enter(self, layer: Any, note: Note, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        site, outline = site_of(sys._getframe(1)), self._outline
        note.component.path = layer.name
        outline.backend.introduce(layer, note.component)
        if outline.call is None:
            outline.note_batch(args[:1])

        def as_value(thing: Any) -> Value | None:
            return outline.value_of(thing, site) if is_array(thing) else None

        if self._record.tells_calls:
            inputs = named_leaves(bind(layer.call, args, kwargs), as_value)
        else:
            values = enumerate(outline.values_in((args, kwargs), site))
            inputs = {f"inputs[{place}]": value for place, value in values}
        call = Call(note.component, site, inputs, outline.call, kwargs.get("training"))
        # On PyTorch a layer is a module, whose real calls that adapter tells.
        if BACKEND != "torch" or _is_symbolic((args, kwargs)):
            self._record.enter(call)
        outline.call = call
        return call

    def _finish(self, layer: Any, note: Note, call: Call, result: Any, is_stock: bool) -> None:
        outline, inputs, site = self._outline, tuple(call.inputs.values()), _site_of_work(call)
        tensors = arrays_in(result)
        if is_stock and tensors:
            outline.add(outline.op_of(layer, inputs, site), tensors, layer)
        elif unexplained := [t for t in tensors if not self._has_history(t, inputs, site)]:
            outline.add(Op(note.component.type, Kind.OPAQUE, inputs, site, call=call), unexplained)
        # JAX has new arrays for the weights in every trace.
        if BACKEND == "jax" or not note.has_run:
            self._claim_weights(layer, note)
        is_trial = _compat.in_symbolic_scope() or _is_symbolic(tensors)
        note.has_run |= bool(tensors) and not is_trial
        for place, tensor in enumerate(tensors):
            name = f"output[{place}]" if len(tensors) > 1 else "output"
            call.outputs[name] = outline.value_of(tensor, site)

    def _claim_weights(self, layer: Any, note: Note) -> None:
        for name, array in _compat.own_weights(layer).items():
            if array is not None and (weight := self._outline.theirs(array)):
                weight.name, weight.owner, weight.role = name, note.component, Role.PARAMETER

    def _has_history(self, tensor: Any, inputs: tuple[Value, ...], site: Site) -> bool:
        value = self._outline.value_of(tensor, site)
        return value.op is not None or value in inputs

    def _failed(
        self, error: Exception, layer: Any, call: Call, arguments: Any, stock: bool
    ) -> None:
        outline, inputs = self._outline, tuple(call.inputs.values())
        declared = [] if stock else _compat.graph_inputs(layer)
        # A Sequential lets other sizes in, and leaves it to a later layer to refuse them.
        if isinstance(layer, keras.Sequential) and any(map(_has_other_sizes, declared, inputs)):
            outline.forget_failure()
        if outline.has_seen(error):
            return
        site = _site_of_work(call)
        if stock:
            outline.failed(error, outline.op_of(layer, inputs, site))
        elif declared:
            outline.failed(error, self._input_check(layer, declared, inputs, call.site))
        else:
            outline.failed(error, None)
            self._retry = (layer, *arguments)

    def _input_check(
        self, model: Any, declared: list[Any], given: tuple[Value, ...], site: Site
    ) -> Op:
        """A model's comparison of what it is given with what it was declared to take."""
        takes = self._outline.values_in(declared, site)
        first = model.layers[0]
        if _compat.declares_input(first):
            takes[0].site = self._outline.note_of(first).component.built
        args = {"declared": takes, "has_run": self._outline.note_of(model).has_run}
        return Op("input_check", Kind.OTHER, given, site, args=args, call=self._outline.call)

    def fail_eagerly(self) -> Op | None:
        """Call the user's layer that failed in a graph again, on real tensors, to see each op."""
        backend = self._outline.backend
        if self._retry is None or not backend.needs_eager_retry:
            return None
        layer, args, kwargs = self._retry

        def real(thing: Any) -> Any:
            if not is_array(thing):
                return thing
            value = self._outline.value_of(thing, NOWHERE)
            shape = [OPEN_SIZE if size == UNKNOWN else size for size in value.shape]
            self._outline.stand_for(tensor := keras.ops.ones(shape, value.dtype), value)
            return tensor

        try:
            args, kwargs = keras.tree.map_structure(real, (args, kwargs))
            with keras.StatelessScope():
                layer.call(*args, **kwargs)
        except Exception as error:
            return (self._outline.failure_of(error) or (None,))[0] or backend.refuser(error)
        return None


def _validation_data(fit: Site) -> Site:
    """The argument that stands for the `evaluate` which `fit` calls by itself."""
    call = node_at(fit.span) if fit.span else None
    for keyword in call.keywords if isinstance(call, ast.Call) else ():
        if keyword.arg == "validation_data" and fit.span:
            return Site((span_of(keyword.value, fit.span),))
    return NOWHERE


def _has_other_sizes(declared: Any, given: Value) -> bool:
    pairs = zip(declared.shape[1:], given.shape[1:], strict=False)
    is_other = any(takes not in (None, gets) and gets != UNKNOWN for takes, gets in pairs)
    return is_other and len(declared.shape) == len(given.shape)


def _is_symbolic(thing: Any) -> bool:
    """Whether it is or holds a placeholder. Asks no tensor anything, which a tracer would hear."""
    return any(isinstance(one, keras.KerasTensor) for one in flatten(thing))


def _site_of_work(call: Call) -> Site:
    """The constructor's line stands for a call that the user's code did not make itself."""
    return call.site if call.site.direct else Site(call.component.built.frames or call.site.frames)
