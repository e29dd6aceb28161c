"""Copies of tensors' elements for the rules, within a budget of memory."""

import math
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nnvet.adapters.slabs import Slabs
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.shards import local
from nnvet.model.contents import Contents

SAMPLE_SIZE = 1024  # gives a mean and a spread to within a few percent
_NUMPY_FLOATS = (torch.float16, torch.float32, torch.float64)
_REDUCIBLE = (*_NUMPY_FLOATS, torch.bfloat16)
_SLABBED = frozenset([*_REDUCIBLE, torch.int64, torch.bool])
_PRINT_SIZE = 64  # enough to show that a weight has moved


class Copier:
    """Keeps tensors of up to `most_elements` whole while `budget` (bytes) lasts; samples others.

    An `exact` copier also looks at every element, so that a sample holds a NaN or an infinity if
    the tensor does. That waits for the device, so one that `screens` does it on the CPU alone.
    """

    def __init__(
        self, most_elements: int, budget: float, exact: bool = False, screens: bool = False
    ) -> None:
        self._screens = screens
        self._most_elements = most_elements
        self._budget = budget
        self._slabs = Slabs()
        self.exact = exact

    @property
    def spent(self) -> bool:
        return self._budget <= 0 and not self.exact

    def copy(self, tensor: Tensor) -> Contents | None:
        if not is_readable(elements := local(tensor) if self.exact else tensor):
            return None
        is_shard = elements is not tensor and elements.shape != tensor.shape
        elements = elements.detach()
        size = elements.numel()
        whole = size <= (self._most_elements if self._budget > 0 else SAMPLE_SIZE) and not is_shard
        screened = whole or self.exact or (self._screens and tensor.is_cpu)
        is_inexact = elements.is_floating_point() or elements.is_complex()
        if whole:
            kept = elements.to("cpu", copy=True) if self.exact else elements.clone()
        elif screened and is_inexact and not is_finite(elements):
            bad = elements[elements.isnan()][:SAMPLE_SIZE], elements[elements.isinf()][:SAMPLE_SIZE]
            kept = torch.cat([sample(elements), *bad])
        else:
            kept = sample(elements)
        if self.exact:
            kept = kept.cpu()  # the script has sized its batch to fill the device
        self._budget -= kept.numel() * kept.element_size()
        if self.exact or not (kept.is_cpu and kept.dtype in _SLABBED):
            return Contents(partial(to_numpy, kept), whole, screened)
        array = self._slabs.copy(to_numpy(kept))
        return Contents(lambda: array, whole, screened)


class Fingerprint:
    """Tells whether a weight has changed. A version counter misses a write through `.data`."""

    def __init__(self, weight: Tensor) -> None:
        self._elements = _print_of(weight)

    def differs(self, weight: Tensor) -> bool:
        """True also where the elements cannot be read, since a change cannot be ruled out."""
        before, now = self._elements, _print_of(weight)
        return before is None or now is None or not torch.equal(before, now.to(before))


def _print_of(weight: Tensor) -> Tensor | None:
    return sample(weight.detach(), _PRINT_SIZE) if is_readable(weight) else None


def is_readable(tensor: Tensor) -> bool:
    """Whether reading the tensor is possible, and runs no code of the user's."""
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and not _compat.under_transform()
    )


def address_of(tensor: Tensor) -> int | None:
    """Of the tensor's memory, which its views share."""
    tensor = local(tensor) if hasattr(tensor, "device_mesh") else tensor
    return tensor.untyped_storage().data_ptr() if is_readable(tensor) else None


def is_finite(tensor: Tensor) -> bool:
    elements = (tensor.coalesce().values() if tensor.is_sparse else local(tensor)).detach()
    if elements.dtype in _REDUCIBLE and type(elements) is Tensor and elements.numel():
        # Both ends are NaN if any element is, and finding them takes no memory.
        return all(math.isfinite(end.item()) for end in elements.aminmax())
    return bool(elements.isfinite().all())


def sample(tensor: Tensor, count: int = SAMPLE_SIZE) -> Tensor:
    """A copy of about `count` evenly spaced elements."""
    # A step that shares no factor with the size visits every row and column alike.
    size = tensor.numel()
    step = max(size // count, 1)
    while math.gcd(step, size) != 1:
        step += 1
    if tensor.is_contiguous():
        return tensor.view(-1)[::step].clone()
    # As `take`, for which MPS has no kernel.
    places, index = torch.arange(0, size, step, device=tensor.device), []
    for length in reversed(tensor.shape):
        index.append(places % length)
        places = places // length
    return tensor[tuple(reversed(index))]


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    """Give this a copy: NumPy's view would stop the user's own tensor from being resized."""
    if tensor.is_floating_point() and tensor.dtype not in _NUMPY_FLOATS:
        tensor = tensor.float()
    return tensor.numpy(force=True)
