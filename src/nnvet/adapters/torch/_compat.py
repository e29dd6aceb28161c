"""PyTorch's private interfaces, in one place. A missing one fails only where it is used."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nnvet.hooks.patches import Setting

_C: Any = torch._C
_FRAMES = "torch._C:_dynamo.eval_frame"

mode_count: Callable[[], int]
mode_at: Callable[[int], TorchFunctionMode]
push_mode: Callable[[TorchFunctionMode], None]
pop_top_mode: Callable[[], TorchFunctionMode]
any_autocast: Callable[[], bool]
jit_tracing: Callable[[], object]
# Not None between the graph breaks of a compiled function, where Dynamo takes up every new frame.
dynamo_callback: Callable[[], object]
# Each tensor's norm of an order, in one kernel where the device allows.
norms: Callable[[list[Tensor], float], Sequence[Tensor]]
multiples: Callable[[list[Tensor], float], Sequence[Tensor]]  # likewise
LoaderIterator: Any
WorkerIterator: Any
FETCHERS: tuple[Any, ...]

_PLACES = {
    "mode_count": "torch._C:_len_torch_function_stack",
    "mode_at": "torch._C:_get_function_stack_at",
    "push_mode": "torch._C:_push_on_torch_function_stack",
    "pop_top_mode": "torch._C:_pop_torch_function_stack",
    "any_autocast": "torch._C:_is_any_autocast_enabled",
    "jit_tracing": "torch._C:_get_tracing_state",
    "dynamo_callback": f"{_FRAMES}.get_eval_frame_callback",
    "norms": "torch:_foreach_norm",
    "multiples": "torch:_foreach_mul",
    "LoaderIterator": "torch.utils.data.dataloader:_BaseDataLoaderIter",
    "WorkerIterator": "torch.utils.data.dataloader:_MultiProcessingDataLoaderIter",
    "FETCHERS": "torch.utils.data._utils.fetch:_MapDatasetFetcher "
    "torch.utils.data._utils.fetch:_IterableDatasetFetcher",
}
# Slower or blunter, for a PyTorch that lacks the private name.
_FALLBACKS: dict[str, Callable[..., Any]] = {
    "any_autocast": lambda: torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"),
    "dynamo_callback": type(None),
    "norms": lambda tensors, order: [torch.linalg.vector_norm(one, order) for one in tensors],
    "multiples": lambda tensors, factor: [one * factor for one in tensors],
}

AUTOCAST_DEVICES = tuple(filter(torch.amp.is_autocast_available, ("cpu", "cuda", "mps", "xpu")))
NEXT_KEYS = "_next_index"  # the iterator's method that asks the sampler for a batch
CONVERT_MODULE = "_apply"  # the method behind `to`, `half`, `cuda` and the like
SET_DEFAULT_GROUP = "_update_default_pg"  # every way of joining a process group calls it


def _read_by_setting(swap: Callable[[object], object]) -> Callable[[], object]:
    """Before 2.7, Dynamo's callback can be had only in exchange for another."""

    def read() -> object:
        swap(callback := swap(None))
        return callback

    pkgutil.resolve_name(f"{_FRAMES}.skip_code")(read.__code__)
    return read


def _bind() -> None:
    """Not a module's `__getattr__`, which would slow down every look-up in this module."""
    globals().update(_FALLBACKS)
    with suppress(AttributeError, ImportError):
        swap = pkgutil.resolve_name(f"{_FRAMES}.set_eval_frame")
        globals()["dynamo_callback"] = _read_by_setting(swap)
    for name, places in _PLACES.items():
        with suppress(AttributeError, ImportError):
            found = tuple(map(pkgutil.resolve_name, places.split()))
            globals()[name] = found if len(found) > 1 else found[0]


_bind()


def pop_mode(mode: TorchFunctionMode) -> bool:
    """Take `mode` off the stack, if it is on top."""
    if not _C._len_torch_function_stack():
        return False
    if (top := _C._pop_torch_function_stack()) is not mode:
        _C._push_on_torch_function_stack(top)
    return top is mode


def under_foreign_mode() -> bool:
    """Whether a mode is active that will pop the top of the stack, taking it for itself."""
    modes = map(_C._get_function_stack_at, range(_C._len_torch_function_stack()))
    own = (mode for mode in modes if not hasattr(mode, "stays_below"))
    return any(type(mode).__name__ != "DeviceContext" for mode in own)


def without_modes() -> Any:
    """A context in which no function mode hears an op."""
    return _C.DisableTorchFunction()


def under_transform() -> bool:
    """Whether an op of nnvet's own would be vectorised, counted or traced with the user's."""
    return bool(_C._are_functorch_transforms_active() or _C._len_torch_dispatch_stack())


def untransformed(tensor: Tensor) -> Tensor:
    """What `vmap` and `grad` have wrapped."""
    while _C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _C._functorch.get_unwrapped(tensor)
    return tensor


def in_custom_function() -> bool:
    """Whether the `forward` of an `autograd.Function` is running. Unlike `no_grad`, it turns off
    forward-mode gradients too."""
    return not (_C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Dynamo then compiles what `function` calls, as if `function` were not there."""
    frames = pkgutil.resolve_name(_FRAMES)
    if hasattr(frames, "_FrameAction"):
        strategy = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
        frames.set_code_exec_strategy(function.__code__, strategy)
    else:  # before 2.7
        frames.skip_code(function.__code__)


def uncompiled() -> Any:
    """A context in which compiled functions run as they were written."""
    if hasattr(torch.compiler, "set_stance"):
        return torch.compiler.set_stance("force_eager")
    frames = pkgutil.resolve_name("torch._dynamo.eval_frame")  # before 2.6
    switch = next(filter(vars(frames).get, ("_maybe_set_eval_frame", "set_eval_frame")))
    return Setting(frames, switch, lambda callback: None)


def has_run_out_of_sight() -> bool:
    """Whether `torch.compile`, TorchScript or a loader's workers have taken over any code."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    with suppress(AttributeError):
        return bool(
            (dynamo and dynamo.counters.get("frames"))
            or torch.utils.data._utils.signal_handling._SIGCHLD_handler_set
            or torch.jit._recursive.concrete_type_store.type_store
        )
    return False


def is_compilers(error: BaseException) -> bool:
    return type(error).__module__ == "torch._dynamo.exc"


def unscripted() -> Any:
    """A context in which `torch.jit.script` and `trace` give back what they are given."""
    return Setting(torch.jit._state._enabled, "enabled", False)


def script_as(wrapper: Any, original: Any) -> None:
    """TorchScript knows some functions as operators of its own, by their identity."""
    builtins: Any = torch.jit._builtins
    if operator := builtins._find_builtin(original):
        builtins._register_builtin(wrapper, operator)


def in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


def is_compiled(module: nn.Module) -> bool:
    return module._compiled_call_impl is not None or "_orig_mod" in module._modules


def unwrapped(callee: Any) -> Any:
    """The user's own model or function, without compilation or gradient synchronisation."""
    while True:
        if isinstance(callee, nn.parallel.DistributedDataParallel):
            callee = callee.module
        elif isinstance(callee, nn.Module) and "_orig_mod" in callee._modules:
            callee = callee._modules["_orig_mod"]
        elif not isinstance(callee, nn.Module) and hasattr(callee, "_torchdynamo_orig_callable"):
            callee = callee._torchdynamo_orig_callable
        else:
            return callee


def set_buffer(module: nn.Module, name: str, tensor: Tensor) -> None:
    module._buffers[name] = tensor


def has_no_parts(module: nn.Module) -> bool:
    return not (module._modules or module._parameters or module._buffers)


def version_of(tensor: Tensor) -> int:
    """Rises with every write in place, except for one through `.data`."""
    return int(tensor._version)


def set_version(tensor: Tensor, version: int) -> None:
    try:
        _C._autograd._unsafe_set_version_counter((tensor,), (version,))
    except TypeError:  # before 2.7
        _C._autograd._unsafe_set_version_counter(tensor, version)


def base_of(tensor: Tensor) -> Tensor | None:
    return tensor._base


def skips_bad_gradients(optimizer: torch.optim.Optimizer) -> bool:
    """A GradScaler calls a fused optimizer even then, and leaves the skipping to it."""
    return getattr(optimizer, "found_inf", None) is not None


def collectives_so_far() -> int:
    """How many collectives the default process group has run."""
    group: Any = torch.distributed.group.WORLD
    try:
        return int(group._get_sequence_number_for_group()) if group else 0
    except RuntimeError:  # not every back end counts
        return 0


def default_store() -> Any:
    return torch.distributed.distributed_c10d._get_default_store()


def intercept_collectives(issue: Callable[..., Any]) -> Callable[[], None]:
    """`issue(run, op, arguments by name)` answers for each. Returns the way to undo that."""
    library = torch.library.Library("c10d", "IMPL")
    below = _C._dispatch_keyset_full_after(_C.DispatchKey.BackendSelect)
    set_callback = pkgutil.resolve_name(f"{_FRAMES}.set_eval_frame")

    def kernel_for(op: Any, names: list[str]) -> Callable[..., Any]:
        def kernel(keys: Any, *args: Any) -> Any:
            callback = set_callback(None)  # Dynamo is to compile nothing from here on
            try:
                given = dict(zip(names, args, strict=False))
                return issue(lambda: op.redispatch(keys & below, *args), op, given)
            finally:
                set_callback(callback)

        hide_from_dynamo(kernel)
        return kernel

    for name in (one for one in _C._dispatch_get_all_op_names() if one.startswith("c10d::")):
        op = getattr(torch.ops.c10d, name.removeprefix("c10d::")).default
        if "process_group" in (names := [one.name for one in op._schema.arguments]):
            library.impl(op, kernel_for(op, names), "BackendSelect", with_keyset=True)
    return library._destroy


def wait_for(returned: Any) -> None:
    """For the work that a collective has returned. NCCL has none if it uses the current stream."""
    boxed = returned[-1] if type(returned) is tuple else returned
    if boxed is not None and (work := _C._distributed_c10d.Work.unbox(boxed)) is not None:
        work.wait()


def as_if_done(op: Any, results: Any) -> Any:
    """What the collective `op` returns, with its work over."""
    future: Any = torch.futures.Future()
    future.set_result(results)
    work = _C._distributed_c10d._create_work_from_future(future).boxed()
    return (None, work, (results, work))[len(op._schema.returns)]


def left_unsynced(wrapper: nn.parallel.DistributedDataParallel) -> list[Tensor]:
    """The parameters that the wrapper was told to leave to each rank."""
    names = wrapper.parameters_to_ignore
    return [p for name, p in wrapper.module.named_parameters() if name in names]


def collator_of(iterator: Any) -> Any:
    return iterator._collate_fn


def dataset_of(iterator: Any) -> Any:
    return getattr(iterator, "_dataset", None)


def sampler_of(iterator: Any) -> object:
    sampler = iterator._index_sampler
    return getattr(sampler, "sampler", sampler)


def register_step_hooks(before: Callable[..., Any], after: Callable[..., Any]) -> list[Any]:
    # `torch.optim` deletes its attribute for this module.
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    return [register_optimizer_step_pre_hook(before), register_optimizer_step_post_hook(after)]
