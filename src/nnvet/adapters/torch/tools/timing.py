"""Times the parts of a PyTorch step for `nnvet profile`."""

from functools import partial
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader, Subset, TensorDataset, default_collate

from nnvet.adapters.stopwatch import Stopwatch
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.nodes import has_node
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import Span
from nnvet.model.profile import Loader, Part
from nnvet.source.frames import constructor_site, current_site

_SYNCS = ("item", "tolist", "numpy", "cpu", "__float__", "__format__", "__repr__", "__array__")


def attach(stopwatch: Stopwatch, patches: Patches) -> None:
    stopwatch.tracers.append(torch.compiler.is_compiling)
    stopwatch.waits.append(_wait)
    stopwatch.peaks.append(_peak_bytes)
    _time_loaders(stopwatch, patches)
    _time_updates(stopwatch, patches)
    patches.wrap(nn.Module, "__call__", partial(_forward, stopwatch))
    gradients = _Gradients(stopwatch)
    patches.wrap(torch.autograd, "backward", gradients.backward)
    patches.wrap(torch.Tensor, "backward", gradients.unmarked)
    patches.wrap(torch.autograd, "grad", gradients.grad)
    for name in _SYNCS:
        patches.wrap(torch.Tensor, name, stopwatch.syncing)


def _wait(arrays: object) -> bool:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    else:
        return False
    return True


def _peak_bytes() -> int:
    return torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0


def _forward(stopwatch: Stopwatch, original: Function) -> Function:
    def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or stopwatch.part is Part.FORWARD:
            return original(module, *args, **kwargs)
        # One without weights may be a loss or a transform of the data.
        if not stopwatch.is_timing() or next(module.parameters(), None) is None:
            return original(module, *args, **kwargs)
        if not (module.training and torch.is_grad_enabled()):
            return stopwatch.run(Part.EVALUATION, original, module, *args, **kwargs)
        if stopwatch.batch_size is None:
            stopwatch.note_batch(list(tensors_in((args, kwargs))))
        return stopwatch.run(Part.FORWARD, original, module, *args, **kwargs)

    return call


class _Marking(TorchFunctionMode):
    """Finds the lines of a forward pass that calls no module, by their results' gradients."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        super().__init__()
        self._stopwatch = stopwatch

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and has_node(result) and self._stopwatch.is_timing():
            self._stopwatch.marks[Part.FORWARD, current_site()] += 1
        return result


class _Gradients:
    """`grad` makes the steps only of a script that never calls `backward`."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch, self._marking = stopwatch, _Marking(stopwatch)
        self._has_backward = False

    def unmarked(self, original: Function) -> Function:
        """Inside a method of a tensor, the mode is off the stack and cannot be removed."""

        def run(*args: Any, **kwargs: Any) -> Any:
            _compat.pop_mode(self._marking)
            return original(*args, **kwargs)

        return run

    def backward(self, original: Function) -> Function:
        def run(*args: Any, **kwargs: Any) -> Any:
            self._has_backward = True
            return self._step(original, *args, **kwargs)

        return run

    def grad(self, original: Function) -> Function:
        def run(*args: Any, **kwargs: Any) -> Any:
            is_inner = self._stopwatch.part is Part.FORWARD or kwargs.get("create_graph")
            if is_inner or self._has_backward:
                return original(*args, **kwargs)
            return self._step(original, *args, **kwargs)

        return run

    def _has_forward(self) -> bool:
        return any(part is Part.FORWARD for part, _ in self._stopwatch.marks)

    def _step(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        stopwatch = self._stopwatch
        if not stopwatch.is_timing():
            return original(*args, **kwargs)
        _compat.pop_mode(self._marking)
        result = stopwatch.run(Part.BACKWARD, original, *args, **kwargs)
        stopwatch.end_step(result)
        # For the second step alone, which is part of the warm-up.
        if stopwatch.steps == 1 and not _compat.mode_count() and not self._has_forward():
            _compat.push_mode(self._marking)
        return result


def _time_loaders(stopwatch: Stopwatch, patches: Patches) -> None:
    built: IdentityMap[Any, Span | None] = IdentityMap()

    def building(original: Function) -> Function:
        def build(loader: DataLoader[Any], /, *args: Any, **kwargs: Any) -> None:
            original(loader, *args, **kwargs)
            built[loader] = constructor_site(loader).span

        return build

    def starting(original: Function) -> Function:
        def start(loader: DataLoader[Any]) -> Any:
            # The one that starts last before the first gradient is the training set's.
            if stopwatch.steps == 0:
                kind = "arrays" if _is_in_memory(loader) else "DataLoader"
                stopwatch.loader = Loader(kind, loader.num_workers > 0, built.get(loader))
                stopwatch.batch_size = loader.batch_size
            return original(loader)

        return stopwatch.timed(Part.DATA)(start)

    patches.wrap(DataLoader, "__init__", building)
    patches.wrap(DataLoader, "__iter__", starting)
    patches.wrap(_compat.LoaderIterator, "__next__", stopwatch.timed(Part.DATA))


def _is_in_memory(loader: DataLoader[Any]) -> bool:
    dataset = loader.dataset
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return type(dataset) is TensorDataset and loader.collate_fn is default_collate


def _time_updates(stopwatch: Stopwatch, patches: Patches) -> None:
    updating, forward = stopwatch.timed(Part.OPTIMIZER), stopwatch.timed(Part.FORWARD)

    def closures(original: Function) -> Function:
        """Lightning and L-BFGS run the forward and the backward pass inside the update."""

        def step(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
            if callable(kwargs.get("closure")):
                kwargs["closure"] = forward(kwargs["closure"])
            elif args and callable(args[0]):
                args = (forward(args[0]), *args[1:])
            return original(optimizer, *args, **kwargs)

        return updating(step)

    timed_classes: set[type] = set()

    def building(original: Function) -> Function:
        def build(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            if type(optimizer) not in timed_classes:
                timed_classes.add(type(optimizer))
                patches.wrap(type(optimizer), "step", closures)

        return build

    patches.wrap(Optimizer, "__init__", building)
    for owner in (Optimizer, nn.Module):
        patches.wrap(owner, "zero_grad", updating)
    patches.wrap(nn.utils, "clip_grad_norm_", updating)
    patches.wrap(torch.amp.GradScaler, "step", updating)
