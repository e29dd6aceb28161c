"""Reads gradients, with one wait for the device however many there are."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.nodes import has_node, node_of


def leaves_of(loss: Tensor) -> list[Tensor]:
    """The tensors into which a backward pass from `loss` accumulates."""
    nodes = [node_of(loss)] if has_node(loss) else []
    seen = set(nodes)
    for node in nodes:
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return [node.variable for node in nodes if hasattr(node, "variable")]


def total_norm(parameters: Sequence[Tensor]) -> float:
    gradients = [gradient for p in parameters if (gradient := p.grad) is not None]
    return math.hypot(*tensor_norms(gradients))


def norms_of(parameters: Sequence[Tensor]) -> list[float | None]:
    """The norm of each parameter's gradient; None where it has none."""
    norms = iter(tensor_norms([p.grad for p in parameters if p.grad is not None]))
    return [None if p.grad is None else next(norms) for p in parameters]


def tensor_norms(tensors: Sequence[Tensor], order: float = 2) -> list[float]:
    if not tensors:
        return []
    plain = [
        t if type(t) is Tensor and not (t.is_sparse or t.requires_grad) else _local(t)
        for t in tensors
    ]
    norms = _compat.norms(plain, order)
    if norms[0].is_cpu and norms[-1].is_cpu:
        return list(map(Tensor.item, norms))
    device = norms[0].device
    if device.type == "meta":
        return [0.0] * len(norms)
    return torch.stack([norm.to(device) for norm in norms]).tolist()


def _local(tensor: Tensor) -> Tensor:
    """A plain tensor of the elements in this process: a sharded one's norm is a collective."""
    tensor = tensor.detach()
    if tensor.is_sparse:
        return tensor.coalesce().values()
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor
