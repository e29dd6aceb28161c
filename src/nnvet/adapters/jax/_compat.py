"""The parts of JAX that are not public, or not in every version. Each is looked up on use."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial, wraps
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from types import CodeType, FrameType, SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Primitive, Var
from jax.extend.source_info_util import SourceInfo

from nnvet.adapters.loading import variables_of
from nnvet.hooks.patches import Function, Patches
from nnvet.source.frames import Author, author_of

Instruction = tuple[CodeType, int]

_JAX = str(Path(jax.__file__).parent / "_src")
_STAGING = "interpreters.partial_eval"
_FILLS = ("broadcast_in_dim", "convert_element_type")
_TRACERS = ("trace_to_jaxpr_dynamic", "trace_to_subjaxpr_dynamic", "trace_to_jaxpr")
# What nnvet wraps: each place where it has been, with the parameters that the wrapper counts on.
_HOOKS = {
    "trace jit": ["pjit:_trace_for_jit fun ji", "pjit:_infer_params_impl fun ji"],
    "run jit": [
        "pjit:_run_python_pjit p args_flat fun args kwargs",
        "pjit:_python_pjit_helper fun jit_info args kwargs",
    ],
    "end trace": [f"{_STAGING}:JaxprStackFrame.to_jaxpr self trace"],
    "run primitive": ["core:EvalTrace.process_primitive self primitive"],
    "size vmap": ["api:_mapped_axis_size fn tree vals dims"],
    "differentiate": ["api:_vjp fun primals has_aux", "api:vjp fun primals has_aux"],
    "call linen": ["flax.linen:Module._call_wrapped_method self fun args kwargs"],
    "apply jit": ["pjit:_cpp_pjit fun jit_info"],
    "map shards": ["shard_map:_shard_map f mesh", "jax.experimental.shard_map:_shard_map f mesh"],
    # Only older versions have these.
    "rename variables": [f"{_STAGING}:_inline_literals jaxpr"],
    "trace pmap": ["interpreters.pxla:get_pmap_jaxpr fun backend_name axis_name"],
    "find pmap": ["interpreters.pxla:xla_pmap_impl_lazy fun args"],
}


def hook(patches: Patches, name: str, make: Callable[[Function], Function]) -> None:
    """Wrap a private function, or raise if it is no longer as this module knows it."""
    for place, *expected in map(str.split, _HOOKS[name]):
        if (function := _maybe(place)) is None:
            continue
        if list(inspect.signature(function).parameters)[: len(expected)] == expected:
            owner, _, attribute = place.replace(":", ":.").rpartition(".")
            make = partial(_as_run_jit, make) if attribute == "_python_pjit_helper" else make
            patches.wrap(_private(owner.replace(":.", ":")), attribute, make)
            return
    raise TypeError(f"{_HOOKS[name][0].split()[0]} has changed")


def can_hook(name: str) -> bool:
    return any(_maybe(place.split()[0]) for place in _HOOKS[name])


def _maybe(place: str) -> Any:
    with suppress(AttributeError, ImportError):
        is_whole = place.startswith(("jax", "flax", "equinox"))
        return pkgutil.resolve_name(place if is_whole else f"jax._src.{place}")


@cache
def _private(*places: str) -> Any:
    """The first that this version has."""
    found = next((one for one in map(_maybe, places) if one is not None), None)
    if found is None:
        raise AttributeError(f"JAX has no {places[0]}")
    return found


@cache
def _has(place: str) -> bool:
    return _maybe(place) is not None


def _as_run_jit(make: Callable[[Function], Function], whole: Function) -> Function:
    """Before 0.9, one function traces and runs. It finds the trace that is made here cached."""
    run = make(lambda _, __, fun, args, kwargs, info: whole(fun, info, *args, **kwargs))

    def trace_and_run(fun: Any, info: Any, /, *args: Any, **kwargs: Any) -> Any:
        jitted, arrays = _private("pjit:")._infer_params(fun, info, args, kwargs)
        if getattr(jitted, "attrs_tracked", None) or getattr(jitted, "box_data", None):
            return whole(fun, info, *args, **kwargs)  # it has inputs besides `arrays`
        return run(jitted, arrays, fun, args, kwargs, info)

    return trace_and_run


def jit_primitive() -> Any:
    return _private("pjit:jit_p", "pjit:pjit_p")


def typeof(array: Any) -> Any:
    return _private("jax:typeof", "core:shaped_abstractify", "api_util:shaped_abstractify")(array)


def jaxprs_in_params(params: dict[str, Any]) -> Iterator[Jaxpr]:
    yield from _private("core:jaxprs_in_params")(params)


def float64_switch() -> Any:
    return _private("config:enable_x64")


def copied(arrays: list[Any]) -> list[Any]:
    if not all(array.is_fully_addressable for array in arrays):  # each process copies its shards
        shards = (copied([shard.data for shard in one.addressable_shards]) for one in arrays)
        join = jax.make_array_from_single_device_arrays
        return [join(one.shape, one.sharding, own) for one, own in zip(arrays, shards, strict=True)]
    if jax.__version_info__ < (0, 6, 2):  # these take `may_alias`, and alias all the same
        return [array.copy() for array in arrays]
    return list(jax.device_put(arrays, may_alias=False))


def jit_with(function: Function, **options: Any) -> Function:
    """With options for the compiler, which `jit` takes from 0.4.36 on."""
    if "compiler_options" in inspect.signature(jax.jit).parameters:
        return jax.jit(function, compiler_options=options)
    jitted = jax.jit(function)
    return lambda *args: jitted.lower(*args).compile(options)(*args)


def place_in_job() -> tuple[int, int, str]:
    """This process's rank, their number, and where they meet. `process_index` starts a back end."""
    state = _private("distributed:global_state")
    return state.process_id, state.num_processes, state.coordinator_address


def array_class() -> Any:
    return _private("array:ArrayImpl")


def key_class() -> Any:
    return _private("random.prng:PRNGKeyArray", "prng:PRNGKeyArray")


def update_class() -> Any:
    """The type of `x.at[index]`."""
    return _private("numpy.array_methods:_IndexUpdateRef")


def bits_of_key(key: Any) -> Any:
    """Unlike `key_data`, this adds nothing to a function that is being traced."""
    return key._base_array


def generator_of(key: Any) -> str:
    """Its name. In 0.4, `key_impl` gives an object that prints as a shorter one."""
    generator = jax.random.key_impl(key)
    return generator if isinstance(generator, str) else str(generator._impl.name)


def forget_fast_paths() -> None:
    """Send each jitted function's next call through Python. Nothing is compiled again."""
    _private("lib:_jax", "lib:xla_extension").PjitFunctionCache.clear_all()


def forget_fast_path(caller: Any) -> None:
    caller._clear_cache()


def after_fast_calls(patches: Patches, listener: Function) -> None:
    """Borrow the hook of `jax_debug_nans` while that is off. Each use of the switch resets it."""
    state = _maybe("api:_post_hook_state") or _older_post_hook()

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
    for switch in (_private("jax:debug_nans"), _private("jax:debug_infs")):
        everywhere, in_thread = switch._update_global_hook, switch._update_thread_local_hook
        patches.on_undo(partial(switch._add_hooks, everywhere, in_thread))
        switch._add_hooks(
            reclaim(state.get_global, state.set_global, everywhere),
            reclaim(state.get_local, state.set_local, in_thread),
        )
    if state.get_local() is None:
        state.set_local(listener)
    if state.get_global() is None:  # for the other threads
        state.set_global(listener)


def _older_post_hook() -> Any:
    """Before 0.8. A thread that has no hook of its own uses the global one."""
    everywhere, in_thread = (
        _private("lib:jax_jit").global_state(),
        _private("lib:jax_jit").thread_local_state,
    )
    return SimpleNamespace(
        get_global=lambda: everywhere.post_hook,
        set_global=partial(setattr, everywhere, "post_hook"),
        get_local=lambda: in_thread().post_hook,
        set_local=lambda _: None,
    )


def function_of(caller: Any) -> Any:
    return getattr(caller, "_fun", None)


def inputs_of_call(caller: Any, jitted: Any, args: Any, kwargs: Any) -> list[Any]:
    info = getattr(caller, "_jit_info", None) or SimpleNamespace(**caller.__getstate__())
    return [*jitted.consts, *dynamic_arguments(info, args, kwargs)]


def trace_of(traced: Any) -> Any:
    """What "trace jit" made for a `jax.stages.Traced`, as far as that keeps it."""
    lower = getattr(traced, "_lfg", None) or getattr(traced, "_lower_callable", None)  # before 0.8
    params = dict(getattr(traced, "_params", None) or getattr(lower, "keywords", {}))
    params.pop("pgle_profiler", None)
    if "jaxpr" not in params:  # an older `pmap`
        return None
    consts = lower.args[0][: traced._num_consts] if lower else traced._consts
    return SimpleNamespace(params=params, consts=consts, arg_names=())


def argument_names(arguments: Sequence[Any], count: int) -> Sequence[str]:
    """Of the `count` leaves that are not static, given the arguments of "trace jit"."""
    _, info, *others, args, kwargs = arguments
    debug = next((one for one in others if hasattr(one, "arg_names")), None)
    if debug is None:  # before 0.5.1
        about = "jit", info.fun_sourceinfo, info.fun_signature, args, kwargs
        debug = _private("api_util:debug_info")(*about, info.static_argnums, info.static_argnames)
    names = getattr(debug, "arg_names", None) or ()
    return names if len(names) == count else [""] * count


def current_trace() -> Any:
    if _has("core:trace_ctx"):
        return _private("core:trace_ctx").trace
    stack = _private("core:thread_local_state").trace_state.trace_stack.stack  # 0.4.35
    return next((one for one in reversed(stack) if getattr(one, "jaxpr_stack", True)), None)


def note_outer_traces(patches: Patches) -> None:
    """Before 0.6, a function's trace does not know the one around it."""

    def noting(original: Function) -> Function:
        def begin(frame: Any, /, *args: Any, **kwargs: Any) -> None:
            original(frame, *args, **kwargs)
            frame.outer_trace = current_trace()

        return begin

    if not hasattr(kind := _private(f"{_STAGING}:JaxprStackFrame"), "__slots__"):
        patches.wrap(kind, "__init__", noting)


def trace_around(trace: Any) -> Any:
    frame = trace.frame
    return frame.outer_trace if hasattr(frame, "outer_trace") else trace.parent_trace


def is_untransformed() -> bool:
    return bool(_private("core:trace_state_clean")())


def can_run_directly(jitted: Any) -> bool:
    """Whether `run_jit` does all that JAX's own call of a jitted function would do."""
    checks = jax.debug_nans.value, jax.debug_infs.value, jax.debug_key_reuse.value
    code = jitted.params["jaxpr"]
    return not (any(checks) or code.effects or getattr(code.jaxpr, "is_high", False))


def run_jit(params: dict[str, Any], arrays: Sequence[Any]) -> list[Any]:
    """Run a jitted function's executable, by the fast path that gradients take to it."""
    return list(jit_primitive().impl(*arrays, **params))


def direct_run(jitted: Any) -> Function:
    """What may stand in for "run jit", with all of nnvet's own work done beforehand."""
    tree, params, code = jitted.out_tree, jitted.params, jitted.params["jaxpr"]
    run, unflatten, rest = partial(jit_primitive().impl, **params), tree.unflatten, _no_shortcut()

    def direct(_: Any, arrays: Sequence[Any], *others: Any) -> tuple[Any, ...]:
        results = list(run(*arrays))
        return unflatten(results), results, tree, arrays, code, *rest

    return direct


def jit_reply(jitted: Any, arrays: Sequence[Any], results: list[Any]) -> tuple[Any, ...]:
    """What "run jit" returns, such that the next call comes through Python too."""
    tree, code = jitted.out_tree, jitted.params["jaxpr"]
    return tree.unflatten(results), results, tree, arrays, code, *_no_shortcut()


@cache
def _no_shortcut() -> tuple[Any, ...]:
    """A reply names no executable. In 0.4.35, which looks that up, it claims to have state."""
    if _has("pjit:_read_most_recent_pjit_call_executable"):
        return (True,)
    return (None,) * (4 if _has("pjit:PjitParams.box_data") else 3)


def is_single_primitive(function: Any) -> bool:
    """Whether `function` is the one that JAX jits in order to run a primitive."""
    return getattr(function, "__dict__", {}).get("_apply_primitive") is True


def differentiator() -> FrameType:
    """The caller of "differentiate"."""
    frames = (frame for frame, _ in walk_stack(sys._getframe(1)))
    outside = (one for one in frames if author_of(one.f_code.co_filename) is not Author.NNVET)
    return next(one for one in outside if "traceback_util" not in one.f_code.co_filename)


def is_called_by_grad(frame: FrameType) -> bool:
    """Whether the caller of "differentiate" is `grad`, as opposed to a Jacobian."""
    return frame.f_code.co_name == "value_and_grad_f"


def is_called_by_vjp(frame: FrameType) -> bool:
    """Before 0.10.1, the public `vjp` comes this way too."""
    return frame.f_code.co_name == "vjp"


def dynamic_arguments(info: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The leaves of a jitted call that are not static, in the order of its jaxpr's inputs."""
    registry = _private("tree_util:tracing_registry", "tree_util:default_registry")
    _, leaves = _private("lib:jax_jit").parse_arguments(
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
    if frame := _older_frame(base):
        atom = frame.tracer_to_var.get(id(base))
        # The zeros are the last thing that a backward pass writes.
        for eqn in takewhile(lambda one: one.primitive.name in _FILLS, reversed(frame.eqns)):
            atom = eqn.invars[0] if eqn.outvars[0] is atom else atom
        filler = atom.val if isinstance(atom, Literal) else frame.constvar_to_val.get(atom)
        return isinstance(filler, np.ndarray | np.generic) and not filler.any()
    maker = getattr(base, "parent", None)
    while maker is not None and maker.primitive.name == "broadcast_in_dim":
        base = maker.in_tracers[0]
        maker = base.parent
    constant = getattr(base, "val", None)
    return isinstance(constant, Literal) and not constant.val


def _older_frame(tracer: Any) -> Any:
    """Before 0.7, a staged tracer's variable is in a table of its trace's."""
    if type(tracer).__name__ == "DynamicJaxprTracer" and "val" not in type(tracer).__slots__:
        with suppress(IndexError):  # the trace has ended
            return tracer._trace.frame
    return None


def is_unmapped(array: Any) -> bool:
    """Whether the running code is right under a `vmap` whose examples all share `array`."""
    trace = current_trace()
    is_mapping = getattr(trace, "trace_type", type(trace)).__name__ == "BatchTrace"
    return is_mapping and all(mapped_axis(layer) is None for layer in layers_of(array))


def variable_of(tracer: Any) -> Var | None:
    """What stands for `tracer` in the jaxpr that is being built."""
    if type(tracer).__name__ != "DynamicJaxprTracer":
        return None
    if "val" in type(tracer).__slots__:
        atom = tracer.val
    else:
        atom = (frame := _older_frame(tracer)) and frame.tracer_to_var.get(id(tracer))
    return atom if isinstance(atom, Var) else None


def as_argument(tracer: Any) -> tuple[Any, int, int] | None:
    """For an argument of a traced function: the trace around it, its position, and their count."""
    var = variable_of(tracer)
    if var is None or var not in (inputs := tracer._trace.frame.invars):
        return None
    return trace_around(tracer._trace), inputs.index(var), len(inputs)


def is_jaxs(code: CodeType) -> bool:
    return code.co_filename.startswith(_JAX)


def is_built_in(code: Any) -> bool:
    """Whether a jaxpr is that of one of JAX's own functions."""
    if code.debug_info is not None:
        return is_jaxs_source(code.debug_info.func_src_info)
    # Before 0.5.1, a jaxpr loses its name under `grad` and `vmap`.
    return all(
        all(is_jaxs(frame) for frame, _ in stack_of(eqn.source_info))
        and all(map(is_built_in, jaxprs_in_params(eqn.params)))
        for eqn in code.eqns
    )


def is_jaxs_source(source: str | None) -> bool:
    """Of "name at file:line". The function of `pmap` only wraps another."""
    is_wrapper = source is None or "pmap.py:" in source or "linear_util.py:" in source
    return not is_wrapper and _JAX in str(source)


def stack_of(source: SourceInfo) -> list[Instruction]:
    """Innermost first. Within a nested jaxpr, it ends at the function that was traced."""
    if source.traceback is None:
        return []
    stack: Iterator[Instruction] = zip(*source.traceback.raw_frames(), strict=True)
    if not _has(f"{_STAGING}:TracebackScope"):  # before 0.9
        stack = takewhile(lambda entry: entry[0].co_name not in _TRACERS, stack)
    return [entry for entry in stack if author_of(entry[0].co_filename) is not Author.NNVET]


def transforms_of(source: SourceInfo) -> str:
    """Such as "transpose(jvp(dense))/". Older versions show one only if a name lies inside it."""
    return str(source.name_stack.extend(""))


def bind(eqn: JaxprEqn, arrays: Sequence[Any]) -> list[Any]:
    with eqn.ctx.manager:
        params: Any = eqn.primitive.get_bind_params(eqn.params)
        functions, params = params if isinstance(params, tuple) else ((), params)
        results = eqn.primitive.bind(*functions, *arrays, **params)
    return list(results) if eqn.primitive.multiple_results else [results]


def binders(kind: Any = Primitive) -> Iterator[type]:
    """The kinds of primitive that have a `bind` of their own."""
    if "bind" in vars(kind):
        yield kind
    for subclass in kind.__subclasses__():
        yield from binders(subclass)


def bound_function(args: Sequence[Any], params: dict[str, Any]) -> str | None:
    """The name of the function that a primitive is bound with, if it has one."""
    first: Any = next(iter(params.get("subfuns", args)), None)
    if type(first).__name__ != "WrappedFun":
        return None
    name = getattr(first.debug_info, "func_name", None)
    return str(name or getattr(first.f, "__name__", "call"))


def name_of(code: Any) -> str:
    """Of the function that a jaxpr was made of."""
    if code.debug_info is None:
        return str(code.eqns[-1].params.get("name", "call") if code.eqns else "call")
    return str(code.debug_info.func_src_info).partition(" ")[0]


def sharded_axes(params: dict[str, Any]) -> list[list[dict[int, Any]]]:
    """Of a `shard_map`'s inputs and outputs: the mesh's axes, by the axis that they split."""
    if "in_names" in params:  # before 0.6.1
        return [params["in_names"], params["out_names"]]

    def names_in(spec: Any) -> dict[int, Any]:
        return {n: part if type(part) is tuple else (part,) for n, part in enumerate(spec) if part}

    return [list(map(names_in, params[key])) for key in ("in_specs", "out_specs")]


def carried_by_scan(params: dict[str, Any]) -> range:
    """The positions of the carry among its inputs, which lies between constants and sequences."""
    if "ft_in" in params:  # from 0.11 on
        constants, carried, _ = map(len, params["ft_in"].unpack())
    else:
        constants, carried = params["num_consts"], params["num_carry"]
    return range(constants, constants + carried)


def jaxpr_of_call(
    primitive: Primitive,
    params: dict[str, Any],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    source: SourceInfo,
) -> Jaxpr:
    """A jaxpr that does nothing but bind `primitive`."""
    given, made = (list(map(new_variable, side)) for side in (inputs, outputs))
    return new_jaxpr(given, made, [new_eqn(given, made, primitive, params, source)])


def new_variable(array: Any) -> Var:
    return variable_for(typeof(array))


def variable_for(kind: Any) -> Var:
    variable: Var = _private("core:gensym")()(kind)
    return variable


def new_eqn(
    inputs: list[Var], outputs: list[Var], primitive: Primitive, params: Any, source: SourceInfo
) -> Any:
    return _private("core:new_jaxpr_eqn")(inputs, outputs, primitive, params, set(), source)


def new_jaxpr(inputs: list[Var], outputs: list[Var], eqns: list[JaxprEqn]) -> Jaxpr:
    unnamed = ("",) * len(inputs), ("",) * len(outputs)
    names = _private("core:DebugInfo", "core:JaxprDebugInfo")("nnvet", "replay", *unnamed)
    return Jaxpr([], inputs, outputs, eqns, debug_info=names)


def equinox_module() -> Any:
    """By a name that is there while Equinox is still being imported."""
    return _private("equinox._module:Module")


def nnx_object() -> Any:
    """The base of NNX's modules, optimizers and random streams."""
    return _private("flax.nnx:Pytree", "flax.nnx:Object")


def copy_of_nnx(objects: Any) -> Any:
    nnx = _private("flax.nnx:")
    options = {"copy": True} if "copy" in inspect.signature(nnx.merge).parameters else {}
    return nnx.merge(*nnx.split(objects), **options)


def hook_nnx_jit(patches: Patches, hooker: Function, hook: Function) -> None:
    """Pass each call of a function of `nnx.jit` through `hook(run, function, args, kwargs)`."""

    def method(proceed: Function, jitted: Any, /, *args: Any, **kwargs: Any) -> None:
        hook(partial(proceed, jitted, *args, **kwargs), jitted.fun, args, kwargs)

    def closure(proceed: Any, /, *args: Any, **kwargs: Any) -> None:
        hook(partial(proceed, *args, **kwargs), proceed.original.__wrapped__, args, kwargs)

    def jit(proceed: Any, /, *args: Any, **kwargs: Any) -> None:
        if hasattr(jitted := proceed(*args, **kwargs), "inner"):
            proceed.result = wraps(jitted)(hooker(closure)(jitted))

    module = _private("flax.nnx.transforms.compilation:")
    if hasattr(module, "JitWrapped"):
        patches.wrap(module.JitWrapped, "__call__", hooker(method))
    else:  # before Flax 0.10.7
        for owner in (module, _private("flax.nnx:")):
            patches.wrap(owner, "jit", hooker(jit))


def refused_weight(error: BaseException) -> tuple[Any, Any]:
    """The leaf that Equinox was deserialising and its saved array, or None for both."""
    found = variables_of(error, "_assert_same.<locals>._assert_same_impl")
    return found.get("old"), found.get("new")
