"""Remembers the script's own writes to its weights: updates by hand, clipping, projections."""

from torch import Tensor

from nnvet.adapters.torch.hooks.loop import Loop
from nnvet.adapters.torch.trace.contents import address_of
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.model.graph import Op
from nnvet.model.location import Site
from nnvet.model.updates import Updates

MOST_WRITES = 5000  # a few for each weight of a large model, in one update


class Writes(Sensor):
    """Those since the latest backward pass."""

    name = "non-finite"
    needs_whole_steps = True

    def __init__(self, loop: Loop, updates: Updates) -> None:
        self._updates = updates
        self._loop = loop
        # By address, since a write to `weight.data` goes to another tensor.
        self._writes: list[tuple[int | None, Op]] = []

    def __bool__(self) -> bool:
        return bool(self._writes)

    def after_backward(self, loss: Tensor, site: Site) -> None:
        if not self._loop.is_late:  # or else they may yet be to blame
            self.clear()

    def clear(self) -> None:
        if self._writes:
            self._updates.writes = [op for _, op in self._writes]
        self._writes.clear()

    def written(self, op: Op, tensor: Tensor) -> None:
        if self._loop.loss is not None and len(self._writes) < MOST_WRITES:
            self._writes.append((address_of(tensor), op))

    def to(self, weight: Tensor) -> list[Op]:
        own = address_of(weight)
        return [op for address, op in self._writes if own and address == own]
