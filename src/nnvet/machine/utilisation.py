"""Reads the GPUs now and then while a script trains."""

from statistics import mean
from time import perf_counter

from nnvet.machine.gpu import read_gpus
from nnvet.model.machine import Gpu
from nnvet.model.profile import GpuUse

# NVML's own figure covers the last 1/6 to 1 second, so closer readings repeat each other.
INTERVAL_S = 0.2


class Meter:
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
