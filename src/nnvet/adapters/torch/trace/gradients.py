"""Reads gradients, with one wait for the device however many there are."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter, is_not

import torch
from torch import Tensor

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.nodes import nodes_behind
from nnvet.adapters.torch.trace.shards import SHARDED, local

# With these, what comes in every step needs no loop in Python.
_GRADIENT, _IS_THERE = attrgetter("grad"), partial(is_not, None)
_TRAITS = attrgetter("is_sparse", "requires_grad")
_PLAIN = frozenset([(Tensor, (False, False))])


def leaves_of(loss: Tensor) -> list[Tensor]:
    """The tensors into which a backward pass from `loss` accumulates."""
    nodes = nodes_behind(loss)
    return [SHARDED.get(n.variable, n.variable) for n in nodes if hasattr(n, "variable")]


def gradients_of(parameters: Sequence[Tensor]) -> list[Tensor]:
    return list(filter(_IS_THERE, map(_GRADIENT, parameters)))


def norms_of(parameters: Sequence[Tensor]) -> list[float | None]:
    """The norm of each parameter's gradient; None where it has none."""
    norms = iter(tensor_norms([p.grad for p in parameters if p.grad is not None]))
    return [None if p.grad is None else next(norms) for p in parameters]


def unread_norms(tensors: list[Tensor], order: float = 2) -> Sequence[Tensor]:
    """Each tensor's norm, left on its device."""
    if not _PLAIN.issuperset(zip(map(type, tensors), map(_TRAITS, tensors))):  # noqa: B905
        tensors = list(map(_dense, tensors))
    return _compat.norms(tensors, order) if tensors else ()


def tensor_norms(tensors: Sequence[Tensor], order: float = 2) -> list[float]:
    if not (norms := unread_norms(list(tensors), order)):
        return []
    if norms[0].is_cpu and norms[-1].is_cpu:
        return list(map(Tensor.item, norms))
    device = norms[0].device
    if device.type == "meta":
        return [0.0] * len(norms)
    return torch.stack([norm.to(device) for norm in norms]).tolist()


def _dense(tensor: Tensor) -> Tensor:
    tensor = local(tensor).detach()
    return tensor.coalesce().values() if tensor.is_sparse else tensor
