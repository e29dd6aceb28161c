"""What a model's weights and buffers hold for one run: copies, converted as its settings ask."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from nnvet.adapters.torch import _compat
from nnvet.engine.subject import Trial, is_blank, shake

_Key = tuple[int, bool, bool, bool]  # a weight's id, and the settings that its copy was made for


@dataclass
class Copies:
    """Runs share the copies of the weights, which their traces keep, until one writes to them."""

    kept: dict[_Key, tuple[Tensor, Tensor]] = field(default_factory=dict)  # with the weight itself
    are_written: bool = False


class Weights:
    def __init__(self, trial: Trial, device: torch.device | None, copies: Copies) -> None:
        self._trial, self._device, self._copies = trial, device, copies
        self._versions: list[tuple[Tensor, int]] = []
        self._new: list[tuple[Tensor, Tensor]] = []  # each copy made in this run, and its source
        self.changed: set[str] = set()  # the settings that have had an effect

    def convert(self, tensor: Tensor) -> Tensor:
        """`tensor` in this run's precision and on its device."""
        if self._trial.float64 and (tensor.is_floating_point() or tensor.is_complex()):
            tensor = tensor.to(torch.promote_types(tensor.dtype, torch.float64))
        return tensor if self._device is None else tensor.to(self._device)

    def memory_for(self, tensor: Tensor) -> Tensor:
        trial, kept = self._trial, self._copies.kept
        if not isinstance(tensor, nn.Parameter):
            return self.convert(tensor.detach()).clone()
        shaken = trial.shaken and tensor.requires_grad and is_blank(tensor)
        if shaken:
            self.changed.add("shaken")
        key = (id(tensor), trial.float64, trial.gpu, shaken)
        if key not in kept:
            copy = self.convert(tensor.data).clone()
            kept[key] = tensor, copy
            if shaken:
                copy += torch.tensor(shake(tuple(copy.shape))).to(copy)
            elif copy.layout is torch.strided:
                self._new.append((copy, tensor.data))
        if not tensor.is_inference():
            self._versions.append((tensor, _compat.version_of(tensor)))
        return kept[key][1]

    def forget_written(self) -> None:
        """A write through `.data` leaves the version as it is, and so shows only in the numbers."""
        copies = self._copies
        copies.are_written = (
            copies.are_written
            or any(_compat.version_of(tensor) != before for tensor, before in self._versions)
            or not all(copy.equal(self.convert(source)) for copy, source in self._new)
        )
        if copies.are_written:
            copies.kept.clear()
