"""Plays the other ranks' part in a replay, in which they take none.

What they sent is given again from the tape. Where that was too large to keep, this rank's own
numbers stand in for it: shapes are then right, and so is a NaN that the batch is to blame for.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.hooks.collectives import Collectives, results_of
from nnvet.adapters.torch.trace.contents import is_finite
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.shards import FSDP, local
from nnvet.adapters.torch.trace.tape import Answer
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.engine.isolation.effects import Effects


class OtherRanks:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._answers: list[Answer] = []
        self._lent: dict[Any, ExitStack] = {}  # by FSDP's group of weights
        self.is_exact = True  # until something is stood in for
        self.sent_bad_numbers = False  # where this rank's own were good

    def expect(self, answers: Iterable[Answer]) -> None:
        self._answers = list(answers)

    @contextmanager
    def played(self, effects: Effects) -> Iterator[None]:
        effects.replace(Collectives, "issue", self._answer)
        if f"{FSDP}._fsdp_state" in sys.modules:
            self._take_over_gathering(effects)
        try:
            yield
        finally:
            for group in list(self._lent):
                self._take_back(group)

    def _take_over_gathering(self, effects: Effects) -> None:
        state = sys.modules[f"{FSDP}._fsdp_state"].FSDPState
        group = sys.modules[f"{FSDP}._fsdp_param_group"].FSDPParamGroup
        for name in ("unshard", "pre_forward", "pre_backward"):
            effects.replace(group, name, self._lend)
        effects.replace(group, "post_forward", self._after_forward)
        effects.drop(group, "wait_for_unshard")
        effects.drop(group, "_prefetch_unshard")
        effects.drop(state, "_register_root_post_backward_final_callback")

    def _answer(self, original: Any, hook: Any, run: Any, op: Any, given: dict[str, Any]) -> Any:
        with _compat.without_modes():
            results = results_of(given)
            own = tensors_in(list(given.values())[1]) or results
            wanted = (op, [tensor.shape for tensor in results])
            answer = next((one for one in self._answers if (one.op, one.shapes) == wanted), None)
            if answer is not None:
                self._answers.remove(answer)
            self.receive(results, answer.tensors() if answer else None, own)
            self._tracer.link(op.__name__.partition(".")[0].strip("_"), own, results)
            return _compat.as_if_done(op, next(iter(given.values())))

    def receive(self, results: list[Tensor], sent: list[Tensor] | None, own: list[Tensor]) -> None:
        self.is_exact &= sent is not None
        if sent is not None and any(map(_is_bad, sent)) and all(map(is_finite, own)):
            self.sent_bad_numbers = True
        for number, result in enumerate(results):
            source = own[0] if sent is None else sent[number]
            if source.numel():
                repeated = source.detach().flatten().repeat(-(-result.numel() // source.numel()))
                result.data.copy_(repeated[: result.numel()].view(result.shape))

    def _lend(self, original: Any, group: Any, *args: Any) -> Any:
        """Fill FSDP's own buffers, but leave its record of what is gathered as it is."""
        if not (group.is_unsharded or group in self._lent):
            self._lent[group] = undo = ExitStack()
            with _compat.without_modes():
                for weight in group.fsdp_params:
                    place, buffers = weight._module_info, weight.all_gather_outputs
                    undo.callback(
                        weight._setattr_on_modules, getattr(place.module, place.param_name)
                    )
                    undo.callback(weight.free_unsharded_param)
                    weight.alloc_all_gather_outputs()
                    own = [local(weight.sharded_param)]
                    self.receive(buffers, self._tracer.gathering.kept.get(weight), own)
                    weight._setattr_on_modules(weight.unsharded_param)
        return args[1:]  # the arguments of a forward pass, if that is what begins

    def _after_forward(self, original: Any, group: Any, module: Any, _: Any, output: Any) -> Any:
        if not _compat.in_backward():
            self._take_back(group)
        return output

    def _take_back(self, group: Any) -> None:
        with _compat.without_modes():
            self._lent.pop(group, ExitStack()).close()


def protect_fsdp(thing: Any, undo: ExitStack) -> bool:
    """Whether it is one of FSDP's records, whose buffers have no memory to copy between passes."""
    if isinstance(thing, torch.nn.Module) or ".fsdp." not in str(type(thing).__module__):
        return False
    for one in filter(None, (thing, getattr(thing, "_state_ctx", None))):
        held = getattr(one, "__dict__", {})
        undo.callback(held.update, dict(held))
        held.update({name: set(part) for name, part in held.items() if type(part) is set})
    return True


def _is_bad(tensor: Tensor) -> bool:
    """Minus infinity is a mask's."""
    return tensor.is_floating_point() and not bool((tensor < math.inf).all())
