"""Runs a PyTorch model for the equivariance test."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from nnvet.adapters.torch.tools.subject.borrowing import Borrowing, Weights
from nnvet.adapters.torch.tools.subject.run import Run
from nnvet.adapters.torch.trace.contents import to_numpy
from nnvet.analysis.trees import Array, Arrays, Path
from nnvet.engine.subject import Setting, Subject, Trace, UnavailableError
from nnvet.model.graph import Call


class TorchSubject(Subject):
    packages = ("torch", "e3nn", "escnn", "torch_geometric")
    array_maker = "torch.tensor"

    def __init__(self, model: Callable[..., Any], args: tuple[Any, ...]) -> None:
        super().__init__(model, args)
        self._weights: Weights = {}
        # The function mode triples the time of a run, so it is left off where it had nothing to do.
        self._needs_mode: dict[tuple[bool, ...], bool] = {}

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

    def call(self, inputs: Arrays, setting: Setting, trace: Trace | None) -> Any:
        with self._prepared(inputs, setting, trace) as (run, tensors):
            kind = (setting.float64, setting.gpu, setting.dropout, setting.other_mode)
            is_plain = setting.dropout and not (setting.float64 or setting.gpu)
            result = run.call(tensors, bool(trace) or self._needs_mode.get(kind, not is_plain))
            self._needs_mode.setdefault(kind, run.intervened)
            return result

    def gradients(self, inputs: Arrays, weights: Arrays, setting: Setting) -> Arrays:
        with self._prepared(inputs, setting, None) as (run, tensors), torch.enable_grad():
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
    def _prepared(
        self, inputs: Arrays, setting: Setting, trace: Trace | None
    ) -> Iterator[tuple[Run, dict[Path, Tensor]]]:
        tensors = self.natives(inputs, setting.float64)
        device = _other_device(next(iter(tensors.values()))) if setting.gpu else None
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
            torch.default_generator.manual_seed(0)
            for generator in torch.cuda.default_generators:
                generator.manual_seed(0)
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if setting.float64:
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float64)
            loan = Borrowing(setting, device, self._weights)
            stack.callback(loan.give_back)
            yield Run(self, loan, trace), {path: t.to(device) for path, t in tensors.items()}
            self.changed |= loan.changed | ({"gpu"} if device else set())


def _other_device(tensor: Tensor) -> torch.device:
    if not torch.cuda.is_available():
        raise UnavailableError("no GPU")
    return torch.device("cuda" if tensor.is_cpu else "cpu")
