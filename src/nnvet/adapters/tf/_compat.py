"""Every use of TensorFlow's private API."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from types import MethodType
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.eager import backprop, context, core, record
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework import constant_op, op_def_registry, ops
from tensorflow.python.ops import resource_variable_ops

from nnvet.adapters.patches import Function as Plain
from nnvet.adapters.patches import Patches

__all__ = ["Function"]

EagerTensor = ops.EagerTensor
OpFailure = (core._NotOkStatusException, tf.errors.OpError)
is_taping = record.could_possibly_record
untaped = record.stop_recording
elements_of = ops._EagerTensorBase._numpy
# These answer in C, where `dtype` and `shape` would each build an object.
count_of = EagerTensor._num_elements
rank_of = EagerTensor._rank

# (run, op type, flat inputs, attributes as name, value, name, ...) -> what `run()` returns
OpHook = Callable[[Callable[[], Any], str, list[Any], Sequence[Any]], Any]


def hook_ops(patches: Patches, hook: OpHook, wants: Callable[[str], bool]) -> None:
    """Pass each eager op of a type that it `wants` through `hook`.

    Op callbacks would never see the op that fails.
    """

    def fast(execute: Plain) -> Plain:
        def wrapper(ctx: Any, op_type: str, name: str, *rest: Any) -> Any:
            if not wants(op_type):
                return execute(ctx, op_type, name, *rest)
            listed = _input_is_list(op_type)
            inputs: list[Any] = []
            for is_list, given in zip(listed, rest, strict=False):
                inputs += given if is_list and isinstance(given, list | tuple) else [given]
            run = partial(execute, ctx, op_type, name, *rest)
            return hook(run, op_type, inputs, rest[len(listed) :])

        return wrapper

    def slow(execute: Plain) -> Plain:
        def wrapper(ctx: Any, device: str, op: Any, inputs: Any, attrs: Any, count: int) -> Any:
            op_type = op.decode() if isinstance(op, bytes) else op
            run = partial(execute, ctx, device, op, inputs, attrs, count)
            return hook(run, op_type, list(inputs), attrs or ()) if wants(op_type) else run()

        return wrapper

    patches.wrap(pywrap_tfe, "TFE_Py_FastPathExecute", fast)
    patches.wrap(pywrap_tfe, "TFE_Py_Execute", slow)


@cache
def _input_is_list(op_type: str) -> tuple[bool, ...]:
    definition = op_def_registry.get(op_type)
    arguments = definition.input_arg if definition else ()
    return tuple(bool(argument.number_attr or argument.type_list_attr) for argument in arguments)


def is_stateful(op_type: str) -> bool:
    """A compiled function is no registered op, and may do anything."""
    definition = op_def_registry.get(op_type)
    return definition is None or definition.is_stateful


def has_outputs(op_type: str) -> bool:
    definition = op_def_registry.get(op_type)
    return definition is None or bool(definition.output_arg)


@cache
def is_flat(op_type: str) -> bool:
    """Whether TensorFlow declares that the op has no gradient."""
    try:
        return ops._gradient_registry.lookup(op_type) is None
    except LookupError:
        return False


def _after(patches: Patches, owner: Any, name: str, seen: Plain) -> None:
    def make(original: Plain) -> Plain:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            seen(result, *args, **kwargs)
            return result

        return wrapper

    patches.wrap(owner, name, make)


def after_imports(patches: Patches, seen: Callable[[Any, Any], None]) -> None:
    """Call `seen(tensor, data)` when plain data becomes a tensor."""
    _after(patches, constant_op, "convert_to_eager_tensor", lambda t, data, *_, **__: seen(t, data))


def after_exports(patches: Patches, seen: Callable[[Any, Any], None]) -> None:
    """Call `seen(tensor, data)` when a tensor becomes plain data."""
    for method in ("numpy", "__array__", "__float__"):
        _after(patches, ops._EagerTensorBase, method, lambda data, t, *_, **__: seen(t, data))


def after_prints(patches: Patches, seen: Callable[[Any], None]) -> None:
    """Call `seen(tensor)` when a tensor becomes text."""
    for method in ("__str__", "__format__"):
        _after(patches, ops._EagerTensorBase, method, lambda _, tensor, *__: seen(tensor))


def after_variables(patches: Patches, seen: Callable[[Any, Any], None]) -> None:
    """Call `seen(variable, initial_value)` as one is made, and `seen(variable, None)` at a use."""

    def made(_: None, variable: Any, initial_value: Any = None, *__: Any, **___: Any) -> None:
        seen(variable, initial_value)

    _after(patches, resource_variable_ops.ResourceVariable, "__init__", made)
    _after(patches, resource_variable_ops, "variable_accessed", made)


def after_rewrites(patches: Patches, seen: Plain) -> None:
    """Call `seen(copy, function, ...)` when AutoGraph has rewritten a function."""
    _after(patches, autograph, "_convert_actual", seen)


def original_lines(copy: Any) -> dict[int, int]:
    """For each line of a rewritten function that has one, the line that it was made from."""
    return {line.lineno: origin.loc.lineno for line, origin in copy.ag_source_map.items()}


def python_of(function: Any) -> Any:
    """The code as it was written. TensorFlow keeps a method rewritten, and its object weakly."""
    method: Any = getattr(function.python_function, "__original_wrapped__", None)
    instance = getattr(getattr(method, "__self__", None), "target", None)
    return function.python_function if instance is None else MethodType(method.__func__, instance)


def handle_of(variable: Any) -> Any:
    """None for a distributed variable, whose public handle depends on the replica."""
    return getattr(variable, "_handle", None)


def hook_gradients(patches: Patches, hook: Plain) -> None:
    """Pass each backward step through `hook(run, op_type, inputs, outputs, incoming)`."""
    original = backprop._gradient_function

    def wrapper(*arguments: Any) -> Any:
        op_type, _, _, inputs, outputs, incoming, *_ = arguments
        return hook(lambda: original(*arguments), op_type, inputs or (), outputs or (), incoming)

    pywrap_tfe.TFE_Py_RegisterGradientFunction(wrapper)
    patches.on_undo(lambda: pywrap_tfe.TFE_Py_RegisterGradientFunction(original))


def is_function_call(op_type: str) -> bool:
    """False for the call that gives the variables made in a trace their first values."""
    return op_type.startswith("__") and not op_type.startswith("__inference_initialize_variables")


@contextmanager
def other_op_seeds() -> Iterator[None]:
    """Seed new random ops apart from the script's, since ops with one seed share one stream."""
    current = context.context()
    stream = getattr(current, "_rng", None)
    current._rng = random.Random("nnvet")
    try:
        yield
    finally:
        current._rng = stream


def held_by(handle: Any) -> Any:
    """A copy of what the variable behind `handle` holds; None if it has no value yet."""
    if not tf.raw_ops.VarIsInitializedOp(resource=handle):
        return None
    dtype = resource_variable_ops.get_eager_safe_handle_data(handle).shape_and_type[0].dtype
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
