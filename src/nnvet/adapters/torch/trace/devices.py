"""The accelerator that the script uses, whichever kind it is. nnvet never starts one itself."""

from typing import Any

import torch
from torch import Tensor

_MODULES: dict[str, Any] = vars(torch)
_HAS_MPS = torch.backends.mps.is_available()  # its module does not tell whether it has started

RandomState = tuple[Tensor, ...]  # of the CPU, and then of each of the accelerator's devices


def accelerator() -> Any:
    """Its module, such as `torch.cuda`, once the script has started it; otherwise None."""
    if torch.cuda.is_initialized():
        return torch.cuda
    for name in ("xpu", torch._C._get_privateuse1_backend_name()):
        if (module := _MODULES.get(name)) is not None and module.is_initialized():
            return module
    return torch.mps if _HAS_MPS else None


def is_capturing() -> bool:
    """Whether a device graph is being captured, which a single wait or read would spoil."""
    capturing = getattr(accelerator(), "is_current_stream_capturing", None)
    return capturing is not None and bool(capturing())


def random_state() -> RandomState:
    on_cpu, module = torch.default_generator.get_state(), accelerator()
    if module is None:
        return (on_cpu,)
    if generators := getattr(module, "default_generators", None):  # a tenth of the time
        return on_cpu, *[generator.get_state() for generator in generators]
    return on_cpu, *map(module.get_rng_state, range(module.device_count()))


def set_random_state(state: RandomState) -> None:
    torch.set_rng_state(state[0])
    for device, on_device in enumerate(state[1:]):
        accelerator().set_rng_state(on_device, device)


def has_drawn_since(state: RandomState | None) -> bool:
    if state is None:
        return False
    now = random_state()
    return len(now) != len(state) or not all(map(Tensor.equal, now, state))
