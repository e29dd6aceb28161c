"""Runs a TensorFlow model, eagerly, for the equivariance test."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.trace.recorder import CHECK, Recorder, here
from nnvet.adapters.tf.trace.vocabulary import meaning_of
from nnvet.analysis.trees import Array, Arrays, Path, with_leaves
from nnvet.engine.subject import Setting, Subject, Trace, UnavailableError
from nnvet.hooks.around import Hooks
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Op, Value
from nnvet.model.record import Record

# These keep their state in a kernel, where it can be neither seeded again nor put back.
_DRAWS = {
    "RandomUniform": tf.raw_ops.StatelessRandomUniform,
    "RandomStandardNormal": tf.raw_ops.StatelessRandomNormal,
    "TruncatedNormal": tf.raw_ops.StatelessTruncatedNormal,
}
_WRITES = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "RngReadAndSkip")


class TensorFlowSubject(Subject):
    packages = ("tensorflow", "tensorflow-cpu")

    @staticmethod
    def is_array(thing: object) -> bool:
        return isinstance(thing, tf.Tensor | np.ndarray)

    def to_numpy(self, array: Any) -> Array:
        elements = np.array(array)
        return elements.astype(np.float32) if elements.dtype.name == "bfloat16" else elements

    def from_numpy(self, array: Array, like: Any, float64: bool = False) -> Any:
        dtype = tf.as_dtype(like.dtype)
        return tf.constant(array, tf.float64 if float64 and dtype.is_floating else dtype)

    def take(self, array: Any, order: Array) -> Any:
        return tf.gather(tf.reshape(array, [-1]), order)

    def call(self, inputs: Arrays, setting: Setting, trace: Trace | None) -> Any:
        if setting.gpu:
            raise UnavailableError("nnvet cannot move a TensorFlow model to another device")
        tensors = self.natives(inputs, setting.float64)
        with _isolated():
            result = self._record(tensors, trace) if trace else self._apply(tensors)
        dtypes = [tf.as_dtype(array.dtype) for array in self.results(result).values()]
        if setting.float64 and any(dtype.is_floating and dtype.size < 8 for dtype in dtypes):
            raise UnavailableError("the model fixes its dtype")
        return result

    def gradients(self, inputs: Arrays, weights: Arrays, setting: Setting) -> Arrays:
        tensors = self.natives(inputs, setting.float64)
        floats = {path: tensor for path, tensor in tensors.items() if tensor.dtype.is_floating}
        with _isolated(), tf.GradientTape() as tape:
            tape.watch(list(floats.values()))
            outputs = self.results(self._apply(tensors))
            terms = [tf.reduce_sum(outputs[path] * weights[path]) for path in weights]
        found = tape.gradient(terms, list(floats.values()), unconnected_gradients="zero")
        dense = map(tf.convert_to_tensor, found)
        return dict(zip(floats, map(self.to_numpy, dense), strict=True))

    def _apply(self, tensors: dict[Path, Any]) -> Any:
        return self.model(*with_leaves(self.args, tensors))

    def _record(self, tensors: dict[Path, Any], trace: Trace) -> Any:
        recorder, patches = Recorder(trace), Patches()

        def named(arrays: dict[Path, Any]) -> dict[Path, Value]:
            return {p: v for p, array in arrays.items() if (v := recorder.value_of(array))}

        def edited(run: Callable[[], Any], op_type: str, inputs: list[Any], attributes: Any) -> Any:
            result, meaning = run(), meaning_of(op_type, attributes)
            edit = recorder.is_on and trace.edit_for(Op(meaning.name, meaning.kind, (), here()))
            if not edit:
                return result
            places = meaning.data
            data = inputs[places] if isinstance(places, slice) else [inputs[n] for n in places]
            known = recorder.values.known
            operands = [one for one in data if not isinstance(known(one) or one, int | float)]
            with recorder.paused():
                is_list = isinstance(result, list)
                new = edit.apply(operands, result[0] if is_list else result, self)
            return [new, *result[1:]] if is_list else new

        recorder.guard, recorder.hooks.is_strict = edited, lambda: True
        recorder.install(patches)
        try:
            trace.inputs = named(tensors)
            result = self._apply(tensors)
            trace.outputs = named(self.results(result))
        finally:
            # The recorder lets go of the numbers as it ends.
            values = [one for op in trace.ops.values() for one in (*op.inputs, *op.outputs)]
            kept = {one: one.contents for one in (*values, *trace.inputs.values())}
            patches.undo()
        for value, contents in kept.items():
            value.contents = contents
        return result


@contextmanager
def _isolated() -> Iterator[None]:
    """Eager, with the same random numbers each time, and with every variable put back."""
    draws, patches = count(), Patches()
    saved: list[tuple[Any, Any]] = []

    def hook(run: Callable[[], Any], op_type: str, inputs: list[Any], attrs: Sequence[Any]) -> Any:
        if op_type in _DRAWS:
            dtype = attrs[attrs.index("dtype") + 1]
            return _DRAWS[op_type](shape=inputs[0], seed=[0, next(draws)], dtype=dtype)
        if op_type.startswith(_WRITES) and (before := _compat.held_by(inputs[0])) is not None:
            saved.append((inputs[0], before))
        return run()

    def put_back() -> None:
        for handle, before in reversed(saved):
            tf.raw_ops.AssignVariableOp(resource=handle, value=before)

    with ExitStack() as stack:
        stack.enter_context(_compat.other_op_seeds())
        stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
        tf.config.run_functions_eagerly(True)
        stack.callback(put_back)
        stack.callback(patches.undo)
        hooks = Hooks(Record())
        hooks.is_strict = lambda: True
        _compat.hook_ops(patches, partial(hooks.around, CHECK), hook, wants=lambda op_type: True)
        yield
