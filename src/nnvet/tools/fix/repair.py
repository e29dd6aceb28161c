"""Finds a script's faults as `nnvet run` does, and settles each by trials."""

import linecache
import re
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nnvet.analysis.wording import counted, listed
from nnvet.model.changes import Change, EditSource, SetSetting
from nnvet.model.findings import (
    UNEXPLAINED_CRASH,
    Check,
    Finding,
    Report,
    RunStatus,
    Severity,
    Status,
)
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import ScriptCapture
from nnvet.runner.trials.orders import ScriptOutcome
from nnvet.source.frames import display_path
from nnvet.tools.fix import leads, patches, wording
from nnvet.tools.fix.behaviour import Behaviour, differing_lines
from nnvet.tools.fix.search import Examining, Leads, Progress, Searching
from nnvet.tools.fix.verdict import Candidate, Survivor, Tally
from nnvet.tools.probe.base import Probe
from nnvet.tools.probe.command import probe
from nnvet.tools.probe.probing import Probing, all_probes

_UNWATCHED = SetSetting("is_watched", False)
_NEWS_S = 10.0  # between two lines of progress
# The machine is at fault, or a file, so an edit that gets round the error only hides it.
_NOT_OF_THE_CODE = re.compile(
    "Memory|Import|NotFound|Exists|ADirectory|Permission|Connection|OSE|Syntax|Indent|TabE"
)


def repair(target: Target, seconds: float, tell: Callable[[str], None]) -> "Repair":
    """`seconds` is the limit for each run of the script, and for the search."""
    with (
        tempfile.TemporaryDirectory(prefix="nnvet-") as folder,
        ScriptCapture(target, seconds=seconds, writable=[Path(folder)]) as capture,
    ):
        return Repair(capture, Path(folder).resolve() / "news", tell)


class Repair:
    """Makes its `report` as it is made, and writes nothing until `apply`."""

    def __init__(self, capture: ScriptCapture, news: Path, tell: Callable[[str], None]) -> None:
        self._capture, self._news, self._tell = capture, news, tell
        self._began_ns = time.time_ns()
        self.edits: list[EditSource] = []
        self._probes: list[type[Probe]] = []  # those that have found a fault
        first = capture.run()
        if first.report and not (first.error_type or first.status or _faults_of(first.report)):
            first = self._with_probes(first)
        self._first = self._latest = first
        self._outcomes: dict[tuple[EditSource, ...], ScriptOutcome] = {}
        self.report = report = first.report or Report()
        report.title = f"nnvet fix {' '.join(capture.target.words)}"
        self._codes = _faults_of(report)
        self._has_crashed = bool(first.error) and not first.is_timed_out
        if self._has_crashed and not (report.explains_ending and report.reaches(Severity.ERROR)):
            report.checks = [check for check in report.checks if check.name != UNEXPLAINED_CRASH]
            symptom = next(iter(first.frames), None)
            report.findings.insert(0, Finding("crash", Severity.ERROR, first.error, None, symptom))
        for place, finding in enumerate(report.findings):
            if self._has_crashed and not place:
                report.findings[0] = self._settle(finding, self._search(finding), first.error)
            elif self._codes[finding.code] and not self._fails:
                report.findings[place] = self._settle(finding, self._try_remedies(finding), "")
        if first.is_timed_out and not report.findings:
            limit = counted(round(capture.seconds), "second")
            report.verdict = f"no fault showed in the first {limit}; --seconds gives it longer"

    def _with_probes(self, watched: ScriptOutcome) -> ScriptOutcome:
        """The watch saw no fault, which leaves those that give no symptom."""
        probed = self._probed(all_probes(), ())
        if not (probed.report and _faults_of(probed.report)):
            return watched
        failed = {check.name for check in probed.report.checks if check.status is Status.FAILED}
        self._probes = [kind for kind in all_probes() if kind.name in failed]
        return probed

    def _probed(self, kinds: list[type[Probe]], edits: tuple[EditSource, ...]) -> ScriptOutcome:
        target, seconds = replace(self._capture.target, edits=edits), self._capture.seconds / 3
        report, status = probe(target, Probing(kinds, seconds), self._tell, is_shown=False)
        is_stopped = report.outcome is RunStatus.STOPPED
        return ScriptOutcome("it failed" if status else "", report=report, is_stopped=is_stopped)

    @property
    def _fails(self) -> bool:
        return bool(self._latest.error) and not self._latest.is_timed_out

    def apply(self) -> Report:
        """Write the edits, and give the report of the script as it then is."""
        for edit in self.edits:  # the report quotes the lines as they were
            linecache.getlines(edit.span.file)
        patches.write(self.edits, self._began_ns)
        for finding in self.report.findings:
            if files := [display_path(patch.file) for patch in finding.edits]:
                finding.fix = f"the edit has been written to {listed(files)}"
        self.report.extras["applied"] = True
        return self._latest.report or Report()

    def _search(self, finding: Finding) -> Tally:
        first, capture = self._first, self._capture
        places = leads.places_of(finding)
        known = [one for each in self.report.findings for one in leads.proposed(each)]
        if _NOT_OF_THE_CODE.search(first.error_type) or not first.error_type:
            return self._try_each(known, finding)
        known += leads.undone(capture.target.folder, [*places, *first.frames], is_anywhere=True)
        self._tell("the script crashes; trying edits")
        shares = {one.span: one.share for one in finding.suspects if one.share is not None}
        found = Leads(places, known, shares, finding.symptom)
        observer = Searching(found, capture.seconds, self._news)
        outcome = self._with_news(_UNWATCHED, SetSetting("observer", observer))
        if outcome.error and not outcome.is_timed_out:
            detail = f"the search ended early: {outcome.error}"
            self.report.checks.append(Check("search", Status.NOT_CHECKED, detail, is_blind=True))
        tally: Progress = outcome.observed or Progress(waiting=known, is_cut_short=True)
        deadline = time.monotonic() + capture.seconds / 2
        tally.waiting.sort(key=lambda candidate: candidate.cost)
        while tally.waiting and tally.waiting[0].cost < tally.bound and time.monotonic() < deadline:
            tally.note(candidate := tally.waiting.pop(0))
            examining = SetSetting("observer", Examining(tally.course))
            outcome = self._run(*tally.course.counter, *candidate.edits, _UNWATCHED, examining)
            if outcome.observed:
                tally.survivors.append(Survivor(candidate, outcome.observed))
        return tally

    def _with_news(self, *changes: Change) -> ScriptOutcome:
        pool = ThreadPoolExecutor(1)
        # The last edit may be tried just before the search's own time is up.
        running = pool.submit(self._capture.run, *changes, seconds=2 * self._capture.seconds)
        pool.shutdown(wait=False)
        while not wait([running], _NEWS_S).done:
            with suppress(OSError, ValueError):
                edits, lines = map(int, self._news.read_text().split())
                self._tell(f"tried {counted(edits, 'edit')} on {counted(lines, 'line')}")
        return running.result()

    def _run(self, *changes: Change) -> ScriptOutcome:
        """With the edits that have been proved so far."""
        try:
            return self._capture.run(*self.edits, *changes)
        except (ValueError, UnicodeError) as error:  # they overlap, or do not fit the encoding
            return ScriptOutcome(str(error))

    def _try_remedies(self, finding: Finding) -> Tally:
        """No search: an edit that makes a warning go away at random mends nothing."""
        folder, places = self._capture.target.folder, leads.places_of(finding)
        known = [*leads.proposed(finding), *leads.undone(folder, places, is_anywhere=False)]
        return self._try_each(known, finding)

    def _try_each(self, candidates: Sequence[Candidate], finding: Finding) -> Tally:
        tally, deadline = Tally(waiting=list(candidates)), time.monotonic() + self._capture.seconds
        if candidates:
            self._tell(f"trying {counted(len(candidates), 'edit')} against {finding.code}")
        while tally.waiting and tally.waiting[0].cost < tally.bound and time.monotonic() < deadline:
            tally.note(candidate := tally.waiting.pop(0))
            outcome = self._watched(candidate)
            if not self._objection(outcome, finding):
                behaviour = Behaviour(outcome.printed, not outcome.is_stopped)
                tally.survivors.append(Survivor(candidate, behaviour))
        if len(tally.survivors) > 1:
            tally.noise = differing_lines(self._first.printed, self._capture.again.printed)
        return tally

    def _watched(self, candidate: Candidate) -> ScriptOutcome:
        key = (*self.edits, *candidate.edits)
        if key not in self._outcomes and self._probes:
            self._outcomes[key] = self._probed(self._probes, key)
        elif key not in self._outcomes:
            # A script that was stopped by the clock is run as far again, and no further.
            steps = _steps_of(self._first) if self._first.is_timed_out else 0
            self._outcomes[key] = self._run(*candidate.edits, SetSetting("steps", steps or None))
        return self._outcomes[key]

    def _objection(self, outcome: ScriptOutcome, finding: Finding) -> str:
        if outcome.report is None or (outcome.error and not outcome.is_timed_out):
            return "failed in a run of its own"
        if new := _faults_of(outcome.report) - (self._codes - Counter([finding.code])):
            return f"gave the finding {listed(new)}"
        statuses = {check.name: check.status for check in outcome.report.checks}
        if any(statuses.get(kind.name) is Status.NOT_CHECKED for kind in self._probes):
            return "left the probe nothing to check"
        is_timed = self._probes and outcome.is_stopped
        if _steps_of(outcome) < _steps_of(self._first) and not is_timed:
            return "trained for fewer steps"
        if outcome.is_timed_out and not _steps_of(outcome):
            return "took no training step before the time was up"
        is_less_watched = outcome.report.unwatched and not self.report.unwatched
        return "hid the run from nnvet" if is_less_watched and not self._fails else ""

    def _settle(self, finding: Finding, tally: Tally, error: str) -> Finding:
        """The likeliest edit that stands gets a watched run, until one still stands after it."""
        patches.require_unchanged(
            [edit for one in tally.survivors for edit in one.candidate.edits], self._began_ns
        )
        deadline = time.monotonic() + self._capture.seconds
        while tally.standing and not tally.doubt:
            best = tally.standing[0]
            outcome = self._watched(best.candidate)
            best.objection = self._objection(outcome, finding)
            if not best.objection:
                self.edits += best.candidate.edits
                self._latest, self._codes = outcome, _faults_of(outcome.report or Report())
                command = shlex.join(["nnvet", "fix", "--apply", *self._capture.target.words])
                finding = wording.proved(finding, tally, outcome, error)
                return replace(finding, fix=f"`{command}` makes this change")
            if time.monotonic() > deadline:
                tally.reached, tally.is_cut_short = best.cost, True
        return wording.unproved(finding, tally, error)


def _faults_of(report: Report) -> Counter[str]:
    return Counter(one.code for one in report.findings if one.severity.reaches(Severity.WARNING))


def _steps_of(outcome: ScriptOutcome) -> int:
    extras = outcome.report.extras if outcome.report else {}
    return int(extras.get("training", {}).get("steps", 0))
