"""One watch: its record, the adapters that write it and the findings that come of it."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from warnings import WarningMessage

from nnvet.adapters.framework import Adapter
from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.adapters.threads import Threads
from nnvet.config import load_config
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches
from nnvet.model.events import Backward, Crash, End, Event, NonFinite, Step
from nnvet.model.figures import Curve
from nnvet.model.findings import UNEXPLAINED_CRASH as UNEXPLAINED_CRASH
from nnvet.model.findings import Check, Finding, Report, RunStatus, Severity, Status
from nnvet.model.float_warnings import FloatWarnings
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Options, Record
from nnvet.report.alerts import alert
from nnvet.rules.registry import findings_for
from nnvet.runner.collector import Collector, identity_of
from nnvet.runner.crashes import calls_in_traceback, whole_site_of
from nnvet.runner.gaps import Gaps
from nnvet.runner.layers import layer_shapes
from nnvet.runner.tracebacks import redirect_warnings
from nnvet.source.frames import current_site
from nnvet.source.text import where

NO_TRAINING = "run"  # the check of a run in which no step and no model call was seen
# A model need not be an object: in JAX it is often a plain function that applies such ops.
MODEL_OPS = frozenset(
    [Kind.LINEAR, Kind.MATMUL, Kind.EINSUM, Kind.CONV, Kind.ATTENTION, Kind.RECURRENT]
)


class Stopped(BaseException):
    """Ends the script at a finding. Not an Exception, so that it is not caught there."""


def tell(line: str) -> None:
    """The script may have closed its standard error, or lost it with its terminal."""
    if sys.stderr is not None:
        with suppress(Exception):
            alert(line)


class Session:
    """`start`, then `crashed` if the code raised, then `finish`."""

    def __init__(self, options: Options | None = None, folder: Path | None = None) -> None:
        self.record = Record(options)
        self.record.listen(Event, self._ask_rules)
        self.record.value_of = self.value_of
        self.record.went_blind = self._tell_gap
        self.outcome: RunStatus | None = None  # once the script has ended
        self.is_live = True  # until then, news is told as it comes
        self.is_stopped = False
        self.tell: Callable[[str], None] = tell
        self.after_news: list[Callable[[], None]] = []  # of a finding or a gap
        self.after_start: list[Callable[[], None]] = []  # for hooks that go over the watch's
        self.gaps = Gaps()
        self.config = load_config(folder)
        self._collector = self.new_collector()
        self._adapters: dict[str, Adapter] = {}
        self._patches = Patches()
        self._bad_step: int | None = None
        self._has_backward = False

    def new_collector(self) -> Collector:
        return Collector(self.config.words("ignore"))

    @property
    def found(self) -> int:
        return len(self._collector)

    def forget_findings(self) -> None:
        """In a forked child, what was found before is the parent's to report."""
        self._collector = self.new_collector()

    def start(self) -> None:
        redirect_warnings(self._patches, self._note_warning)
        for framework in FRAMEWORKS:
            self._patches.on_undo(when_imported(framework, partial(self._attach, framework)))
        for listener in self.after_start:
            listener()

    def _note_warning(self, warning: WarningMessage) -> None:
        words = str(warning.message)
        if warning.category is RuntimeWarning and (span := current_site().span):
            self.record.state(FloatWarnings).note(span, words)

    def _attach(self, framework: str) -> None:
        with self.record.shield(framework):
            adapter = FRAMEWORKS[framework].watch(self.record)
            self._adapters[framework] = adapter

    def value_of(self, thing: object) -> Value | None:
        values = (adapter.value_of(thing) for adapter in self._adapters.values())
        return next(filter(None, values), None)

    def add(self, finding: Finding) -> None:
        self._collector.add(finding)

    def _ask_rules(self, event: Event) -> None:
        self._has_backward |= isinstance(event, Backward)
        news = []
        for finding in findings_for(event, self.record):
            with self.record.shield(finding.code):
                if self._collector.add(finding, isinstance(event, Crash), self.record.is_reviewing):
                    news.append(finding)
        if news and isinstance(event, NonFinite):
            self._bad_step = event.step
        if news and self.is_live:
            self._announce(news, is_non_finite=isinstance(event, NonFinite))

    def _announce(self, news: list[Finding], is_non_finite: bool) -> None:
        findings, options = self._collector.findings(), self.record.options
        # What follows from a known fault needs no line, but a job is of no use after a NaN.
        roots = set(map(identity_of, findings))
        for finding in news:
            is_worth_telling = is_non_finite or identity_of(finding) in roots
            if is_worth_telling and finding.evidence.get("reason") != "other-rank":
                place = f"{where(finding.cause)}: " if finding.cause else ""
                self._tell(f"{place}{finding.message} ({finding.severity}, {finding.code})")
        self.pass_on_news()
        is_severe = options.stop_on and Report(findings).reaches(Severity(options.stop_on))
        if is_severe or (is_non_finite and options.stop):
            self.record.listen(Step, self._stop_script)  # a bare `except` only puts it off
            self._stop_script()

    def _stop_script(self, step: Step | None = None) -> None:
        if self.is_live:
            self.is_stopped = True
            raise Stopped

    def _tell_gap(self, check: Check, error: Exception | None) -> None:
        if line := self.gaps.news_of(check, error):
            self._tell(line)
        if self.is_live:
            self.pass_on_news()

    def _tell(self, line: str) -> None:
        self.tell(line if self.record.rank is None else f"rank {self.record.rank}: {line}")

    def pass_on_news(self) -> None:
        for listener in self.after_news:
            listener()

    def crashed(self, error: BaseException) -> None:
        self.is_live = False
        self._take_watch()
        crash = Crash(error, site=whole_site_of(error))
        for framework in FRAMEWORKS:
            if framework in self._adapters:
                with self.record.shield(framework):
                    self._adapters[framework].explain(crash)
        with self.record.shield("traceback"):
            crash.frames = calls_in_traceback(crash.error, self.value_of)
        # Here, since a run that does not crash needs none of the slicing.
        from nnvet.machine.git import changed_lines
        from nnvet.rules.crashes import explain

        findings = explain(crash, self.record, changed_lines)
        for finding in reversed(findings):
            with self.record.shield(finding.code):
                self._collector.add(finding, fatal=True)
        if not findings:
            detail = f"nnvet cannot explain this {type(error).__name__}"
            self.record.not_checked(UNEXPLAINED_CRASH, detail)

    def _take_watch(self) -> None:
        """Another thread may have trained, and may still be running."""
        with self.record.shield("threads"):
            Threads.of(self.record).take()

    def finish(self, completed: bool = True) -> Report:
        self.is_live = False
        if self.outcome is None:
            ended = RunStatus.COMPLETED if completed else RunStatus.FAILED
            self.outcome = RunStatus.STOPPED if self.is_stopped else ended
        self._take_watch()
        # In reverse, so that a patch over a patch comes off first.
        for framework, adapter in reversed(self._adapters.items()):
            with self.record.shield(framework):
                adapter.detach()
        self._adapters.clear()
        self._patches.undo()
        self.record.emit(End(completed))
        return self.report()

    def report(self) -> Report:
        """What has been found so far."""
        findings = self._collector.findings()
        report = Report(findings, self._checks(), extras=dict(self.record.extras))
        report.outcome = self.outcome
        report.figures += filter(None, map(self._collector.flow_of, findings))
        self._add_training(report)
        with self.record.shield("layers"):
            if layers := layer_shapes(self.record):
                report.extras["layers"] = layers
        return report

    def _checks(self) -> list[Check]:
        record, checks = self.record, list(self.record.checks.values())
        is_seen = record.step or record.has_calls or self._has_backward or self.found
        if is_seen or self.outcome is None or any(check.is_blind for check in checks):
            return checks
        if any(op.kind in MODEL_OPS for op in record.lasting_ops):
            return checks
        detail, has_ops = "no training step or model call was seen", bool(record.lasting_ops)
        detail += ", only array operations" if has_ops else ", and no array operation"
        return [*checks, Check(NO_TRAINING, Status.NOT_CHECKED, detail, is_blind=not has_ops)]

    def _add_training(self, report: Report) -> None:
        steps = self.record.known_steps()
        if not steps:
            return
        numbers = [step.number for step in steps]
        losses = [step.loss for step in steps]
        report.extras["training"] = {"steps": self.record.step, "step": numbers, "loss": losses}
        norms = [step.gradient_norm for step in steps]
        marks = (self._bad_step, *(finding.evidence.get("onset") for finding in report.findings))
        marked = next((step for step in marks if step is not None), None)
        for title, points in (("Loss", losses), ("Gradient norm", norms)):
            if any(point is not None for point in points):
                series = [math.nan if point is None else point for point in points]
                positive = not any(point <= 0 for point in series)
                curve = Curve(title, "step", numbers, {title: series}, positive, marked)
                report.figures.append(curve)
