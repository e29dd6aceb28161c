"""NVIDIA GPUs as NVML reports them. Reading them starts no CUDA context."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import pynvml

from nnvet.model.machine import Driver, Gpu

T = TypeVar("T")


def read_gpus() -> list[Gpu]:
    """The GPUs that CUDA_VISIBLE_DEVICES leaves this process; none without a working driver."""
    if driver_error():
        return []
    count = _ask(pynvml.nvmlDeviceGetCount) or 0
    handles = {str(n): _ask(pynvml.nvmlDeviceGetHandleByIndex, n) for n in range(count)}
    return [_read(handle) for n, handle in handles.items() if handle and _is_visible(n, handle)]


def read_driver() -> Driver | None:
    if driver_error():
        return None
    cuda = _ask(pynvml.nvmlSystemGetCudaDriverVersion) or 0
    version = _ask(pynvml.nvmlSystemGetDriverVersion) or "unknown"
    return Driver(version, (cuda // 1000, cuda % 1000 // 10))


@cache
def driver_error() -> str:
    """Start NVML, once. Returns why it would not start, or nothing."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return str(error)
    return ""


def _is_visible(number: str, handle: Any) -> bool:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return True
    uuid = _ask(pynvml.nvmlDeviceGetUUID, handle) or ""
    words = filter(None, map(str.strip, listed.split(",")))
    return any(word == number or uuid.startswith(word) or word[:4] == "MIG-" for word in words)


def _read(handle: Any) -> Gpu:
    rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return Gpu(
        name=_ask(pynvml.nvmlDeviceGetName, handle) or "GPU",
        utilisation=rates.gpu if rates else None,
        used_bytes=memory.used if memory else None,
        total_bytes=memory.total if memory else None,
    )


def _ask(query: Callable[..., T], *arguments: object) -> T | None:
    """NVML refuses single queries on some cards and in some containers."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
