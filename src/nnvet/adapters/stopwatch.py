"""What the timing adapters write to: the part of a step that the main thread is in."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from nnvet.hooks.patches import Function
from nnvet.model.location import Site
from nnvet.model.profile import Loader, Part
from nnvet.source.frames import current_site

# Others hold all that they call. Lightning's update, for one, runs the forward pass.
_HOLLOW = (Part.OTHER, Part.FORWARD, Part.OPTIMIZER)


class Stopwatch:
    def __init__(self) -> None:
        self.part: Part | None = Part.OTHER  # None while nnvet does work of its own
        self.marks: Counter[tuple[Part, Site]] = Counter()  # where each part was entered
        self.syncs: Counter[Site] = Counter()
        self.is_waiting = True  # for the device, at each end of a part
        self.is_asynchronous = False  # whether there has been a device to wait for
        self.steps = 0  # a step ends with each gradient
        self.on_step: Callable[[object], None] = lambda result: None
        # What adapters fill in. A wait is given the arrays at hand, and says if it had a device.
        self.waits: list[Callable[[object], bool]] = []
        self.tracers: list[Callable[[], bool]] = []  # whether code is being traced, not run
        self.peaks: list[Callable[[], int]] = []  # bytes on a device
        self.inside_compiled: dict[Part, float] = defaultdict(float)  # only the ratios count
        self.batch_size: int | None = None
        self.loader: Loader | None = None
        self._called: set[str] = set()
        self._thread: int | None = threading.get_ident()
        self._seconds: dict[Part, float] = defaultdict(float)
        self._since = perf_counter()

    @property
    def variety(self) -> int:
        """Grows whenever the script does something for the first time."""
        return len(self.marks) + len(self._called)

    def stop(self) -> None:
        self._thread = None

    def is_timing(self) -> bool:
        """Whether a part that begins now counts as one."""
        for is_tracing in self.tracers:
            if is_tracing():
                return False
        return self.part in _HOLLOW and threading.get_ident() == self._thread

    def switch(self, part: Part | None) -> Part | None:
        """Returns the part that ends."""
        now, before = perf_counter(), self.part
        if before is not None:
            self._seconds[before] += now - self._since
        self.part, self._since = part, now
        return before

    def take(self) -> dict[Part, float]:
        """The seconds of each part since the last call."""
        self.switch(self.part)
        seconds, self._seconds = self._seconds, defaultdict(float)
        return seconds

    def wait(self, arrays: object = None) -> None:
        if self.is_waiting:
            for wait in self.waits:
                self.is_asynchronous |= wait(arrays)

    def enter(self, part: Part, arrays: object = None) -> Part | None:
        self.wait(arrays)
        self.marks[part, current_site()] += 1
        return self.switch(part)

    def run(self, part: Part, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        outer = self.enter(part, (args, kwargs))
        try:
            result = function(*args, **kwargs)
            self.wait(result)
        finally:
            self.switch(outer)
        return result

    def end_step(self, result: object) -> None:
        self.steps += 1
        self.on_step(result)

    def timed(self, part: Part, ends_step: bool = False) -> Callable[[Function], Function]:
        """For `Patches.wrap`."""

        def make(original: Function) -> Function:
            name = getattr(original, "__name__", "")

            def timed(*args: Any, **kwargs: Any) -> Any:
                if not self.is_timing():
                    return original(*args, **kwargs)
                self._called.add(name)
                result = self.run(part, original, *args, **kwargs)
                if ends_step:
                    self.end_step(result)
                return result

            return timed

        return make

    def syncing(self, original: Function) -> Function:
        """For `Patches.wrap`, on a method that brings an array's value to the host."""

        def read(*args: Any, **kwargs: Any) -> Any:
            if self.part is Part.OPTIMIZER or not self.is_timing():
                return original(*args, **kwargs)
            site = current_site()
            if self.part is Part.FORWARD and not site.direct:
                return original(*args, **kwargs)
            self.syncs[site] += 1
            return self.run(Part.LOGGING, original, *args, **kwargs)

        return read

    @contextmanager
    def aside(self) -> Iterator[None]:
        """The time of the block counts for nothing."""
        outer = self.switch(None)
        try:
            yield
        finally:
            self.switch(outer)

    def note_batch(self, arrays: list[Any]) -> None:
        """`arrays` are a model's inputs."""
        shapes = (getattr(array, "shape", ()) for array in arrays)
        self.batch_size = max(self.batch_size or 0, next((s[0] for s in shapes if s), 0)) or None
