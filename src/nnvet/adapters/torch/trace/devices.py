"""The accelerator that the script uses, whichever kind it is. nnvet never starts one itself."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from nnvet.adapters.torch import _compat

_MODULES: dict[str, Any] = vars(torch)
_HAS_MPS = torch.backends.mps.is_available()  # its module does not tell whether it has started
_STOPPED = "device-side assert"
_FEW_BYTES = 16 << 20  # as many as a tape keeps of a batch
_ROOM_FOR_COPY = 3  # times its size, since an optimizer needs up to twice that for itself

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


def has_stopped(error: BaseException) -> bool:
    """Whether a kernel has failed for good. A library may report that in words of its own."""
    if not isinstance(error, RuntimeError):
        return False
    if _STOPPED in str(error):
        return True
    try:
        if not is_capturing():
            getattr(accelerator(), "synchronize", object)()
    except RuntimeError as again:
        return _STOPPED in str(again)
    return False


class Reading:
    """Numbers on their way to the host. To ask later keeps the device busy meanwhile."""

    def __init__(self, scalars: Sequence[Tensor]) -> None:
        device = self.device = scalars[0].device
        self._numbers, self._event = torch.stack([one.to(device) for one in scalars]), None
        module = getattr(torch, device.type, None)
        if module is not None and hasattr(module, "Event") and hasattr(module, "current_stream"):
            self._numbers, self._event = self._numbers.to("cpu", non_blocking=True), module.Event()
            self._event.record(module.current_stream(device))

    def is_under_way(self) -> bool:
        return self._event is not None and not self._event.query()

    def numbers(self) -> list[float]:
        """Waits for the work that made them, and for none that was launched since."""
        if self._event is not None:
            self._event.synchronize()
        return self._numbers.tolist()


def spare_copies(weights: list[Tensor], device: torch.device) -> list[tuple[Tensor, Tensor]]:
    """Each weight with a copy, if those fit below the device's peak so far, as activations did."""
    if not weights or any(type(one) is not Parameter or one.device != device for one in weights):
        return []
    size, module = sum(one.nbytes for one in weights), getattr(torch, device.type)
    with suppress(AttributeError, torch.cuda.OutOfMemoryError), torch.no_grad():
        if size <= _FEW_BYTES or size * _ROOM_FOR_COPY <= _unused_bytes(module, device):
            return list(zip(weights, _compat.multiples(weights, 1), strict=True))
    return []


def _unused_bytes(module: Any, device: torch.device) -> int:
    return int(module.max_memory_allocated(device) - module.memory_allocated(device))


def exchange(pairs: list[tuple[Tensor, Tensor]]) -> None:
    """Each weight takes the elements of its copy. Its own go to the host, to come back likewise."""
    for place, (weight, copy) in enumerate(pairs):
        pairs[place] = weight, weight.data.to("cpu", copy=True)
        weight.data.copy_(copy)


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
