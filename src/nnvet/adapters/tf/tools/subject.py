"""The capture of a TensorFlow step, which runs eagerly."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.replay.step import WRITES, has_effect, leave_out, leave_tensors
from nnvet.adapters.tf.trace.recorder import CHECK, Recorder, here
from nnvet.adapters.tf.trace.vocabulary import meaning_of
from nnvet.analysis.trees import Array, Arrays, Path, leaves, with_leaves
from nnvet.engine.capture import UnavailableError
from nnvet.engine.subject import Subject, Trial
from nnvet.engine.trace import Trace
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
_RANDOM = ("Random", "TruncatedNormal", "Multinomial")


class TensorFlowSubject(Subject):
    packages = ("tensorflow", "tensorflow-cpu")

    @staticmethod
    def is_array(thing: object) -> bool:
        return isinstance(thing, tf.Tensor | np.ndarray)

    @classmethod
    def kept(cls, tree: Any) -> Any:
        given = leaves(tree, cls.is_array)
        if any(map(tf.is_symbolic_tensor, given.values())):
            raise UnavailableError("the call is being traced, and so has no numbers")
        # A tensor cannot be written to.
        copies = {p: one.copy() if isinstance(one, np.ndarray) else one for p, one in given.items()}
        return with_leaves(tree, copies)

    def to_numpy(self, array: Any) -> Array:
        elements = np.array(array)
        return elements.astype(np.float32) if elements.dtype.name == "bfloat16" else elements

    def from_numpy(self, array: Array, like: Any, float64: bool = False) -> Any:
        dtype = tf.as_dtype(like.dtype)
        return tf.constant(array, tf.float64 if float64 and dtype.is_floating else dtype)

    def take(self, array: Any, order: Array) -> Any:
        return tf.gather(tf.reshape(array, [-1]), order)

    def call(self, trial: Trial) -> Any:
        tensors = self.natives(trial.inputs, trial.float64)
        result = self._record(tensors, trial.trace) if trial.trace else self._apply(tensors)
        dtypes = [tf.as_dtype(array.dtype) for array in self.results(result).values()]
        if trial.float64 and any(dtype.is_floating and dtype.size < 8 for dtype in dtypes):
            raise UnavailableError("the model fixes its dtype")
        return result

    def gradients(self, trial: Trial, weights: Arrays) -> Arrays:
        tensors = self.natives(trial.inputs, trial.float64)
        floats = {path: tensor for path, tensor in tensors.items() if tensor.dtype.is_floating}
        with tf.GradientTape() as tape:
            tape.watch(list(floats.values()))
            outputs = self.results(self._apply(tensors))
            terms = [tf.reduce_sum(outputs[path] * weights[path]) for path in weights]
        found = tape.gradient(terms, list(floats.values()), unconnected_gradients="zero")
        dense = map(tf.convert_to_tensor, found)
        return dict(zip(floats, map(self.to_numpy, dense), strict=True))

    def _apply(self, tensors: dict[Path, Any]) -> Any:
        args, kwargs = self.arguments(tensors)
        return self.model(*args, **kwargs)

    def _record(self, tensors: dict[Path, Any], trace: Trace) -> Any:
        recorder, patches = Recorder(trace), Patches()

        def named(arrays: dict[Path, Any]) -> dict[Path, Value]:
            return {p: v for p, array in arrays.items() if (v := recorder.value_of(array))}

        def edited(run: Callable[[], Any], op_type: str, inputs: list[Any], attributes: Any) -> Any:
            result, meaning = run(), meaning_of(op_type, attributes)
            edit = recorder.is_on and trace.replacement_for(
                Op(meaning.name, meaning.kind, (), here())
            )
            if not edit:
                return result
            places = meaning.data
            data = inputs[places] if isinstance(places, slice) else [inputs[n] for n in places]
            known = recorder.values.known
            operands = [one for one in data if not isinstance(known(one) or one, int | float)]
            with recorder.paused():
                is_list = isinstance(result, list)
                new = self.replaced(edit, operands, result[0] if is_list else result)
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
    def isolated(self, trial: Trial) -> Iterator[None]:
        """Eager, with the same random numbers each time, and with every variable put back."""
        if trial.gpu:
            raise UnavailableError("nnvet cannot move a TensorFlow model to another device")
        draws, patches = count(), Patches()
        saved: dict[int, tuple[Any, Any]] = {}

        def hook(run: Callable[[], Any], op_type: str, inputs: list[Any], attrs: Any) -> Any:
            is_write = WRITES.match(op_type)
            if is_write or op_type.startswith(_RANDOM):
                self.is_comparable = False  # the script's own call has moved that state on
            if op_type in _DRAWS:
                dtype = attrs[attrs.index("dtype") + 1]
                return _DRAWS[op_type](shape=inputs[0], seed=[0, next(draws)], dtype=dtype)
            for handle in filter(_is_handle, inputs) if is_write else ():
                if id(handle) not in saved:
                    saved[id(handle)] = handle, _compat.held_by(handle)
            if self.start and not is_write and has_effect(op_type):
                leave_out(op_type)
                return None
            return run()

        def put_back() -> None:
            for handle, before in reversed(saved.values()):
                if before is not None:
                    tf.raw_ops.AssignVariableOp(resource=handle, value=before)

        with ExitStack() as stack:
            stack.enter_context(_compat.other_op_seeds())
            stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
            tf.config.run_functions_eagerly(True)
            stack.callback(put_back)
            stack.callback(patches.undo)
            hooks = Hooks(Record())
            hooks.is_strict = lambda: True
            _compat.hook_ops(patches, partial(hooks.around, CHECK), hook, lambda op_type: True)
            isolation = stack.enter_context(self.isolation(trial, leave_tensors))
            isolation.protect(self.model, *self.arguments(dict.fromkeys(self.inputs)))
            isolation.protect(*self.protected)
            yield


def _is_handle(thing: object) -> bool:
    return isinstance(thing, tf.Tensor) and thing.dtype == tf.resource
