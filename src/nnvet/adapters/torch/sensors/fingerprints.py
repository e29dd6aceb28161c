"""Tells whether a weight has changed, from a few of its elements."""

import torch
from torch import Tensor

from nnvet.adapters.torch.trace.contents import is_readable, sample

_ELEMENTS = 64  # enough to show that a weight has moved


class Fingerprint:
    """A version counter would not do: a write through `.data` leaves it as it is."""

    def __init__(self, weight: Tensor) -> None:
        self._elements = _sample(weight)

    def differs(self, weight: Tensor) -> bool:
        """True also where the elements cannot be read, since a change cannot be ruled out."""
        before, now = self._elements, _sample(weight)
        return before is None or now is None or not torch.equal(before, now.to(before))


def _sample(weight: Tensor) -> Tensor | None:
    return sample(weight.detach(), _ELEMENTS) if is_readable(weight) else None
