"""Times a workload's steps by this process's CPU time, and prints the figures as JSON."""

import json
import resource
import sys
import time
from collections.abc import Iterator


class Clock:
    """Call `tick` before each step, and once the last has finished."""

    def __init__(self, warm_up: int) -> None:
        self._warm_up = warm_up
        self._ticks: list[float] = []

    def tick(self) -> None:
        if len(self._ticks) == self._warm_up:
            # Rivals take their timed steps together: each waits here until its input is closed.
            print("warm", flush=True)
            sys.stdin.read()
        self._ticks.append(time.process_time())

    def print(self) -> None:
        timed = self._ticks[self._warm_up :]
        figures = {
            "start_s": self._ticks[0],
            "warm_up_s": timed[0] - self._ticks[0],
            "step_s": (timed[-1] - timed[0]) / (len(timed) - 1),
            "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        }
        print(json.dumps(figures))


def timed_steps(count: int, warm_up: int) -> Iterator[int]:
    clock = Clock(warm_up)
    for step in range(warm_up + count):
        clock.tick()
        yield step
    clock.tick()
    clock.print()
