"""The framework-free record of one watch. Adapters write it, rules read it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from time import monotonic
from typing import Any, TypeVar

from nnvet.model.errors import InputError
from nnvet.model.events import Entered, Left, Review, Step
from nnvet.model.findings import UNEXPLAINED_CRASH, Check, Status
from nnvet.model.graph import Call, Op, Value

T = TypeVar("T")

# Set-up ops stay for good, since data made there is used to the end. Later ops age out.
LASTING_OPS = 4000
RECENT_OPS = 1500
MOST_OPS = 40_000  # in one stretch that is still going on
RECENT_STEPS = 200  # shows how a divergence began
CURVE_POINTS = 1000  # about one for each pixel of a chart
FIRST_REVIEW = 4  # steps: the fewest in which a rule of the loop can be sure
LONGEST_WAIT_S = 60.0  # between reviews, so that slow steps do not keep a finding back
STOPPING_SEVERITIES = ("error", "warning")

# Checks that a run can lack though it is watched as well as nnvet ever does. The report lists them,
# and nothing is printed. Any other that is "not checked" means that nnvet was blind, and says so.
_KNOWN_LIMITS = frozenset(
    [
        "torch.compile",
        "tf.function",
        "replay",
        "loader-workers",
        "keras-backend",
        "trace",
        UNEXPLAINED_CRASH,
    ]
)

# Shared, so that the ops of a replay, which has a record of its own, sort after their inputs'.
_op_numbers = count(1)


@dataclass(frozen=True, slots=True)
class Options:
    stop: bool = False  # end the run at the first non-finite value
    armed_step: int | None = None  # trace this step in full and keep its numbers
    trace_everything: bool = False  # never fall back to cheap guards
    stop_on: str | None = None  # also end it at the first finding of this severity, or worse

    @classmethod
    def checked(cls, stop: bool, stop_on: str | None) -> Options:
        if stop_on not in (None, *STOPPING_SEVERITIES):
            raise InputError(f'stop_on must be "error" or "warning", not {stop_on!r}')
        return cls(stop or stop_on is not None, stop_on=stop_on)


class _Listeners(dict[type, list[Callable[[Any], None]]]):
    """By an event's own class, so that one that nobody hears costs a single look-up."""

    def __init__(self) -> None:
        self.all: list[tuple[type, Callable[[Any], None]]] = []

    def __missing__(self, kind: type) -> list[Callable[[Any], None]]:
        self[kind] = [listener for heard, listener in self.all if issubclass(kind, heard)]
        return self[kind]


class ReviewSchedule:
    """Due when the steps have doubled, so that a week of them costs little, and by the clock."""

    def __init__(self) -> None:
        self._next = FIRST_REVIEW
        self._deadline = math.inf

    def is_due(self, steps: int) -> bool:
        if steps >= self._next:
            self._next = 2 * steps
        elif monotonic() < self._deadline:
            return False
        self._deadline = monotonic() + LONGEST_WAIT_S
        return True


class Record:
    def __init__(self, options: Options | None = None, most_ops: int = MOST_OPS) -> None:
        self.options = options or Options()
        self._most_ops = most_ops
        # Told of each of the script's errors on its way out of a hook.
        self.raised: Callable[[Exception], None] = lambda error: None
        # Whether an error that nnvet met is the script's own, and about to end it: a stopped GPU's.
        self.is_scripts: Callable[[Exception], bool] = lambda error: False
        # Told of each blind check, with the error of nnvet's own that is behind it, if one is.
        self.went_blind: Callable[[Check, Exception | None], None] = lambda check, error: None
        # The Value of any watched framework's array.
        self.value_of: Callable[[object], Value | None] = lambda thing: None
        self.checks: dict[str, Check] = {}
        self.extras: dict[str, Any] = {}  # top-level keys for the JSON report
        self.lasting_ops: list[Op] = []
        self.recent_ops: deque[Op] = deque()
        self.call: Call | None = None  # the innermost component call in progress
        self.has_calls = False
        self.is_trial_run = False  # in which a framework repeats a call, to learn its shapes
        self.is_reviewing = False  # also while the events that answer a `Review` are sent
        self.rank: int | None = None  # in a distributed job
        self.step = 0  # the number of the step in progress
        self.recent_steps: deque[Step] = deque(maxlen=RECENT_STEPS)
        self.curve: list[Step] = []  # evenly spaced over the whole run
        self._curve_stride = 1
        self._reviews = ReviewSchedule()
        self._listeners = _Listeners()
        self._states: dict[type, Any] = {}

    def add(self, op: Op) -> Op:
        """Number `op`, which has just run, and keep it for a while."""
        op.number = next(_op_numbers)
        op.step = self.step
        if self.step == 0 and len(self.lasting_ops) < LASTING_OPS:
            self.lasting_ops.append(op)
        else:
            self.recent_ops.append(op)
            if len(self.recent_ops) > self._most_ops:
                self.recent_ops.popleft().release()
        for listener in self._listeners[Op]:
            listener(op)
        return op

    def all_ops(self) -> list[Op]:
        """All that are kept, in the order in which they ran."""
        return [*self.lasting_ops, *self.recent_ops]

    @property
    def last_op(self) -> int:
        """The number of the latest op; 0 before the first."""
        ops = self.recent_ops or self.lasting_ops
        return ops[-1].number if ops else 0

    def age(self) -> None:
        """Let go of old ops. Adapters call this between stretches of work."""
        for _ in range(len(self.recent_ops) - RECENT_OPS):
            self.recent_ops.popleft().release()

    @property
    def tells_calls(self) -> bool:
        return bool(self._listeners[Entered]) and not self.is_trial_run

    def enter(self, call: Call) -> None:
        call.parent, self.call, self.has_calls = self.call, call, True
        if self.tells_calls:
            self.emit(Entered(call))

    def leave(self, call: Call) -> None:
        """End `call`. Its outputs are filled in by now, unless it raised."""
        self.call = call.parent
        if self.tells_calls:
            self.emit(Left(call))

    def end_step(self, step: Step) -> None:
        self.recent_steps.append(step)
        if step.number % self._curve_stride == 0:
            self.curve.append(step)
            if len(self.curve) > CURVE_POINTS:
                self._curve_stride *= 2
                del self.curve[1::2]
        for listener in self._listeners[Step]:
            listener(step)
        self.step = step.number + 1
        if len(self.recent_ops) > RECENT_OPS:
            self.age()
        if self._reviews.is_due(self.step):
            self.review()

    def review(self) -> None:
        """Ask for what is settled by now."""
        if self.is_reviewing:
            return
        self.is_reviewing = True
        try:
            with self.shield("review"):
                self.emit(Review())
        finally:
            self.is_reviewing = False

    def known_steps(self) -> list[Step]:
        """A sample of the whole run, then every one of the latest steps."""
        first_recent = self.recent_steps[0].number if self.recent_steps else 0
        return [*(step for step in self.curve if step.number < first_recent), *self.recent_steps]

    def listen(self, kind: type[T], listener: Callable[[T], None], first: bool = False) -> None:
        """The one way to be told of anything: an `Event`, an `Op`, a `Step`, `Entered` or `Left`.

        `first` puts the listener ahead of the rules, so that it can add what it knows.
        """
        self.stop_listening(kind, listener)
        self._listeners.all.insert(0 if first else len(self._listeners.all), (kind, listener))

    def stop_listening(self, kind: type[T], listener: Callable[[T], None]) -> None:
        self._listeners.all = [one for one in self._listeners.all if one != (kind, listener)]
        self._listeners.clear()

    def emit(self, event: object) -> None:
        for listener in self._listeners[type(event)]:
            listener(event)

    def state(self, kind: type[T]) -> T:
        """This record's one instance of `kind`: a rule's memory from one event to the next."""
        if kind not in self._states:
            self._states[kind] = kind()
        state: T = self._states[kind]
        return state

    def passed(self, name: str, detail: str = "", is_context: bool = False) -> None:
        """Note that a check ran. It never hides a part that was not checked."""
        if name not in self.checks:
            self.checks[name] = Check(name, Status.PASSED, detail, is_context)

    def not_checked(self, name: str, detail: str) -> None:
        """Unless it is a known limit, which a healthy run may meet, the user is told at once."""
        is_blind = name not in _KNOWN_LIMITS
        self._leave_out(Check(name, Status.NOT_CHECKED, detail, is_blind=is_blind), None)

    def failed_inside(self, name: str, error: Exception) -> None:
        if self.is_scripts(error):
            return
        detail = f"nnvet failed here: {type(error).__name__}: {error}"
        self._leave_out(Check(name, Status.NOT_CHECKED, detail, is_blind=True), error)

    def _leave_out(self, check: Check, error: Exception | None) -> None:
        # The first failure is the one to know, since later ones tend to follow from it.
        if not ((known := self.checks.get(check.name)) and known.is_blind):
            self.checks[check.name] = check
            if check.is_blind:
                self.went_blind(check, error)

    def shield(self, name: str) -> Shield:
        """Turn an exception in nnvet's own work into a check that is "not checked"."""
        return Shield(self, name)


@dataclass(slots=True)
class Shield:
    """A class, since hooks enter one at every step and `contextmanager` costs thrice as much."""

    record: Record
    name: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool | None:
        if not isinstance(error, Exception):
            return None
        self.record.failed_inside(self.name, error)
        return True
