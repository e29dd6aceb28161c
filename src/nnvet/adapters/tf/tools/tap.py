"""Tells a comparison of TensorFlow's ops and steps. While it traces, functions run eagerly."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.taps import Listener, Tap, magnitudes_of
from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.hooks.autograph import map_lines_back
from nnvet.adapters.tf.replay.step import WRITES
from nnvet.adapters.tf.trace.vocabulary import meaning_of
from nnvet.analysis.trees import Array, flatten
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches, Setting
from nnvet.model.kinds import Kind
from nnvet.model.record import Record


class TensorFlowTap(Tap):
    def __init__(self, listener: Listener, patches: Patches) -> None:
        self._listener = listener
        self._weights: IdentityMap[Any, list[Any]] = IdentityMap()  # of each function that trains
        self._function: Any = None  # the outermost that is running as a graph
        self._is_in_backward = False
        self._was_eager = False
        _compat.hook_ops(patches, listener.hook, self._op, self._wants)
        patches.wrap(tf.GradientTape, "gradient", listener.hook(self._gradient))
        patches.wrap(_compat.Function, "__call__", listener.hook(self._call))
        if listener.may_interfere:  # or the watch has done this
            map_lines_back(Record(), patches)
        listener.attach(self)

    def owns(self, thing: object) -> bool:
        return isinstance(thing, _compat.EagerTensor)

    def read(self, array: Any) -> Array | None:
        with _compat.untaped():
            array = _compat.held_by(array) if array.dtype == tf.resource else array
        if array is None or not (array.dtype.is_numeric or array.dtype.is_bool):
            return None
        elements = np.asarray(_compat.elements_of(array))
        return elements.astype(np.float32) if elements.dtype.kind == "V" else elements

    def seed(self, seed: int) -> None:
        tf.random.set_seed(seed)

    def switch(self, is_on: bool) -> None:
        if self._listener.may_interfere:
            self._was_eager = tf.config.functions_run_eagerly() if is_on else self._was_eager
            tf.config.run_functions_eagerly(is_on or self._was_eager)

    def _wants(self, op_type: str) -> bool:
        return self._listener.is_tracing and not (self._is_in_backward or "Dataset" in op_type)

    def _op(self, run: Callable[[], Any], op_type: str, given: list[Any], attributes: Any) -> Any:
        listener, meaning = self._listener, meaning_of(op_type, attributes)
        is_write = bool(WRITES.match(op_type))
        with listener.busy():
            data = given[1:] if op_type == "AssignVariableOp" else given
            inputs = [listener.node_of(one) for one in data if not isinstance(one, int | float)]
        with listener.unheard():
            result = run()
        settings = dict(zip(attributes[::2], attributes[1::2], strict=False))
        settings |= {str(n): one for n, one in enumerate(given)}
        settings |= {"detached": True} if op_type == "StopGradient" else {}
        is_copy = op_type in ("ReadVariableOp", "AssignVariableOp") or "Iterator" in op_type
        made = [one for one in flatten(given if is_write else result) if self.owns(one)]
        with listener.busy():
            for tensor in (one for one in made if (one.dtype == tf.resource) == is_write):
                kind = Kind.COPY if is_copy else meaning.kind
                listener.bind(tensor, listener.add(meaning.name, kind, tensor, inputs, settings))
        return result

    def _gradient(self, proceed: Proceed, tape: Any, /, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(("target", "sources"), args, strict=False)) | kwargs
        loss, sources = given["target"], tf.nest.flatten(given["sources"])
        # Keras's variables wrap TensorFlow's.
        held = [
            one if _compat.handle_of(one) is not None else getattr(one, "value", one)
            for one in sources
        ]
        weights = [_compat.handle_of(one) for one in held]
        if any(one is None for one in weights):
            return
        if not tf.executing_eagerly():
            self._weights[self._function] = weights
            return
        self._begin_step(weights)
        self._took_loss(loss)
        with Setting(self, "_is_in_backward", True):
            gradients = tf.nest.flatten(proceed(tape, *args, **kwargs))
        pairs = [pair for pair in zip(weights, gradients, strict=True) if self.owns(pair[1])]
        if self._listener.is_tracing:
            self._listener.took_gradients(pairs, loss)

    def _call(self, proceed: Proceed, function: Any, /, *args: Any, **kwargs: Any) -> None:
        if self._function is not None or tf.config.functions_run_eagerly():
            return
        with Setting(self, "_function", function):
            if weights := self._weights.get(function):
                self._begin_step(weights)
            result = proceed(function, *args, **kwargs)
        if function in self._weights and not tf.config.functions_run_eagerly():
            if not weights:  # it has only now been traced, and has moved them already
                self._begin_step([])
            self._took_loss(result.get("loss") if isinstance(result, dict) else result)

    def _begin_step(self, weights: Sequence[Any]) -> None:
        with self._listener.busy():
            magnitudes = magnitudes_of(one for one in map(self.read, weights) if one is not None)
        self._listener.begin_step(weights, magnitudes)

    def _took_loss(self, result: Any) -> None:
        lone = (one for one in flatten(result) if self.owns(one) and not one.shape.rank)
        if (loss := next((one for one in lone if one.dtype.is_floating), None)) is not None:
            self._listener.took_loss(loss, float(_compat.elements_of(loss)))
