"""The capture of a PyTorch step."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.replay.isolation import ProtectionByCopies, buffers_of, is_lazy
from nnvet.adapters.torch.replay.step import under
from nnvet.adapters.torch.tools.subject.run import Run
from nnvet.adapters.torch.tools.subject.weights import Copies, Weights
from nnvet.adapters.torch.trace.contents import to_numpy
from nnvet.adapters.torch.trace.devices import accelerator
from nnvet.adapters.torch.trace.tape import Conditions
from nnvet.analysis.trees import Array, Arrays, Path, leaves, with_leaves
from nnvet.engine.capture import UnavailableError
from nnvet.engine.subject import Start, Subject, Trial
from nnvet.model.graph import Call


class TorchSubject(Subject):
    packages = ("torch", "e3nn", "escnn", "torch_geometric")
    array_maker = "torch.tensor"

    def __init__(
        self,
        model: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] | None = None,
        start: Start | None = None,
    ) -> None:
        super().__init__(model, args, kwargs, start)
        self._copies = Copies()
        # The function mode triples the time of a run, so it is left off where it had nothing to do.
        self._needs_mode: dict[tuple[bool, ...], bool] = {}
        self._running: tuple[Run, dict[Path, Tensor]]

    @classmethod
    def kept(cls, tree: Any) -> Any:
        if _compat.under_transform() or _compat.jit_tracing():
            raise UnavailableError("the call is part of a transformed function")
        given = leaves(tree, cls.is_array).items()
        with torch.inference_mode(False):  # a run could not write to such a tensor
            copies = {p: t.detach().clone().requires_grad_(t.requires_grad) for p, t in given}
        return with_leaves(tree, copies)

    @classmethod
    def state_of(cls, model: Callable[..., Any]) -> dict[str, Any]:
        modules = model.modules() if isinstance(model, nn.Module) else ()
        buffers = [
            (module, name, buffer.detach().clone())
            for module in modules
            for name, buffer in buffers_of(module).items()
            if not is_lazy(module)
        ]
        return {"conditions": Conditions.now(random=True), "buffers": buffers}

    @staticmethod
    def is_array(thing: object) -> bool:
        return isinstance(thing, Tensor)

    def to_numpy(self, array: Tensor) -> Array:
        return to_numpy(array.detach().to_dense().clone())

    def from_numpy(self, array: Array, like: Tensor, float64: bool = False) -> Tensor:
        dtype = torch.float64 if float64 and like.is_floating_point() else like.dtype
        tensor = torch.tensor(array.copy(), dtype=dtype, device=like.device)
        tensor = tensor if like.layout is torch.strided else tensor.to_sparse(layout=like.layout)
        return tensor.requires_grad_(like.requires_grad)

    def call(self, trial: Trial) -> Any:
        run, tensors = self._running
        kind = (trial.float64, trial.gpu, trial.dropout, trial.other_mode)
        is_plain = trial.dropout and not (trial.float64 or trial.gpu)
        result = run.call(tensors, self._needs_mode.get(kind, not is_plain))
        self._needs_mode.setdefault(kind, run.intervened)
        return result

    def gradients(self, trial: Trial, weights: Arrays) -> Arrays:
        run, tensors = self._running
        with torch.enable_grad():
            floats = {p: t.requires_grad_() for p, t in tensors.items() if t.is_floating_point()}
            copies = {path: tensor.clone() for path, tensor in floats.items()}
            outputs = self.results(run.call(tensors | copies, listen=True))
            terms = [(outputs[p] * self.from_numpy(weights[p], outputs[p])).sum() for p in weights]
            total = sum(terms, torch.zeros(()))
            if not (floats and total.requires_grad):
                raise UnavailableError("no output has a gradient with respect to an input")
            found = torch.autograd.grad(total, list(floats.values()), materialize_grads=True)
        return dict(zip(floats, map(self.to_numpy, found), strict=True))

    def layer(self, call: Call) -> tuple[Subject, str] | None:
        path = call.component.path
        layers = dict(self.model.named_modules()) if isinstance(self.model, nn.Module) else {}
        if type(layers.get(path)).__name__ != call.component.type:
            return None
        args = tuple(torch.tensor(value.array) for value in call.inputs.values())
        args = tuple(a.to(getattr(torch, self.dtype)) if a.is_floating_point() else a for a in args)
        return TorchSubject(layers[path], args), f"model.get_submodule({path!r})"

    @contextmanager
    def isolated(self, trial: Trial) -> Iterator[None]:
        given = next(iter(self._given.values()), torch.empty(0))
        device = _other_device(given) if trial.gpu else None
        if trial.float64 and not _has_float64(device or given.device):
            raise UnavailableError(f"the device {given.device.type} has no float64")
        weights = Weights(trial, device, self._copies)
        protection = ProtectionByCopies(partial(self.isolation, trial), weights.memory_for)
        with ExitStack() as stack:
            if self.start:  # a tensor made in inference mode could not be differentiated
                stack.enter_context(torch.inference_mode(False))
            if "torch._dynamo" in sys.modules:
                stack.enter_context(_compat.uncompiled())
            if trial.float64:
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float64)
            tensors = {
                p: t.to(device) for p, t in self.natives(trial.inputs, trial.float64).items()
            }
            protection.adopt(tensors.values())
            for module, name, before in self._earlier_buffers():
                stack.callback(_compat.set_buffer, module, name, getattr(module, name))
                _compat.set_buffer(module, name, before)
            stack.enter_context(protection.on())
            stack.callback(weights.forget_written)
            if self.start:
                stack.enter_context(under(self.start.state["conditions"]))
            else:
                _seed()
            self._running = Run(self, trial, protection, weights), tensors
            stack.callback(delattr, self, "_running")
            yield
            self.changed |= weights.changed | ({"gpu"} if device else set())

    def _earlier_buffers(self) -> Any:
        return self.start.state["buffers"] if self.start and self.start.is_current else ()


def _seed() -> None:
    """`torch.manual_seed` would also reach a device that the script has yet to start."""
    torch.default_generator.manual_seed(0)
    if module := accelerator():
        getattr(module, "manual_seed_all", module.manual_seed)(0)


def _other_device(tensor: Tensor) -> torch.device:
    if not torch.cuda.is_available():
        raise UnavailableError("no GPU")
    torch.cuda.init()  # so that its generators are among those that are seeded and put back
    return torch.device("cuda" if tensor.is_cpu else "cpu")


def _has_float64(device: torch.device) -> bool:
    """Apple's GPUs have none, nor have some of Intel's."""
    try:
        torch.empty(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True
