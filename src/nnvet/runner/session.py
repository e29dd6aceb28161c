"""One watch: its record, the adapters that write it and the findings that come of it."""

import importlib
import math
from functools import partial
from pathlib import Path
from warnings import WarningMessage

from nnvet.adapters.base import ADAPTERS, Adapter
from nnvet.adapters.imports import when_imported
from nnvet.adapters.patches import Patches
from nnvet.config import load_config
from nnvet.model.events import Crash, End, Event, NonFinite
from nnvet.model.figures import Curve
from nnvet.model.findings import Check, Finding, Report, Status
from nnvet.model.float_warnings import FloatWarnings
from nnvet.model.graph import Value
from nnvet.model.record import Options, Record
from nnvet.report.alerts import alert
from nnvet.rules.registry import findings_for
from nnvet.runner.collector import Collector
from nnvet.runner.crashes import calls_in_traceback
from nnvet.runner.layers import layer_shapes
from nnvet.runner.tracebacks import redirect_warnings
from nnvet.source.frames import current_site, site_of_error
from nnvet.source.text import where

UNEXPLAINED_CRASH = "crash"


class Stopped(BaseException):
    """Ends the script at a non-finite value. Not an Exception, so that it is not caught there."""


class Session:
    """`start`, then `crashed` if the code raised, then `finish`."""

    def __init__(self, options: Options | None = None, folder: Path | None = None) -> None:
        self.record = Record(options)
        self.record.listen(Event, self._ask_rules)
        self.record.value_of = self.value_of
        self.config = load_config(folder)
        self._collector = self.new_collector()
        self._adapters: dict[str, Adapter] = {}
        self._patches = Patches()
        self._bad_step: int | None = None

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
        for framework in ADAPTERS:
            self._patches.on_undo(when_imported(framework, partial(self._attach, framework)))

    def _note_warning(self, warning: WarningMessage) -> None:
        words = str(warning.message)
        if warning.category is RuntimeWarning and (span := current_site().span):
            self.record.state(FloatWarnings).note(span, words)

    def _attach(self, framework: str) -> None:
        with self.record.shield(framework):
            adapter = importlib.import_module(ADAPTERS[framework]).attach(self.record)
            self._adapters[framework] = adapter

    def value_of(self, thing: object) -> Value | None:
        values = (adapter.value_of(thing) for adapter in self._adapters.values())
        return next(filter(None, values), None)

    def add(self, finding: Finding) -> None:
        self._collector.add(finding)

    def _ask_rules(self, event: Event) -> None:
        for finding in findings_for(event, self.record):
            is_new = self._collector.add(finding, fatal=isinstance(event, Crash))
            if is_new and isinstance(event, NonFinite):
                self._alert(finding, event)

    def _alert(self, finding: Finding, event: NonFinite) -> None:
        """A long job is of no use after a NaN, so its owner hears of it now."""
        self._bad_step = event.step
        place = f"{where(finding.cause)}: " if finding.cause else ""
        rank = "" if self.record.rank is None else f"rank {self.record.rank}: "
        if finding.evidence.get("reason") != "other-rank":
            alert(f"{rank}{place}{finding.message}")
        if self.record.options.stop:
            raise Stopped

    def crashed(self, error: BaseException) -> None:
        crash = Crash(error, site=site_of_error(error))
        for framework in ADAPTERS:
            if framework in self._adapters:
                with self.record.shield(framework):
                    self._adapters[framework].explain(crash)
        with self.record.shield("traceback"):
            crash.frames = calls_in_traceback(crash.error, self.value_of)
        findings = list(findings_for(crash, self.record))
        for finding in reversed(findings):
            self._collector.add(finding, fatal=True)
        if not findings:
            detail = f"nnvet cannot explain this {type(error).__name__}"
            self.record.not_checked(UNEXPLAINED_CRASH, detail)

    def finish(self, completed: bool = True) -> Report:
        # In reverse, so that a patch over a patch comes off first.
        for framework, adapter in reversed(self._adapters.items()):
            with self.record.shield(framework):
                try:
                    adapter.detach()
                except Stopped:
                    completed = False
        self._adapters.clear()
        self._patches.undo()
        self.record.emit(End(completed))
        return self.report()

    def report(self) -> Report:
        """What has been found so far."""
        findings = self._collector.findings()
        report = Report(findings, self._checks(), extras=dict(self.record.extras))
        report.figures += filter(None, map(self._collector.flow_of, findings))
        self._add_training(report)
        if layers := layer_shapes(self.record):
            report.extras["layers"] = layers
        return report

    def _checks(self) -> list[Check]:
        checks = list(self.record.checks.values())
        if not checks and not self.record.lasting_ops and not self.record.step:
            checks.append(Check("run", Status.NOT_CHECKED, "no array operation was seen"))
        return checks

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
