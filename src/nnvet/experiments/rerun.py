"""`--rerun`: runs the script again, and traces the step that could not be replayed."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from nnvet.model.findings import Check, Finding, Report, Status
from nnvet.report import json_format
from nnvet.report.alerts import alert
from nnvet.runner.script import Target

RERUN = "rerun"


class Rerun:
    """Made before the first run, since the script may change its directory and environment."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._folder = Path.cwd()
        self._environment = dict(os.environ)

    def __call__(self, report: Report) -> None:
        """Replace the finding that says "untraced" by the second run's, if of the same step."""
        seen = next((f for f in report.findings if f.evidence.get("reason") == "untraced"), None)
        if seen is None:
            return
        os.chdir(self._folder)  # the second report's paths start from here
        step = seen.evidence["step"]
        alert(f"running the script again, to trace step {step:,}")
        again = next((f for f in self._findings(step) if _is_same_fault(f, seen)), None)
        if again is None:
            detail = f"the second run did not go wrong in the same way at step {step:,}"
            report.checks.append(Check(RERUN, Status.NOT_CHECKED, detail))
            seen.fix = "seed every source of randomness, so that a second run repeats the first"
            return
        if "saved" in seen.evidence:
            again.evidence["saved"] = seen.evidence["saved"]
            again.notes += seen.notes[-1:]
        report.findings[report.findings.index(seen)] = again
        report.checks.append(Check(RERUN, Status.PASSED, f"step {step:,} went wrong again"))

    def _findings(self, step: int) -> list[Finding]:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "report.json")
            options = ["--stop", "--armed-step", str(step), "--json", str(file)]
            subprocess.run(
                [sys.executable, "-m", "nnvet", "run", *options, *self._target.words],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=False,
            )
            return json_format.read(file).findings if file.exists() else []


def _is_same_fault(again: Finding, seen: Finding) -> bool:
    """The phase may differ: a step that was not traced shows only what it left behind."""
    return "phase" in again.evidence and again.evidence["step"] == seen.evidence["step"]
