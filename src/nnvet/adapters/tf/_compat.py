"""Every use of TensorFlow's private API. Each name is looked up when it is first used."""

import pkgutil
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from types import MethodType
from typing import Any

import tensorflow as tf

from nnvet.adapters.loading import variables_of
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function as Plain
from nnvet.hooks.patches import Patches

EagerTensor: Any
Function: Any
NotOk: type[Exception]  # what a failed op raises, before it is made an `OpError`
is_taping: Callable[[], bool]
untaped: Callable[[], Any]
elements_of: Callable[[Any], Any]
# These answer in C, where `dtype` and `shape` would each build an object.
count_of: Callable[[Any], int]
rank_of: Callable[[Any], int]

_TENSOR = "framework.ops:_EagerTensorBase"
_VARIABLES = "ops.resource_variable_ops:"
_PLACES = {
    "EagerTensor": "framework.ops:EagerTensor",
    "Function": "eager.polymorphic_function.polymorphic_function:Function",
    "NotOk": "eager.core:_NotOkStatusException",
    "is_taping": "eager.record:could_possibly_record",
    "untaped": "eager.record:stop_recording",
    "elements_of": f"{_TENSOR}._numpy",
    "count_of": "framework.ops:EagerTensor._num_elements",
    "rank_of": "framework.ops:EagerTensor._rank",
}
# Where TensorFlow does each of these: an owner, and the names of its functions.
_HOOKS = {
    "import": ["framework.constant_op: convert_to_eager_tensor"],  # plain data becomes a tensor
    "export": [f"{_TENSOR} numpy __array__ __float__"],
    "print": [f"{_TENSOR} __str__ __format__"],
    "use variable": [f"{_VARIABLES}ResourceVariable __init__", f"{_VARIABLES} variable_accessed"],
    "rewrite": ["autograph.impl.api: _convert_actual"],  # AutoGraph makes its copy of a function
    "run session": ["client.session:BaseSession run"],
}

# (run, op type, flat inputs, attributes as name, value, name, ...) -> what `run()` returns
OpHook = Callable[[Callable[[], Any], str, list[Any], Sequence[Any]], Any]
# Turns a hook into the `make` of `Patches.wrap`.
Hooker = Callable[[Plain], Callable[[Plain], Plain]]


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = _private(_PLACES[name])
    return globals()[name]


@cache
def _private(place: str) -> Any:
    return pkgutil.resolve_name(f"tensorflow.python.{place}")


def hook(patches: Patches, action: str, make: Callable[[Plain], Plain]) -> None:
    for owner, *names in map(str.split, _HOOKS[action]):
        for name in names:
            patches.wrap(_private(owner), name, make)


def hook_writes(patches: Patches, make: Callable[[Plain], Plain]) -> None:
    """The subclass keeps its own references to the first three."""
    for kind in map(_private, (f"{_VARIABLES}{base}ResourceVariable" for base in ("Base", ""))):
        for name in ("assign", "assign_add", "assign_sub", "scatter_add", "scatter_sub"):
            if name in vars(kind):
                patches.wrap(kind, name, make)


def hook_ops(patches: Patches, hooker: Hooker, hook: OpHook, wants: Callable[[str], bool]) -> None:
    """Pass each eager op of a type that it `wants` through `hook`, whose result stands.

    Op callbacks would never see the op that fails.
    """

    def fast(proceed: Proceed, ctx: Any, op_type: str, name: str, *rest: Any) -> None:
        if wants(op_type):
            listed = _input_is_list(op_type)
            inputs: list[Any] = []
            for is_list, given in zip(listed, rest, strict=False):
                inputs += given if is_list and isinstance(given, list | tuple) else [given]
            run = partial(proceed, ctx, op_type, name, *rest)
            proceed.result = hook(run, op_type, inputs, rest[len(listed) :])

    def slow(proceed: Proceed, *arguments: Any) -> None:
        _, _, op, inputs, attrs, _ = arguments
        op_type = op.decode() if isinstance(op, bytes) else op
        if wants(op_type):
            proceed.result = hook(partial(proceed, *arguments), op_type, list(inputs), attrs or ())

    patches.wrap(_private("pywrap_tfe:"), "TFE_Py_FastPathExecute", hooker(fast))
    patches.wrap(_private("pywrap_tfe:"), "TFE_Py_Execute", hooker(slow))


def _definition_of(op_type: str) -> Any:
    return _private("framework.op_def_registry:get")(op_type)


@cache
def _input_is_list(op_type: str) -> tuple[bool, ...]:
    definition = _definition_of(op_type)
    arguments = definition.input_arg if definition else ()
    return tuple(bool(argument.number_attr or argument.type_list_attr) for argument in arguments)


def is_stateful(op_type: str) -> bool:
    """A compiled function is no registered op, and may do anything."""
    definition = _definition_of(op_type)
    return definition is None or definition.is_stateful


def has_outputs(op_type: str) -> bool:
    definition = _definition_of(op_type)
    return definition is None or bool(definition.output_arg)


@cache
def is_flat(op_type: str) -> bool:
    """Whether TensorFlow declares that the op has no gradient."""
    try:
        return _private("framework.ops:_gradient_registry").lookup(op_type) is None
    except LookupError:
        return False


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


def hook_gradients(patches: Patches, hooker: Hooker, hook: Plain) -> None:
    """Pass each backward step through `hook(run, op_type, inputs, outputs, incoming)`."""
    original = _private("eager.backprop:_gradient_function")
    register = _private("pywrap_tfe:TFE_Py_RegisterGradientFunction")

    def around(proceed: Proceed, *arguments: Any) -> None:
        op_type, _, _, inputs, outputs, incoming, *_ = arguments
        hook(partial(proceed, *arguments), op_type, inputs or (), outputs or (), incoming)

    register(hooker(around)(original))
    patches.on_undo(partial(register, original))


def is_function_call(op_type: str) -> bool:
    """False for the call that gives the variables made in a trace their first values."""
    return op_type.startswith("__") and not op_type.startswith("__inference_initialize_variables")


def is_initialising() -> bool:
    """Whether that call is being traced."""
    return getattr(tf.compat.v1.get_default_graph(), "name", "") == "initialize_variables"


@contextmanager
def other_op_seeds() -> Iterator[None]:
    """Seed new random ops apart from the script's, since ops with one seed share one stream."""
    current = _private("eager.context:context")()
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
    dtype = _private(f"{_VARIABLES}get_eager_safe_handle_data")(handle).shape_and_type[0].dtype
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def refused_weight(error: BaseException) -> tuple[Any, Any]:
    """The variable that a checkpoint was restoring and its saved tensor, or None for both."""
    found = variables_of(error, "BaseResourceVariable._restore_from_tensors")
    return found.get("self"), found.get("restored_tensor")
