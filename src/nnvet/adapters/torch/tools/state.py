"""PyTorch's tensors and generators, for checkpoints and set-up."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader

from nnvet.adapters.state import FrameworkState, Stored
from nnvet.adapters.torch import _compat
from nnvet.hooks.patches import Setting
from nnvet.model.machine import Framework

_INTEGERS = {1: torch.uint8, 2: torch.uint16, 4: torch.uint32}


@contextmanager
def _eagerly() -> Iterator[None]:
    iterate = DataLoader.__iter__

    def alone(loader: Any) -> Any:
        loader = copy.copy(loader)
        loader.num_workers = loader.timeout = 0
        return iterate(loader)

    with _compat.uncompiled(), _compat.unscripted(), Setting(DataLoader, "__iter__", alone):
        yield


class _Torch(FrameworkState):
    def to_stored(self, thing: Any) -> Stored | None:
        if not isinstance(thing, torch.Tensor):
            return None
        tensor = thing.detach().to_dense()
        if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
            bits = tensor.view(_INTEGERS[tensor.itemsize]).numpy(force=True)
            return Stored(bits, str(tensor.dtype).removeprefix("torch."))
        return Stored.of(tensor.numpy(force=True))

    def from_stored(self, stored: Stored) -> Any:
        tensor = torch.from_numpy(stored.array)
        return tensor.view(getattr(torch, stored.dtype)) if stored.dtype else tensor

    def state_of(self, thing: Any) -> Any:
        if isinstance(thing, torch.dtype | torch.device):
            return str(thing)
        return thing.get_state() if isinstance(thing, torch.Generator) else None

    def load(self, thing: Any, state: Any) -> Any:
        match thing:
            case torch.Generator():
                return thing.set_state(state)
            case torch.Tensor() if thing.requires_grad and thing.is_leaf:
                thing.detach().copy_(state)  # in place, because an optimizer holds it
                return thing
            case torch.Tensor():
                return torch.as_tensor(state).to(thing.device)
        return thing if isinstance(thing, torch.dtype | torch.device) else None

    def random_state(self) -> Any:
        # Asking a device that is not in use would start it.
        cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        mps = torch.mps.get_rng_state() if torch.backends.mps.is_available() else None
        return {"cpu": torch.get_rng_state(), "cuda": cuda, "mps": mps}

    def set_random_state(self, state: Any) -> None:
        torch.set_rng_state(torch.as_tensor(state["cpu"]))
        for device, saved in enumerate(state["cuda"][: torch.cuda.device_count()]):
            torch.cuda.set_rng_state(torch.as_tensor(saved), device)
        if state["mps"] is not None and torch.backends.mps.is_available():
            torch.mps.set_rng_state(torch.as_tensor(state["mps"]))

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def eagerly(self) -> AbstractContextManager[Any] | None:
        return _eagerly() if _compat.has_run_out_of_sight() else None

    def describe(self) -> Framework:
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        devices = [torch.cuda.get_device_name(device) for device in range(count)]
        devices += ["mps"] * torch.backends.mps.is_available()
        return Framework("torch", str(torch.__version__), tuple(devices), torch.version.cuda or "")


FRAMEWORK = _Torch()
