"""`run(capture, *changes)`: the one way to run the user's code again."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nnvet.analysis.trees import Arrays
from nnvet.engine.trace import Trace
from nnvet.model.changes import Change
from nnvet.model.findings import Report

TIME_LIMIT_S = 120.0  # a trial that hangs must end while the user still waits


class UnfaithfulError(Exception):
    """Says why running a capture again cannot stand for what ran."""


class UnavailableError(Exception):
    """The capture cannot make this change."""


class NothingToTestError(UnavailableError):
    """The change does not apply to this model, so no doubt is left by its not being tried."""


@dataclass
class Outcome:
    error: str = ""  # the type and words of what ended it early
    is_timed_out: bool = False
    printed: str = ""  # of a script
    report: Report | None = None  # of a script that was watched
    # Of a step:
    raised: Exception | None = None
    result: Any = None  # as the code returned it
    values: Arrays = field(default_factory=dict)  # the arrays in the result, with floats as float64
    gradients: Arrays = field(default_factory=dict)  # by the path of an input
    trace: Trace | None = None

    def completed(self) -> "Outcome":
        """For a caller with no use for a run that ended early: raises what ended it."""
        if self.error:
            raise self.raised or UnavailableError(self.error)
        return self


class Capture(ABC):
    """A step or a script. Running it leaves no trace in the user's process or files."""

    @abstractmethod
    def execute(self, changes: Sequence[Change], seconds: float) -> Outcome:
        """For `run` alone to call."""

    def verify(self, unchanged: Outcome) -> None:  # noqa: B027 (not every capture saw a first run)
        """Raise `UnfaithfulError` if this is not what was seen when the capture was taken."""

    seconds = TIME_LIMIT_S  # for each run

    @cached_property
    def baseline(self) -> Outcome:
        outcome = self.execute((), self.seconds)
        self.verify(outcome)
        return outcome


def run(capture: Capture, *changes: Change, seconds: float | None = None) -> Outcome:
    """No change is tried before a run without any has been checked."""
    baseline = capture.baseline
    return capture.execute(changes, seconds or capture.seconds) if changes else baseline
