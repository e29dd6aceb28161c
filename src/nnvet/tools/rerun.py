"""`--rerun`: runs the script again, and traces the step that could not be replayed.

The second run is in a sandbox, so that it repeats none of the script's side effects.
"""

import os
import subprocess
import sys
from pathlib import Path

from nnvet.analysis.wording import listed
from nnvet.config import load_config
from nnvet.engine.sandbox import Sandbox, held_back, require_fence
from nnvet.model.effects import Held
from nnvet.model.findings import Check, Finding, Report, Status
from nnvet.report import json_format
from nnvet.report.alerts import alert
from nnvet.runner.script import Target

RERUN = "rerun"


class Rerun:
    """Made before the first run, since the script may change its directory and environment."""

    def __init__(self, target: Target, is_consented: bool) -> None:
        require_fence(is_consented)
        self._config = load_config(target.folder)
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
        findings, held = self._run(step)
        again = next((f for f in findings if _is_same_fault(f, seen)), None)
        if again is None:
            detail = f"the second run did not go wrong in the same way at step {step:,}"
            if held:
                detail += f"; it was denied {listed(map(held_back.text, held), most=3)}"
            report.checks.append(Check(RERUN, Status.NOT_CHECKED, detail))
            seen.fix = "seed every source of randomness, so that a second run repeats the first"
            return
        if "saved" in seen.evidence:
            again.evidence["saved"] = seen.evidence["saved"]
            again.notes += seen.notes[-1:]
        report.findings[report.findings.index(seen)] = again
        report.checks.append(Check(RERUN, Status.PASSED, f"step {step:,} went wrong again"))

    def _run(self, step: int) -> tuple[list[Finding], list[Held]]:
        with Sandbox.of(self._config) as sandbox:
            file = sandbox.folder / "report.json"
            options = ["--stop", "--armed-step", str(step), "--json", str(file)]
            sandbox.run(
                [sys.executable, "-m", "nnvet", "run", *options, *self._target.words],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            return (json_format.read(file).findings if file.exists() else []), sandbox.held()


def _is_same_fault(again: Finding, seen: Finding) -> bool:
    """The phase may differ: a step that was not traced shows only what it left behind."""
    return "phase" in again.evidence and again.evidence["step"] == seen.evidence["step"]
