"""Runs the script for the probes, cuts a long one short, and makes the report."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from nnvet.config import load_config
from nnvet.model.findings import Check, Finding, Report, RunStatus, Status
from nnvet.runner.collector import Collector
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import NO_LIMIT_S, ScriptCapture
from nnvet.runner.trials.orders import ScriptOutcome, Settings
from nnvet.tools.probe.base import Reruns
from nnvet.tools.probe.probing import REHEARSAL, Conclusion, Probing

# A follow-up runs the script several times, so it gets this many times the time of one run.
_RERUNS = 6


def probe(
    target: Target, probing: Probing, tell: Callable[[str], None], is_shown: bool = True
) -> tuple[Report, int]:
    """The watch's report with the probes' results, and the script's own exit status."""
    outcome = _run(target, Settings(is_shown=is_shown, is_live=is_shown, observer=probing))
    report = outcome.report or Report(outcome=RunStatus.FAILED)
    why = f"the script gave the probes no chance to run ({outcome.error})"
    conclusions: list[Conclusion] = outcome.observed or [
        Conclusion(kind.name, [Check(kind.name, Status.NOT_CHECKED, why)]) for kind in probing.kinds
    ]
    if waiting := {one.name for one in conclusions if one.awaits_ending and not one.findings}:
        tell("running the script again with its loops cut short, to see what follows training")
        kinds = [kind for kind in probing.kinds if kind.name in waiting]
        rehearsing = replace(probing, kinds=kinds, seconds=REHEARSAL.seconds, is_rehearsal=True)
        later = _run(target, Settings(observer=rehearsing)).observed or ()
        settled = {one.name: one for one in later if one.follow_ups or one.applies}
        conclusions = [settled.get(one.name, one) for one in conclusions]
    seconds = _RERUNS * probing.seconds
    follow_up(conclusions, Reruns(target, seconds, tell, report.findings, outcome.imports))
    add_to(report, conclusions, load_config(target.folder).words("ignore"))
    report.fix_command = shlex.join(["nnvet", "fix", *target.words])
    return report, outcome.status


def _run(target: Target, settings: Settings) -> ScriptOutcome:
    """The observer stops it. A time limit would also count the loading of data."""
    with ScriptCapture(target, settings=settings, seconds=NO_LIMIT_S) as capture:
        return capture.run()


def follow_up(conclusions: Iterable[Conclusion], reruns: Reruns) -> None:
    for conclusion in conclusions:
        for experiment in conclusion.follow_ups:
            conclusion.gather(experiment.run(reruns))


def add_to(report: Report, conclusions: Sequence[Conclusion], ignored: Sequence[str]) -> None:
    collector = Collector(ignored)
    for finding in (*report.findings, *(f for one in conclusions for f in one.findings)):
        collector.add(finding)
    report.findings = collector.findings()
    for one in conclusions:
        report.checks += [replace(check, is_context=True) for check in one.checks]
        report.figures += [r for r in one.results if not isinstance(r, Check | Finding)]
