"""Times a workload's steps, and prints the figures as JSON.

On the CPU that is this process's CPU time and resident size. On a GPU it is the wall time and, for
PyTorch, the card's memory.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Iterator

DEVICE = os.environ.get("DEVICE", "cpu")


def _cuda():
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _now() -> float:
    if cuda := _cuda():
        cuda.synchronize()
    return time.process_time() if DEVICE == "cpu" else time.perf_counter()


class Clock:
    """Call `tick` before each step, and `print` once the last has finished."""

    def __init__(self, warm_up: int) -> None:
        self._warm_up = warm_up
        self._steps = 0

    def tick(self) -> None:
        if not self._steps:
            self._started = _now()
        if self._steps == self._warm_up:
            self._warmed = _now()
            # Each rival waits here until its input is closed.
            print("warm", flush=True)
            sys.stdin.read()
            self._released = _now()
        self._steps += 1

    def print(self) -> None:
        cuda, resident = _cuda(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        figures = {
            "start_s": self._started,
            "warm_up_s": self._warmed - self._started,
            "step_s": (_now() - self._released) / (self._steps - self._warm_up),
            "peak": cuda.max_memory_allocated() if cuda else resident,
        }
        print(json.dumps(figures))


def timed_steps(count: int, warm_up: int) -> Iterator[int]:
    clock = Clock(warm_up)
    for step in range(warm_up + count):
        clock.tick()
        yield step
    clock.print()
