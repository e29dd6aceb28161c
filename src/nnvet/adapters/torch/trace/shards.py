"""Tensors whose elements lie on several ranks, and the weights that FSDP gathers from them."""

import sys
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from nnvet.adapters.torch import _compat
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.imports import when_imported

if TYPE_CHECKING:
    from nnvet.adapters.torch.trace.tracer import Tracer

FSDP = "torch.distributed.fsdp._fully_shard"
MOST_KEPT_BYTES = 32 << 20
# A weight may take only this share of what is left, so that there is room for all the small ones.
SHARE_OF_EACH = 1 / 8

# The model computes with the gathered weight, and the optimizer holds the sharded one.
SHARDED: IdentityMap[Tensor, Tensor] = IdentityMap()


def local(tensor: Tensor) -> Tensor:
    """The elements in this process. Any op on a DTensor itself may be a collective."""
    if type(tensor) is Tensor or type(tensor) is nn.Parameter:
        return tensor
    inner: Any = getattr(tensor, "_local_tensor", tensor)
    own: Tensor = inner.trigger_wait() if hasattr(inner, "trigger_wait") else inner
    return own


class Gathering:
    """Keeps copies of what FSDP has gathered for the latest pass, as far as they are small."""

    name = "sharded-weights"

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer
        self.kept: IdentityMap[Any, list[Tensor]] = IdentityMap()  # by FSDP's record of a weight
        hook = tracer.hooks.callback(self.name, self._hook)
        tracer.patches.on_undo(when_imported(f"{FSDP}._fsdp_param_group", hook))

    def _hook(self) -> None:
        tracer, kind = self._tracer, sys.modules[f"{FSDP}._fsdp_param_group"].FSDPParamGroup
        for name in ("unshard", "reshard"):
            tracer.hook(kind, name, tracer.quietly)
        tracer.hook(kind, "wait_for_unshard", self._gather)

    def _gather(self, proceed: Proceed, group: Any) -> None:
        self._tracer.quietly(proceed, group)
        for weight in group.fsdp_params if group.is_unsharded and not _compat.in_backward() else ():
            self._tracer.quietly(self._keep, weight)

    def _keep(self, weight: Any) -> None:
        values, gathered = self._tracer.values, weight.unsharded_param
        if gathered not in SHARDED:
            SHARDED[gathered] = weight.sharded_param
            values.bind(gathered, values.of(weight.sharded_param))
            left = MOST_KEPT_BYTES - sum(one.nbytes for own in self.kept.values() for one in own)
            if sum(one.nbytes for one in weight.all_gather_outputs) <= left * SHARE_OF_EACH:
                self.kept[weight] = weight.all_gather_outputs
        if weight in self.kept:
            self.kept[weight] = [one.clone() for one in weight.all_gather_outputs]
