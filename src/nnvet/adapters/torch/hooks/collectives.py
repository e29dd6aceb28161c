"""Hears each collective in PyTorch's dispatcher, through which those of DDP and DTensor go too."""

import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from traceback import walk_stack
from typing import Any

import torch
from torch import Tensor

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.devices import is_capturing
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.shards import FSDP
from nnvet.adapters.torch.trace.tape import Answer
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.model.replica import Collective
from nnvet.source.frames import current_site

# The variants of a kind can answer each other. An op of none, such as `send`, is between two ranks.
_KIND = re.compile(
    "all(reduce|gather|toall)|reduce_scatter|broadcast|barrier|reduce|gather|scatter"
)
_SAME_SIZE = ("allreduce", "allgather", "broadcast", "reduce")  # of result, on every rank
_WAITS_FOR_ALL = ("allreduce", "allgather", "reduce_scatter", "barrier")
_FRAMES_TO_FSDP = 12


class Collectives:
    """Sends `Collective` before each is issued, and tapes what the other ranks answer."""

    name = "collectives"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        hook = tracer.hooks.around(self.name, self._hear, lambda: not tracer.is_off)
        self._heard = hook(lambda run, *details: run())
        tracer.patches.on_undo(_compat.intercept_collectives(lambda *call: self.issue(*call)))
        # A group that is written in Python does not go through the dispatcher.
        tracer.hears_collectives = type(torch.distributed.group.WORLD).__module__.startswith(
            "torch"
        )

    def issue(self, run: Callable[[], Any], op: Any, given: dict[str, Any]) -> Any:
        """A replay answers in the place of this."""
        with _compat.without_modes():
            return self._heard(run, op, given)

    def _hear(self, proceed: Proceed, run: Any, op: Any, given: dict[str, Any]) -> None:
        tracer, results = self._tracer, results_of(given)
        if any(tensor.is_meta for tensor in results):
            return
        is_blocking = given.get("async_op") is False
        if kind := _KIND.search(op.__name__):
            tracer.record.emit(_described(kind[0], results, is_blocking, given))
        returned = proceed(run, op, given)
        if is_capturing() or _is_fsdps():
            return
        value = tracer.values.known(results[0]) if len(results) == 1 else None
        answer = Answer(op, [tensor.shape for tensor in results])
        if tracer.tape.hear(answer, sum(tensor.nbytes for tensor in results), value):
            # The script waits next, and may then write to the result. Else it is too early to copy.
            with suppress(RuntimeError):  # which the script's own wait will raise
                if is_blocking:
                    _compat.wait_for(returned)
                answer.keep([one.detach().clone() for one in results] if is_blocking else results)


def results_of(given: dict[str, Any]) -> list[Tensor]:
    """The tensors that a collective writes to."""
    return tensors_in(next(iter(given.values())))


def _described(kind: str, results: list[Tensor], is_blocking: bool, given: Any) -> Collective:
    group = torch.distributed.ProcessGroup.unbox(given["process_group"])
    name = kind.replace("all", "all_").replace("toall_", "to_all")
    if kind in _SAME_SIZE:
        name += f" of {sum(one.numel() * one.element_size() for one in results):,} bytes"
    if "root_rank" in given:
        name += f" with root {given['root_rank']}"
    is_main = threading.current_thread() is threading.main_thread()
    ranks = partial(torch.distributed.get_process_group_ranks, group)
    waits = is_blocking and is_main and kind in _WAITS_FOR_ALL
    return Collective(name, group.group_name, ranks, waits, current_site())


def _is_fsdps() -> bool:
    frames = islice(walk_stack(sys._getframe()), _FRAMES_TO_FSDP)
    return any(str(frame.f_globals.get("__name__")).startswith(FSDP) for frame, _ in frames)
