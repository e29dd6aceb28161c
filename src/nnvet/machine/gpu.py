"""NVIDIA GPUs as NVML reports them. Reading them starts no CUDA context."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import Any, TypeVar

import pynvml

from nnvet.model.machine import Driver, Gpu
from nnvet.model.profile import GpuUse

T = TypeVar("T")
_CUDA_START_S = 30  # with many cards and no persistence mode, the driver takes many seconds
# NVML's own figure covers the last 1/6 to 1 second, so closer readings repeat each other.
INTERVAL_S = 0.2


def read_gpus() -> list[Gpu]:
    """The GPUs that CUDA_VISIBLE_DEVICES leaves this process; none without a working driver."""
    if driver_error():
        return []
    count = _ask(pynvml.nvmlDeviceGetCount) or 0
    handles = {n: _ask(pynvml.nvmlDeviceGetHandleByIndex, n) for n in range(count)}
    return list(map(_read, _visible({n: handle for n, handle in handles.items() if handle})))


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


def _visible(handles: dict[int, Any]) -> list[Any]:
    """NVML numbers cards by their bus. CUDA does so only among equals: the fastest come first."""
    listed, order = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("CUDA_DEVICE_ORDER")
    if listed is None or "MIG-" in listed:
        return list(handles.values())
    words = list(filter(None, map(str.strip, listed.split(","))))
    names = {_ask(pynvml.nvmlDeviceGetName, handle) for handle in handles.values()}
    if len(names) > 1 and order != "PCI_BUS_ID" and any(map(str.isdecimal, words)):
        words = _uuids_from_cuda(listed, order) or words
    return [
        handle
        for number, handle in handles.items()
        if str(number) in words
        or (_ask(pynvml.nvmlDeviceGetUUID, handle) or "").startswith(tuple(words))
    ]


@cache
def _uuids_from_cuda(listed: str, order: str | None) -> list[str]:
    """For these values of CUDA's two variables. To start it here would spoil the script's forks."""
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("cuda_uuids.py"))]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, timeout=_CUDA_START_S)
        return done.stdout.split()
    return []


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


class Meter:
    """Reads the GPUs now and then while a script trains."""

    def __init__(self) -> None:
        self.has_gpu = bool(read_gpus())
        self._readings: list[list[Gpu]] = []
        self._due = 0.0

    def read(self) -> None:
        if self.has_gpu and perf_counter() >= self._due:
            self._readings.append(read_gpus())
            self._due = perf_counter() + INTERVAL_S

    def summary(self) -> GpuUse | None:
        """Of the busiest GPU; None if there is no GPU."""
        if not self.has_gpu:
            return None
        uses = map(_use, zip(*self._readings, strict=False))
        return max(uses, key=lambda use: use.utilisation or 0, default=GpuUse("GPU", None, 0))


def _use(readings: tuple[Gpu, ...]) -> GpuUse:
    shares = [one.utilisation for one in readings if one.utilisation is not None]
    used = max(one.used_bytes or 0 for one in readings)
    first = readings[0]
    return GpuUse(
        first.name, mean(shares) if shares else None, len(shares), used, first.total_bytes
    )
