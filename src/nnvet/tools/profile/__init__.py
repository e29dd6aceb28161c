"""Times a script's training steps for a few seconds, and names the bottleneck."""

import builtins
import logging
import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import psutil

from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.adapters.stopwatch import Stopwatch
from nnvet.analysis.wording import counted
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches
from nnvet.machine.gpu import Meter
from nnvet.model.findings import Report, Severity, Status
from nnvet.model.location import Span
from nnvet.model.profile import Part, Profile
from nnvet.report.outputs import Outputs
from nnvet.rules.errors.out_of_memory import is_out_of_memory
from nnvet.runner.run import Ending
from nnvet.runner.script import Target
from nnvet.runner.session import Session
from nnvet.runner.trials.attached import AttachedTrial
from nnvet.runner.trials.trial import Halt
from nnvet.source.silencing import is_silenced
from nnvet.tools.preflight.rules import short_run
from nnvet.tools.profile.rules import summary
from nnvet.tools.profile.statements import Placement
from nnvet.tools.profile.timeline import Timeline


class _TimedSession(Session):
    """Has timers in place of the watching adapters, whose tracing would be timed too."""

    def __init__(self, folder: Path, stopwatch: Stopwatch) -> None:
        super().__init__(folder=folder)
        self._stopwatch, self._timers = stopwatch, Patches()

    def start(self) -> None:
        writing = self._stopwatch.timed(Part.LOGGING)
        self._timers.wrap(builtins, "print", writing)
        self._timers.wrap(logging.Logger, "handle", writing)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._stopwatch.stop)
        for framework in FRAMEWORKS:
            when_imported(framework, partial(self._time, framework))

    def _time(self, framework: str) -> None:
        with self.record.shield(f"{framework}-timing"):
            FRAMEWORKS[framework].time(self._stopwatch, self._timers)

    def crashed(self, error: BaseException) -> None:
        self._stopwatch.stop()
        self.record.step = self._stopwatch.steps
        if is_out_of_memory(error):
            super().start()  # only the watching adapters can tell which arrays are held
        super().crashed(error)


class Profiler(AttachedTrial):
    def __init__(self, target: Target, outputs: Outputs, seconds: float) -> None:
        self._stopwatch = Stopwatch()
        super().__init__(target, _TimedSession(target.folder, self._stopwatch), outputs)
        self._meter = Meter()  # it starts a GPU's driver, so the sandbox comes first
        self._timeline = Timeline(self._stopwatch, self._meter, seconds, self.halt)

    def judge(self, ending: Ending) -> Report:
        timeline, watched = self._timeline, self.session.report()
        timeline.stop()
        gpu = self._meter.summary()
        if timeline.waited_steps:
            report = summary.judge(self._profile(), gpu)
        else:
            seen = f"{counted(self._stopwatch.steps, 'training step')} ran"
            report = summary.untimed(f"{seen}, and the first are left out as warm-up", gpu)
        summary.add_memory(report, _peak_host_bytes(), self._peak_device_bytes(), gpu)
        ignored = self.session.config.words("ignore")
        own = [finding for finding in report.findings if not is_silenced(finding, ignored)]
        report.findings = [*watched.findings, *own]
        checks = self.session.record.checks.values()
        report.checks += [check for check in checks if check.status is not Status.PASSED]
        self.add_gaps(report)
        if ending.error and not (ending.interrupted or isinstance(ending.error, Halt)):
            self._add_failure(report, ending.error, is_explained=watched.reaches(Severity.ERROR))
        report.title = f"nnvet profile {' '.join(self.target.words)}"
        return report

    def _add_failure(self, report: Report, error: BaseException, is_explained: bool) -> None:
        if excuse := self.excuse(error):
            report.findings.insert(0, short_run.unfinished(excuse))
        elif not is_explained:
            report.findings.insert(0, short_run.crash(error, cuts=""))
        report.verdict = f"the script failed; until then, {report.verdict}"

    def _profile(self) -> Profile:
        stopwatch, timeline = self._stopwatch, self._timeline
        placement = Placement(list(stopwatch.marks))
        inside = stopwatch.inside_compiled
        shares = {part: seconds / sum(inside.values()) for part, seconds in inside.items()}
        costs: dict[tuple[Part, Span | None], float] = defaultdict(float)
        loading_s = 0.0
        for (timed, site), seconds in timeline.costs().items():
            whole = placement.part_of(timed, site)
            loading_s += seconds if timed is whole is Part.DATA else 0
            for part, share in (
                shares if whole is Part.COMPILED and shares else {whole: 1}
            ).items():
                costs[part, _line_of(site.span)] += share * seconds
        syncs: dict[Span, float] = defaultdict(float)
        for site, count in timeline.syncs.items():
            if (line := _line_of(site.span)) and placement.part_of(
                Part.LOGGING, site
            ) is Part.LOGGING:
                syncs[line] += count / timeline.waited_steps
        unwaited_s = (
            timeline.unwaited_s / timeline.unwaited_steps if timeline.unwaited_steps else None
        )
        return Profile(
            timeline.waited_steps,
            costs,
            unwaited_s,
            syncs,
            stopwatch.batch_size,
            stopwatch.loader,
            loading_s,
        )

    def _peak_device_bytes(self) -> int:
        with self.session.record.shield("device-memory"):
            return max((peak() for peak in self._stopwatch.peaks), default=0)
        return 0


def _line_of(span: Span | None) -> Span | None:
    return span and Span(span.file, span.line)


def _peak_host_bytes() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
