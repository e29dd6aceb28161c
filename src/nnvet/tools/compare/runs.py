"""Gets the recordings: from trials of a script, or from a run that the user starts."""

import linecache
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from nnvet.config import Config
from nnvet.machine import git
from nnvet.model.changes import SetSetting
from nnvet.model.findings import Report
from nnvet.runner.run import Ending
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import NO_LIMIT_S, ScriptCapture
from nnvet.runner.trials.orders import ScriptOutcome, Settings
from nnvet.runner.trials.trial import Observer, Trial
from nnvet.tools.compare.checkout import Checkout
from nnvet.tools.compare.recorder import Plan, Recorder
from nnvet.tools.compare.recording import Recording
from nnvet.tools.compare.verdict import Run, compare

# Under these, two sets of a few short strings seldom come out in the same order.
_HASH_SEEDS = ("1", "2")
ALIKE = Plan(is_seeded=True)  # for two scripts, whose unseeded draws are no difference between them


@dataclass
class Recordist(Observer):
    plan: Plan
    ends_early: bool = False  # once the last traced stretch is over

    def start(self, trial: Trial) -> None:
        self._recorder = recorder = Recorder(self.plan)
        if self.ends_early:
            recorder.on_stretch = lambda n: trial.halt() if n > max(self.plan.traced) else None
        trial.session.after_start.append(recorder.start)

    def result(self, ending: Ending) -> Recording:
        return self._recorder.finish()


@contextmanager
def trials_of(
    plan: Plan,
    target: Target,
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    config: Config | None = None,
) -> Iterator[Run]:
    """Each trial is a new Python: there are two at the most, which a server would not repay."""
    variables = {"PYTHONHASHSEED": _HASH_SEEDS[plan.is_reversed]}
    settings = Settings(is_watched=False, environment=variables, observer=Recordist(plan))
    title = " ".join(target.words)
    with ScriptCapture(target, folder, environment, config, settings, NO_LIMIT_S) as capture:

        def retrace(traced: frozenset[int]) -> Recording:
            recordist = Recordist(replace(plan, traced=traced), ends_early=True)
            return recording_of(capture.run(SetSetting("observer", recordist)), title)

        yield Run(recording_of(capture.run(), title), retrace)


def recording_of(outcome: ScriptOutcome, title: str) -> Recording:
    recording: Recording = outcome.observed or Recording()
    recording.title, recording.failure = title, outcome.error.partition("\n")[0]
    for file, lines in recording.sources.items():  # a worktree's may be gone when they are quoted
        linecache.cache[file] = (0, None, lines, file)
    return recording


def compare_scripts(old: Target, new: Target) -> Report:
    with trials_of(ALIKE, old) as before, trials_of(ALIKE, new) as after:
        return compare(before, after)


def compare_with_commit(revision: str, target: Target) -> Report:
    root = git.root_of(Path.cwd())
    commit = git.commit_of(root, revision)
    with git.worktree(root, commit) as tree:
        checkout = Checkout(root, tree, target)
        with checkout.at(commit) as place:
            checkout.link_untracked()
            with trials_of(ALIKE, **place) as before, trials_of(ALIKE, target) as after:
                before.recording.title = f"{' '.join(target.words)} at {revision}"
                report = compare(before, after)
    checkout.name_by(revision, report)
    return report


def compare_with_itself(target: Target) -> Report:
    with trials_of(Plan(), target) as first, trials_of(Plan(is_reversed=True), target) as second:
        return compare(first, second, is_same_script=True)
