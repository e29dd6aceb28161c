"""Measures what each backward pass adds to an update, and the weight that its terms have."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge
from torch.optim.optimizer import register_optimizer_step_post_hook

from nnvet.adapters.calls import Calls
from nnvet.adapters.torch.trace.contents import is_readable
from nnvet.adapters.torch.trace.nodes import node_of
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.patches import Patches
from nnvet.model.accumulation import Accumulation, MicroBatch
from nnvet.model.location import Site
from nnvet.source.frames import current_site

CHECK = "accumulation"
_MOST_PASSES = 400  # a dozen updates of the largest usual groups; each pass waits for the device
_SAMPLED = 64  # elements of each weight
_MEAN = 1  # ATen's number for that reduction


class Meter:
    def __init__(
        self, calls: Calls, patches: Patches, tell: Callable[[Accumulation], None]
    ) -> None:
        self._calls, self._tell = calls, tell
        self._weights: Sequence[Tensor] = ()
        self._models: list[object] = []  # that were called since the latest pass
        self._passes = 0
        self._begin()
        hooks = calls.hooks
        patches.wrap(Tensor, "backward", hooks.around(CHECK, self._backward, self._is_wanted))
        for name in ("clip_grad_norm_", "clip_grad_value_"):
            patches.wrap(torch.nn.utils, name, hooks.around(CHECK, after(self._note_clipping)))
        hook = hooks.callback(CHECK, self._stepped, self._is_wanted)
        patches.on_undo(register_optimizer_step_post_hook(hook).remove)

    def _begin(self) -> None:
        self._group = Accumulation()
        self._forms: set[object] = set()  # of the passes; several are no parts of one batch
        self._sum = self._start = torch.empty(0)
        self._clipping: Site | None = None

    def heard(self, model: object, weights: Sequence[Any]) -> None:
        if weights and self._passes < _MOST_PASSES:
            self._models.append(model)
            if not self._group.micro_batches:
                self._weights = [getattr(weight, "value", weight) for weight in weights]  # Keras's

    def _is_wanted(self) -> bool:
        return bool(self._weights) and self._passes < _MOST_PASSES and self._calls.is_heard()

    def _note_clipping(self, *args: Any, **kwargs: Any) -> None:
        self._clipping = current_site()

    def _sample(self, read: Callable[[Tensor], Tensor | None]) -> Tensor:
        rows = torch.zeros(len(self._weights), _SAMPLED, dtype=torch.float64)
        for row, tensor in zip(rows, map(read, self._weights), strict=True):
            if tensor is not None and is_readable(tensor) and tensor.numel():
                flat = tensor.detach().flatten()
                picked = flat[:: max(len(flat) // _SAMPLED, 1)][:_SAMPLED].cpu().real
                row[: len(picked)] = picked
        return rows

    def _backward(self, proceed: Proceed, loss: Tensor, /, *args: Any, **kwargs: Any) -> None:
        self._passes += 1
        models, self._models, site = self._models, [], current_site()
        with self._calls.unwatched():
            weights, before = self._sample(lambda w: w), self._sample(lambda w: w.grad)
            if not torch.equal(weights, self._start):  # an update by hand
                self._end()
            elif not before.any():
                self._begin()
            elif self._clipping and not torch.equal(before, self._sum):
                self._group.clipped = self._clipping.span
            self._start = weights
            reduction = None if args or loss.ndim else _main_reduction(loss)
        with self._calls.in_model():  # the function mode makes this call again
            proceed(loss, *args, **kwargs)
        with self._calls.unwatched():
            self._sum = self._sample(lambda w: w.grad)
            added = self._sum - before
            # Tasks, an adversary's two losses and a rollout are summed on purpose.
            is_plain = reduction and len(set(map(id, models))) == len(models)
            self._forms.add(is_plain and (site, tuple(map(id, models))))
            part = MicroBatch(added.flatten().numpy(), *(reduction or (1.0, None)))
        self._group.micro_batches.append(part)
        self._group.span = site.span

    def _stepped(self, optimizer: Any, *_: Any) -> None:
        held = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
        parts = self._group.micro_batches
        if not parts or held.isdisjoint(map(id, self._weights)):
            return
        with self._calls.unwatched():
            # Clipping, unscaling or a division by hand may have come since the last pass.
            factor = float(self._sample(lambda w: w.grad).norm() / self._sum.norm())
        is_clipped = self._clipping is not None and factor < 1
        if all(part.terms for part in parts):
            total = sum(part.weight * (part.terms or 0) for part in parts)
            self._group.total = total * (1 if is_clipped else factor)
        self._group.is_scale_free = "eps" in optimizer.defaults and not is_clipped
        self._end()

    def _end(self) -> None:
        if len(self._forms) == 1 and all(self._forms):
            self._tell(self._group)
        self._begin()


def _main_reduction(loss: Tensor) -> tuple[float, float | None] | None:
    """For the first term of `loss`: the weight of each element, and their number in a mean."""
    node = node_of(loss)
    while node and (edges := [edge for edge in node.next_functions if edge[0]]):
        earlier, position = edges[0]
        if shape := earlier._input_metadata[position].shape:
            break
        node = earlier
    else:
        return None
    (slope,) = torch.autograd.grad(loss, GradientEdge(node, 0), retain_graph=True)
    is_mean = node.name().startswith("Mean")
    if is_mean and _is_weighted(earlier):
        return None
    if not (is_mean or getattr(node, "_saved_reduction", None) == _MEAN):
        return abs(float(slope)), None
    terms = float(getattr(node, "_saved_total_weight", torch.Size(shape).numel()))
    return (abs(float(slope)) / terms, terms) if terms else None


def _is_weighted(node: Any) -> bool:
    """Terms with weights of their own, as a return gives them, are no plain batch."""
    while node.name().startswith("Neg"):
        node = node.next_functions[0][0]
    return bool(node.name().startswith("Mul"))
