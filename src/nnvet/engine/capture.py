"""`run(capture, *changes)`: the one way to run the user's code again."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nnvet.model.changes import Change
from nnvet.model.findings import Report

TIME_LIMIT_S = 120.0


class UnfaithfulError(Exception):
    """Says why running a capture again cannot stand for what ran."""


@dataclass
class Outcome:
    error: str = ""  # the type and words of what ended it early
    is_timed_out: bool = False
    printed: str = ""  # of a script
    report: Report | None = None  # of a script that was watched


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
