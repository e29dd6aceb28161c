"""The parts of JAX that are not public. Each is looked up when it is used."""

import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from types import CodeType, FrameType, SimpleNamespace
from typing import Any

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Primitive, Var, new_jaxpr_eqn
from jax.extend.core.primitives import jit_p
from jax.extend.source_info_util import SourceInfo

from nnvet.adapters.loading import variables_of
from nnvet.hooks.patches import Function, Patches
from nnvet.source.frames import Author, author_of

Instruction = tuple[CodeType, int]

_JAX = str(Path(jax.__file__).parent / "_src")
# What nnvet wraps: where it is, and the parameters that the wrapper counts on.
_HOOKS = {
    "trace jit": ("jax._src.pjit:_trace_for_jit", "fun ji ctx_mesh dbg avals args kwargs"),
    "run jit": ("jax._src.pjit:_run_python_pjit", "p args_flat fun args kwargs"),
    "end trace": ("jax._src.interpreters.partial_eval:JaxprStackFrame.to_jaxpr", "self trace"),
    "run primitive": ("jax._src.core:EvalTrace.process_primitive", "self primitive args params"),
    "size vmap": ("jax._src.api:_mapped_axis_size", "fn tree vals dims"),
    "differentiate": ("jax._src.api:vjp", "fun primals has_aux"),
    "call linen": ("flax.linen:Module._call_wrapped_method", "self fun args kwargs"),
    "apply jit": ("jax._src.pjit:_cpp_pjit", "fun jit_info"),
}


def hook(patches: Patches, name: str, make: Callable[[Function], Function]) -> None:
    """Wrap a private function, or raise if it is no longer as this module knows it."""
    place, expected = _HOOKS[name]
    path, _, attribute = place.replace(":", ":.").rpartition(".")
    module, _, holder = path.partition(":")
    owner = _private(module, holder[1:]) if holder else importlib.import_module(module)
    parameters = list(inspect.signature(getattr(owner, attribute)).parameters)
    if parameters[: len(expected.split())] != expected.split():
        raise TypeError(f"{place} has other parameters in this version")
    patches.wrap(owner, attribute, make)


@cache
def _private(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def array_class() -> Any:
    return _private("jax._src.array", "ArrayImpl")


def key_class() -> Any:
    return _private("jax._src.random.prng", "PRNGKeyArray")


def update_class() -> Any:
    """The type of `x.at[index]`."""
    return _private("jax._src.numpy.array_methods", "_IndexUpdateRef")


def bits_of_key(key: Any) -> Any:
    """Unlike `key_data`, this adds nothing to a function that is being traced."""
    return key._base_array


def forget_fast_paths() -> None:
    """Send each jitted function's next call through Python. Nothing is compiled again."""
    _private("jax._src.lib", "_jax").PjitFunctionCache.clear_all()


def forget_fast_path(caller: Any) -> None:
    caller._clear_cache()


def after_fast_calls(patches: Patches, listener: Function) -> None:
    """Borrow the hook of `jax_debug_nans` while that is off. Each use of the switch resets it."""
    state = _private("jax._src.api", "_post_hook_state")

    def reclaim(get: Function, put: Function, original: Function) -> Function:
        def update(setting: object) -> None:
            original(setting)
            if get() is None:
                put(listener)
            elif get() != listener:
                forget_fast_paths()

        return update

    def release() -> None:
        if state.get_local() == listener:
            state.set_local(None)
        if state.get_global() == listener:
            state.set_global(None)

    patches.on_undo(release)
    for switch in (_private("jax", "debug_nans"), _private("jax", "debug_infs")):
        everywhere, in_thread = switch._update_global_hook, switch._update_thread_local_hook
        patches.on_undo(partial(switch._add_hooks, everywhere, in_thread))
        switch._add_hooks(
            reclaim(state.get_global, state.set_global, everywhere),
            reclaim(state.get_local, state.set_local, in_thread),
        )
    if state.value is None:
        state.set_local(listener)
    if state.get_global() is None:  # for the other threads
        state.set_global(listener)


def function_of(caller: Any) -> Any:
    return getattr(caller, "_fun", None)


def inputs_of_call(caller: Any, jitted: Any, args: Any, kwargs: Any) -> list[Any]:
    return [*jitted.consts, *dynamic_arguments(caller._jit_info, args, kwargs)]


def trace_of(traced: Any) -> Any:
    """What "trace jit" returned for a `jax.stages.Traced`, as far as that keeps it."""
    return SimpleNamespace(params=traced._params, consts=traced._consts, arg_names=())


def current_trace() -> Any:
    return _private("jax._src.core", "trace_ctx").trace


def is_untransformed() -> bool:
    return bool(_private("jax._src.core", "trace_state_clean")())


def can_run_directly(jitted: Any) -> bool:
    """Whether `run_jit` does all that JAX's own call of a jitted function would do."""
    checks = jax.debug_nans.value, jax.debug_infs.value, jax.debug_key_reuse.value
    code = jitted.params["jaxpr"]
    return not (any(checks) or code.effects or code.jaxpr.is_high)


def run_jit(params: dict[str, Any], arrays: Sequence[Any]) -> list[Any]:
    """Run a jitted function's executable, by the fast path that gradients take to it."""
    return list(jit_p.impl(*arrays, **params))


def direct_run(jitted: Any) -> Function:
    """What may stand in for "run jit", with all of nnvet's own work done beforehand."""
    tree, params, code = jitted.out_tree, jitted.params, jitted.params["jaxpr"]
    run, unflatten = partial(jit_p.impl, **params), tree.unflatten

    def direct(_: Any, arrays: Sequence[Any], *rest: Any) -> tuple[Any, ...]:
        results = list(run(*arrays))
        return unflatten(results), results, tree, arrays, code, None, None, []

    return direct


def jit_reply(jitted: Any, arrays: Sequence[Any], results: list[Any]) -> tuple[Any, ...]:
    """What "run jit" returns. With no executable in it, the next call comes through Python too."""
    tree, code = jitted.out_tree, jitted.params["jaxpr"]
    return tree.unflatten(results), results, tree, arrays, code, None, None, []


def is_single_primitive(function: Any) -> bool:
    """Whether `function` is the one that JAX jits in order to run a primitive."""
    return getattr(function, "__dict__", {}).get("_apply_primitive") is True


def is_called_by_grad(frame: FrameType) -> bool:
    """Whether the caller of "differentiate" is `grad`, as opposed to a Jacobian."""
    return frame.f_code.co_name == "value_and_grad_f"


def dynamic_arguments(info: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The leaves of a jitted call that are not static, in the order of its jaxpr's inputs."""
    registry = _private("jax._src.tree_util", "tracing_registry")
    _, leaves = _private("jax._src.lib", "jax_jit").parse_arguments(
        args,
        tuple(kwargs.values()),
        tuple(kwargs),
        info.static_argnums,
        info.static_argnames,
        registry,
    )
    return list(leaves)


def static_arguments(info: Any, given: dict[str, Any], positional: int) -> dict[str, Any]:
    """Those of a jitted call's arguments, by name and in order, that `jit` was told are static."""
    positions = {position % max(positional, 1) for position in info.static_argnums}
    return {
        name: thing
        for position, (name, thing) in enumerate(given.items())
        if name in info.static_argnames or (position in positions and position < positional)
    }


def layers_of(array: Any) -> Iterator[Any]:
    """`array`, and then what each tracer of grad or vmap wraps."""
    while array is not None:
        yield array
        array = wrapped_by(array)


def wrapped_by(array: Any) -> Any:
    slots = getattr(type(array), "__slots__", ())
    return array.primal if "primal" in slots else array.val if "batch_dim" in slots else None


def mapped_axis(tracer: Any) -> int | None:
    axis = tracer.batch_dim if "batch_dim" in getattr(type(tracer), "__slots__", ()) else None
    return axis if isinstance(axis, int) else None


def is_known_zero(gradient: Any) -> bool:
    """Whether JAX wrote zeros for `gradient`, because nothing leads from it to the loss."""
    *_, base = layers_of(gradient)
    maker = getattr(base, "parent", None)
    while maker is not None and maker.primitive.name == "broadcast_in_dim":
        base = maker.in_tracers[0]
        maker = base.parent
    constant = getattr(base, "val", None)
    return isinstance(constant, Literal) and not constant.val


def is_unmapped(array: Any) -> bool:
    """Whether the running code is right under a `vmap` whose examples all share `array`."""
    is_mapping = hasattr(current_trace(), "axis_data")
    return is_mapping and all(mapped_axis(layer) is None for layer in layers_of(array))


def variable_of(tracer: Any) -> Var | None:
    """What stands for `tracer` in the jaxpr that is being built."""
    staged = type(tracer).__name__ == "DynamicJaxprTracer" and isinstance(tracer.val, Var)
    return tracer.val if staged else None


def as_argument(tracer: Any) -> tuple[Any, int, int] | None:
    """For an argument of a traced function: the trace around it, its position, and their count."""
    var = variable_of(tracer)
    if var is None or var not in (inputs := tracer._trace.frame.invars):
        return None
    return tracer._trace.parent_trace, inputs.index(var), len(inputs)


def is_jaxs(code: CodeType) -> bool:
    return code.co_filename.startswith(_JAX)


def is_built_in(debug_info: Any) -> bool:
    """Whether the function that is traced is one of JAX's own. `pmap`'s only wraps another."""
    source = debug_info.func_src_info or ""
    return _JAX in source and "pmap.py:" not in source


def stack_of(source: SourceInfo) -> list[Instruction]:
    """Innermost first. Within a nested jaxpr, it ends at the function that was traced."""
    if source.traceback is None:
        return []
    stack = zip(*source.traceback.raw_frames(), strict=True)
    return [entry for entry in stack if author_of(entry[0].co_filename) is not Author.NNVET]


def bind(eqn: JaxprEqn, arrays: Sequence[Any]) -> list[Any]:
    with eqn.ctx.manager:
        results = eqn.primitive.bind(*arrays, **eqn.primitive.get_bind_params(eqn.params))
    return list(results) if eqn.primitive.multiple_results else [results]


def jaxpr_of_call(
    primitive: Primitive,
    params: dict[str, Any],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    source: SourceInfo,
) -> Jaxpr:
    """A jaxpr that does nothing but bind `primitive`."""
    given, made = ([Var(jax.typeof(array)) for array in side] for side in (inputs, outputs))
    return new_jaxpr(given, made, [new_jaxpr_eqn(given, made, primitive, params, set(), source)])


def new_jaxpr(inputs: list[Var], outputs: list[Var], eqns: list[JaxprEqn]) -> Jaxpr:
    names = _private("jax._src.core", "DebugInfo")("nnvet", "replay", None, None)
    return Jaxpr([], inputs, outputs, eqns, debug_info=names)


def refused_weight(error: BaseException) -> tuple[Any, Any]:
    """The leaf that Equinox was deserialising and its saved array, or None for both."""
    found = variables_of(error, "_assert_same.<locals>._assert_same_impl")
    return found.get("old"), found.get("new")
