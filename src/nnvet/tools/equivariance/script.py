"""Runs a script on the driver of the probes, and examines its model when it ends or is stopped."""

import sys
from dataclasses import dataclass, field
from functools import partial

from nnvet.config import load_config
from nnvet.engine.capture import UnavailableError
from nnvet.hooks.patches import Patches
from nnvet.model.errors import InputError
from nnvet.model.findings import Report, RunStatus
from nnvet.runner.run import Ending
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import NO_LIMIT_S, ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.runner.trials.trial import Trial
from nnvet.source.silencing import is_silenced
from nnvet.tools.equivariance import examine
from nnvet.tools.equivariance.choice import Models
from nnvet.tools.equivariance.symmetry.description import group_named
from nnvet.tools.probe.probing import Probing


@dataclass
class Examining(Probing):
    """Its result is the report, or the words of why there is none."""

    group: str | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    model: str | None = None
    _hooks: Patches = field(default_factory=Patches)

    def start(self, trial: Trial) -> None:
        super().start(trial)
        self._models = self.watched.listener(Models)
        attach = partial(self.watched.calls.attach, self._models.hear_functions, self._hooks)
        trial.session.after_start.append(attach)

    def result(self, ending: Ending) -> Report | str:
        self._hooks.undo()
        if ending.interrupted:
            return "the script was interrupted"
        test = partial(examine, group=self.group, inputs=self.inputs, outputs=self.outputs)
        try:
            with self.watched.calls.unwatched():
                report = self._models.examined(test, self.model)
        except UnavailableError as error:
            return str(error)
        for finding in report.findings:
            finding.trail = None  # ops lead to the script's objects
        return report


def examine_script(target: Target, examining: Examining) -> tuple[Report, int]:
    """The report, and the script's own exit status. The watch's findings count if it failed."""
    if examining.group:
        group_named(examining.group)
    settings = Settings(is_shown=True, observer=examining)
    with ScriptCapture(target, settings=settings, seconds=NO_LIMIT_S) as capture:
        outcome = capture.run()
    watched, report = outcome.report or Report(), outcome.observed or outcome.error
    if isinstance(report, str):
        if not outcome.status:
            raise InputError(f"nothing was tested: {report}")
        report = Report(verdict=f"nothing was tested: {report}")
    if outcome.status:
        print(outcome.stderr, end="", file=sys.stderr)
        report.findings, report.outcome = watched.findings + report.findings, RunStatus.FAILED
    ignored = load_config(target.folder).words("ignore")
    report.findings = [one for one in report.findings if not is_silenced(one, ignored)]
    return report, outcome.status
