"""Which Value each live tensor is. Holds no tensor."""

import weakref
from functools import cache

import torch
from torch import Tensor, nn

from nnvet.model.graph import Op, Role, Shape, Value
from nnvet.model.location import NOWHERE, Site

_FIRST_SWEEP = 4096  # fewer dead entries are not worth a search


class Values:
    def __init__(self) -> None:
        # An id may outlive its tensor, so each is checked against the weak reference.
        self._by_id: dict[int, tuple[weakref.ref[Tensor], Value]] = {}
        self._next_sweep = _FIRST_SWEEP
        self.has_device = False  # whether any tensor has been seen off the CPU

    def known(self, tensor: Tensor) -> Value | None:
        entry = self._by_id.get(id(tensor))
        return entry[1] if entry is not None and entry[0]() is tensor else None

    def of(self, tensor: Tensor, site: Site = NOWHERE) -> Value:
        """The tensor's Value; a new one, first seen at `site`, if its maker was not watched."""
        entry = self._by_id.get(id(tensor))
        # `torch.load` makes each tensor empty, and fills it by `set_`, which no mode sees.
        if entry is None or entry[0]() is not tensor or _was_filled(entry[1], tensor):
            value = self.new(tensor, None, site)
            value.role = Role.PARAMETER if isinstance(tensor, nn.Parameter) else Role.INPUT
            return value
        value = entry[1]
        value.tracks_gradient = tensor.requires_grad
        if value.role is Role.PARAMETER:
            # Setting `.data` can change these, and a parameter keeps its Value for life.
            value.shape, value.dtype, value.device = describe(tensor)
        return value

    def new(self, tensor: Tensor, op: Op | None, site: Site) -> Value:
        shape, dtype, device = describe(tensor)
        value = Value(shape, dtype, device, tensor.requires_grad, op, site)
        self.has_device |= device != "cpu"
        self.bind(tensor, value)
        return value

    def bind(self, tensor: Tensor, value: Value) -> None:
        self._by_id[id(tensor)] = (weakref.ref(tensor), value)
        if len(self._by_id) > self._next_sweep:
            self._sweep()

    def live(self) -> list[tuple[Tensor, Value]]:
        pairs = [(reference(), value) for reference, value in self._by_id.values()]
        return [(tensor, value) for tensor, value in pairs if tensor is not None]

    def forget(self, tensor: Tensor) -> None:
        self._by_id.pop(id(tensor), None)

    def _sweep(self) -> None:
        """Drop dead tensors, and live ones whose makers the record has let go of."""
        self._by_id = {
            key: (reference, value)
            for key, (reference, value) in self._by_id.items()
            if reference() is not None and _is_worth_keeping(value)
        }
        self._next_sweep = max(_FIRST_SWEEP, 2 * len(self._by_id))


def _was_filled(value: Value, tensor: Tensor) -> bool:
    return value.shape == (0,) and value.role is Role.COMPUTED and tensor.shape != (0,)


def _is_worth_keeping(value: Value) -> bool:
    if value.role in (Role.PARAMETER, Role.BUFFER):
        return True
    if value.op is None:
        return value.contents is not None
    return bool(value.op.outputs) or not value.op.number  # or else it is being recorded just now


def describe(tensor: Tensor) -> tuple[Shape, str, str]:
    try:
        shape = tuple(tensor.shape)
    except RuntimeError:  # nested tensors and lazy parameters have none
        shape = ()
    return shape, dtype_name(tensor.dtype), "cpu" if tensor.is_cpu else str(tensor.device)


@cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
