"""Times the steps: their parts by the stopwatch, and the user's lines by sampling the stack.

Waiting for a device after each part shows what the part costs, but hides that the host and the
device work side by side. So with such a device, stretches of waited and unwaited steps alternate.
"""

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from time import perf_counter, sleep

from nnvet.adapters.stopwatch import Stopwatch
from nnvet.machine.gpu import Meter
from nnvet.model.location import Site
from nnvet.model.profile import Part
from nnvet.source.frames import site_of

WARM_UP_STEPS = 2  # these compile, start workers and fill caches
# A few later steps compile too, as for a short last batch. Any more are the script's habit.
EXCUSED_COMPILINGS = 8
LEAST_STEPS = 3
SAMPLE_S = 0.002
# How long the sampler may wait for the interpreter's lock. The usual 5 ms would move each sample
# on to the next call that gives the lock up.
SWITCH_S = 0.0002
FIRST_STRETCH_S = 0.05
NVML_WINDOW_S = 0.5

Sample = tuple[Part, Site]


class Timeline:
    """Calls `enough` once the steps have been timed for `seconds`."""

    def __init__(
        self, stopwatch: Stopwatch, meter: Meter, seconds: float, enough: Callable[[], object]
    ) -> None:
        self.waited_steps = self.unwaited_steps = 0
        self.unwaited_s = 0.0
        self._seconds: dict[Part, float] = defaultdict(float)
        self._samples: dict[Sample, float] = defaultdict(float)
        self._pending: list[tuple[Sample, float]] = []  # of the step in progress
        self.syncs: Counter[Site] = Counter()
        self._stopwatch, self._meter, self._enough = stopwatch, meter, enough
        self._wanted_s, self._stretch_s = seconds, FIRST_STRETCH_S
        self._stretch_steps = self._steps_left = 0
        self._stretch_began = 0.0
        self._compilings = self._variety = 0
        self._is_over = False
        stopwatch.on_step = self._end_step

    def stop(self) -> None:
        self._is_over = True
        self._stopwatch.stop()

    def _end_step(self, result: object) -> None:
        if self._stopwatch.steps == WARM_UP_STEPS:
            sys.setswitchinterval(SWITCH_S)
            threading.Thread(target=self._sample, daemon=True).start()
        if self._stopwatch.steps <= WARM_UP_STEPS:
            self._begin_stretch()
        elif self._stopwatch.is_waiting:
            self._end_waited_step()
        else:
            self._end_unwaited_step(result)

    def _begin_stretch(self) -> None:
        self._stopwatch.take()
        self._variety = self._stopwatch.variety
        self._stopwatch.syncs.clear()
        self._pending, self._stretch_steps, self._stretch_began = [], 0, perf_counter()

    def _end_waited_step(self) -> None:
        stopwatch = self._stopwatch
        taken, pending, self._pending = stopwatch.take(), self._pending, []
        if self._is_one_off(taken):
            stopwatch.syncs.clear()
            return
        with stopwatch.aside():
            for part, seconds in taken.items():
                self._seconds[part] += seconds
            for sample, seconds in pending:
                self._samples[sample] += seconds
            self.syncs.update(stopwatch.syncs)
            stopwatch.syncs.clear()
            self.waited_steps += 1
            self._stretch_steps += 1
            age = perf_counter() - self._stretch_began
            if not stopwatch.is_asynchronous:
                self._meter.read()
                self._stop_if_enough()
            elif self._stretch_steps >= LEAST_STEPS and age > self._stretch_s:
                stopwatch.is_waiting, self._steps_left = False, self._stretch_steps
                self._begin_stretch()

    def _end_unwaited_step(self, result: object) -> None:
        stopwatch = self._stopwatch
        self._stretch_steps += 1
        if perf_counter() - self._stretch_began > NVML_WINDOW_S:
            self._meter.read()
        if self._stretch_steps < self._steps_left:
            return
        stopwatch.is_waiting = True
        stopwatch.wait(result)
        if not self._is_one_off(taken := stopwatch.take()):
            self.unwaited_s += sum(taken.values())
            self.unwaited_steps += self._stretch_steps
            self._stretch_s = min(2 * self._stretch_s, self._wanted_s / 4)
            self._stop_if_enough()
        self._begin_stretch()

    def _is_one_off(self, taken: dict[Part, float]) -> bool:
        """Whatever runs for the first time, such as validation, pays for a warm-up of its own."""
        before, self._variety = self._variety, self._stopwatch.variety
        self._compilings += Part.COMPILING in taken
        is_excused = Part.COMPILING in taken and self._compilings <= EXCUSED_COMPILINGS
        return is_excused or self._variety > before

    def _stop_if_enough(self) -> None:
        timed_s = sum(self._seconds.values()) + self.unwaited_s
        if timed_s >= self._wanted_s and self.waited_steps >= LEAST_STEPS:
            self._enough()

    def _sample(self) -> None:
        main, before = threading.main_thread().ident or 0, perf_counter()
        while not self._is_over:
            sleep(SAMPLE_S)
            # A native call that keeps the lock delays the sample, which then weighs that much more.
            part, now = self._stopwatch.part, perf_counter()
            if part is not None:
                self._pending.append(((part, _site_of_work(main, part)), now - before))
            before = now

    def costs(self) -> dict[Sample, float]:
        """The seconds of a mean step: each part's own, shared out as its samples are."""
        samples = dict(self._samples)
        sampled: dict[Part, float] = defaultdict(float)
        for (part, _), seconds in samples.items():
            sampled[part] += seconds
        for part in self._seconds.keys() - sampled.keys():
            marks = (mark for mark, _ in self._stopwatch.marks.most_common() if mark[0] is part)
            samples[next(marks, (part, Site()))] = sampled[part] = 1.0
        return {
            (part, site): self._seconds[part] * seconds / sampled[part] / self.waited_steps
            for (part, site), seconds in samples.items()
        }


def _site_of_work(main: int, part: Part) -> Site:
    """A loader may run the user's code in a thread of its own, while the main one waits."""
    frames = sys._current_frames()
    site = site_of(frames.pop(main, None))
    others = map(site_of, frames.values()) if part is Part.DATA and not site.direct else ()
    feeder = next((other for other in others if other.direct and other.frames), None)
    return Site(feeder.frames + site.frames, True) if feeder else site
