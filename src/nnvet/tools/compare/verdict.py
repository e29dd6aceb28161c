"""Compares two runs, and says "identical", "equal up to rounding" or where they part."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from nnvet.analysis.wording import counted
from nnvet.model.figures import Curve
from nnvet.model.findings import Check, Finding, Report, Status
from nnvet.tools.compare import findings
from nnvet.tools.compare.blame import blame
from nnvet.tools.compare.matching import sides_of
from nnvet.tools.compare.parting import (
    Result,
    first_change,
    last_results,
    parting_of,
    training_results,
)
from nnvet.tools.compare.recorder import FIRST_STRETCHES
from nnvet.tools.compare.recording import Recording
from nnvet.tools.compare.series import Printed, Series, difference_of, printed_differences

IDENTICAL, EQUAL, DIFFERS, UNKNOWN = "identical", "equal up to rounding", "differs", "not compared"
_MOST_PRINTED = 3  # places that print something else, each of which is traced


@dataclass(frozen=True)
class Run:
    recording: Recording
    # Runs the script again with these stretches traced. None for a run that cannot be had again.
    retrace: Callable[[frozenset[int]], Recording] | None = None


def compare(old: Run, new: Run, is_same_script: bool = False) -> Report:
    comparison = _Comparison(old, new, is_same_script)
    report = Report(list(filter(None, [comparison.finding()])))
    for finding in report.findings if is_same_script else ():
        finding.code = findings.UNREPEATABLE
    comparison.describe(report)
    return report


class _Comparison:
    def __init__(self, old: Run, new: Run, is_same_script: bool) -> None:
        self._runs, self._is_same_script = (old, new), is_same_script
        self._old, self._new = old.recording, new.recording
        self._series = Series.of(self._old, self._new)

    def finding(self) -> Finding | None:
        old, new, series = self._old, self._new, self._series
        by_place: dict[object, Printed] = {}
        for one in printed_differences(old, new, series):
            by_place.setdefault(one.new.span, one)
        printed = list(islice(by_place.values(), _MOST_PRINTED))
        # With another number of steps, as for accumulation, equal output is the better witness.
        if old.steps != new.steps and old.lines and new.lines and not printed:
            return None
        onsets = series.onsets() if series.steps and not series.agrees else []
        late = [step for step in onsets if step >= max(FIRST_STRETCHES)]
        first = training_results(old, new, FIRST_STRETCHES) if late != onsets else []
        found = self._at(old, new, first) or self._later(late, printed)
        return found or (None if series.steps else self._at(old, new, last_results(old, new)))

    def _later(self, onsets: list[int], printed: list[Printed]) -> Finding | None:
        old, new = (self._traced(side, onsets, printed) for side in (0, 1))
        steps = frozenset(step + offset for step in onsets for offset in (-1, 0))
        if found := self._at(old, new, training_results(old, new, steps)):
            return found
        is_untraced = (
            onsets and (onsets[0], "weights") not in old.results.keys() & new.results.keys()
        )
        if is_untraced and (self._series.leap is not None or self._series.rate_step is not None):
            return findings.of_digests(old, new, onsets[0], self._series.rate_step)
        for one in printed:
            lines = old.lines[one.places[0]], new.lines[one.places[1]]
            is_steady = not any(map(difference_of, lines, (one.old, one.new)))
            if is_steady or self._is_same_script:  # a clock prints something else each time
                nodes = ([] if line.node is None else [line.node] for line in lines)
                if found := self._at(old, new, [Result("output", one.new.stretch, *nodes)], one):
                    return found
                if one.is_clear:
                    return findings.of_output(old, new, one, lines[1].node is not None)
        return None

    def _traced(self, side: int, onsets: list[int], printed: list[Printed]) -> Recording:
        run = self._runs[side]
        stretches = {step + offset for step in onsets for offset in (-1, 0, 1)}
        for line in ((one.old, one.new)[side] for one in printed):
            stretches |= {max(0, line.stretch - 1), line.stretch}
        if stretches <= FIRST_STRETCHES or run.retrace is None:
            return run.recording
        again = run.retrace(frozenset(stretches | FIRST_STRETCHES))
        return (
            again if all(one.places[side] < len(again.lines) for one in printed) else run.recording
        )

    def _at(
        self, old: Recording, new: Recording, results: list[Result], printed: Printed | None = None
    ) -> Finding | None:
        if self._is_same_script or not results:
            parting = first_change(old, new, results)
            return findings.of_repeat(old, new, parting, printed) if parting else None
        sides = sides_of(old, new)
        parting = parting_of(*sides, results)
        return findings.of_blame(blame(*sides, parting), parting, printed) if parting else None

    def describe(self, report: Report) -> None:
        series, largest = self._series, self._series.largest
        report.checks += self._gaps(bool(report.findings))
        outcome = IDENTICAL if self._is_identical() else EQUAL
        outcome = UNKNOWN if any(check.is_blind for check in report.checks) else outcome
        report.verdict = outcome = DIFFERS if report.findings else outcome
        steps = [self._old.steps, self._new.steps]
        report.extras["comparison"] = {"outcome": outcome, "steps": steps, "largest": largest}
        if not largest or (outcome != DIFFERS and series.leap is not None):
            return
        what = "losses" if series.best is series.loss else "weights"
        report.verdict += (
            f": in {counted(min(steps), 'step')} the {what} part by up to {largest:.1e}"
        )
        if outcome == EQUAL and largest > 30 * series.rounding:
            report.verdict += ", which has grown from rounding"
        both = {"loss": series.loss, "weights": series.weights}
        shown = {name: [one or math.nan for one in values] for name, values in both.items()}
        marked = next((one.evidence.get("step") for one in report.findings), None)
        report.figures.append(
            Curve("Relative difference", "step", series.steps, shown, True, marked)
        )

    def _is_identical(self) -> bool:
        runs, series = (self._old, self._new), self._series
        texts = [[one.text.split() for one in run.lines if not one.clocks] for run in runs]
        ends = [[one.numbers.statistics for one in run.nodes if one.numbers][-1:] for run in runs]
        is_same = not any(one > 0 for one in (*series.loss, *series.weights))
        return is_same and texts[0] == texts[1] and bool(series.steps or ends[0] == ends[1])

    def _gaps(self, has_finding: bool) -> Iterator[Check]:
        for side, run in (("old", self._old), ("new", self._new)):
            detail = ""
            if run.failure:
                detail = f"{run.title} failed after {counted(run.steps, 'step')}: {run.failure}"
            elif not (run.digests or any(node.numbers for node in run.nodes)):
                detail = f"{run.title} computed nothing that nnvet could see"
            if detail:
                yield Check(f"{side}-run", Status.NOT_CHECKED, detail, is_blind=True)
            yield from (Check(f"{side}-recording", Status.NOT_CHECKED, gap) for gap in run.gaps)
        if not (has_finding or (self._old.lines and self._new.lines) or self._series.agrees):
            detail = "their losses part at once, but every value that was traced has its match"
            if self._series.leap is not None:
                yield Check("steps", Status.NOT_CHECKED, detail, is_blind=True)
