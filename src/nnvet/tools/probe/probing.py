"""In the script's process: tells the probes what runs, and asks them to conclude."""

import importlib
import inspect
import os
import pkgutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from nnvet.adapters import frameworks
from nnvet.adapters.calls import Calls, ModelCall, subclasses_of
from nnvet.engine.capture import UnavailableError, UnfaithfulError
from nnvet.model.events import Step
from nnvet.model.findings import Check, Finding, Status
from nnvet.model.record import Record
from nnvet.model.rehearsal import Extent, Rehearsal
from nnvet.runner.gaps import Gaps
from nnvet.runner.run import Ending
from nnvet.runner.session import tell
from nnvet.runner.trials.trial import Halt, Observer, Trial
from nnvet.source.loops import draws_one_by_one
from nnvet.tools.preflight.loops import cut_short
from nnvet.tools.probe import rules
from nnvet.tools.probe.base import FollowUp, Probe, Result, Watched

# However slow they are, since accumulation and a first evaluation need a few.
_LEAST_ROUNDS = 8
# A rehearsal only has to get through its loops; what it learns does not count.
REHEARSAL = Extent(samples=16, epochs=2, seconds=60)


def all_probes() -> list[type[Probe]]:
    for module in pkgutil.iter_modules(rules.__path__):
        importlib.import_module(f"{rules.__name__}.{module.name}")
    kinds = {kind for kind in subclasses_of(Probe) if kind.__module__.startswith(rules.__name__)}
    probes = [kind for kind in kinds if issubclass(kind, Probe) and not inspect.isabstract(kind)]
    return sorted(probes, key=lambda kind: (kind.rank, kind.name))


@dataclass
class Conclusion:
    """Of one probe. Plain data."""

    name: str
    results: list[Result] = field(default_factory=list)
    follow_ups: list[FollowUp] = field(default_factory=list)
    awaits_ending: bool = False

    def gather(self, results: Iterable[Result | FollowUp]) -> None:
        """A probe's failure costs its own check, and what it had given by then stands."""
        record = Record()
        record.went_blind = lambda check, error: tell(Gaps().news_of(check, error))
        with record.shield(self.name):
            try:
                for result in results:
                    if isinstance(result, FollowUp):
                        self.follow_ups.append(result)
                    elif isinstance(result, Finding):  # ops lead to the script's objects
                        self.results.append(replace(result, trail=None))
                    else:
                        self.results.append(result)
            except (UnavailableError, UnfaithfulError) as error:
                self.results.append(Check(self.name, Status.NOT_CHECKED, str(error)))
        self.results += record.checks.values()

    @property
    def findings(self) -> list[Finding]:
        return [one for one in self.results if isinstance(one, Finding)]

    @property
    def applies(self) -> bool:
        return any(one.status is not Status.NOT_CHECKED or one.is_blind for one in self.checks)

    @property
    def checks(self) -> list[Check]:
        """A later check takes the place of an earlier one of its name."""
        checks = {one.name: one for one in self.results if isinstance(one, Check)}
        if self.findings:
            checks[self.name] = Check(self.name, Status.FAILED, self.findings[0].message)
        return list(checks.values())


@dataclass
class Probing(Observer):
    """Stops the script `seconds` after its first step or model call, if it has not ended."""

    kinds: Sequence[type[Probe]]
    seconds: float
    intents: frozenset[str] = frozenset()
    is_rehearsal: bool = False
    resume_arguments: tuple[str, ...] = ()

    def start(self, trial: Trial) -> None:
        if self.is_rehearsal:
            record = trial.session.record
            cut_short(Rehearsal(record, REHEARSAL, 0, draws_one_by_one), trial.patches)
        self.attach(trial)

    def attach(self, trial: Trial) -> None:
        self._trial, self._process = trial, os.getpid()
        self._began: float | None = None
        self._heard = 0
        record = trial.session.record
        calls = Calls(record, self._tell)
        given = (self.intents, self.is_rehearsal, self.resume_arguments)
        self.watched = Watched(record, calls, trial.patches, trial.inside.redirection, *given)
        trial.session.after_start.append(self._listen)

    def _listen(self) -> None:
        watched = self.watched
        frameworks.listen(watched.calls, watched.patches)
        self._probes = [watched.listener(kind) for kind in self.kinds]
        watched.record.listen(Step, lambda step: self._stop_if_late(step.number))

    def _tell(self, call: ModelCall) -> None:
        record = self.watched.record
        for listener in list(self.watched.listeners.values()):
            with record.shield(getattr(listener, "name", "probes")):
                listener.heard(call)
        self._heard += 1
        if not record.step:  # else it is stopped between two steps
            self._stop_if_late(self._heard // _LEAST_ROUNDS)

    def _stop_if_late(self, rounds: int) -> None:
        if not rounds or self._began is None:  # the first compiles
            self._began = time.monotonic()
        is_late = rounds >= _LEAST_ROUNDS and time.monotonic() - self._began > self.seconds
        if is_late and os.getpid() == self._process:
            self._trial.stop()

    def result(self, ending: Ending) -> object:
        return self.conclusions(ending)

    def conclusions(self, ending: Ending) -> list[Conclusion]:
        watched, error = self.watched, ending.error
        watched.is_whole = error is None and not self.is_rehearsal
        conclusions = []
        for probe in self._probes:
            conclusions.append(conclusion := Conclusion(probe.name))
            if ending.interrupted or (isinstance(error, Halt) and error.is_timed_out):
                # On another thread than the script's, its model cannot be run.
                why = "the script was stopped before the probe could run"
                conclusion.results.append(Check(probe.name, Status.NOT_CHECKED, why))
                continue
            with watched.calls.unwatched():
                conclusion.gather(probe.conclude())
            conclusion.awaits_ending = isinstance(error, Halt) and probe.awaits_ending
        return conclusions
