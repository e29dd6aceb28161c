"""`--rerun`: runs the script again, and traces the step that could not be replayed.

The second run is in a sandbox, so that it repeats none of the script's side effects.
"""

from nnvet.analysis.wording import listed
from nnvet.engine.sandbox import held_back, require_fence
from nnvet.model.findings import Check, Finding, Report, Status
from nnvet.report.alerts import alert
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import NO_LIMIT_S, ScriptCapture
from nnvet.runner.trials.orders import Settings

RERUN = "rerun"
# A run that passes the step unharmed is ended, but not before a watch that lags has seen the step.
_SPARE_STEPS = 1000


class Rerun:
    """Made before the first run, since the script may change its directory and environment."""

    def __init__(self, target: Target, is_consented: bool) -> None:
        require_fence(is_consented)
        self._capture = ScriptCapture(target, seconds=NO_LIMIT_S)

    def __call__(self, report: Report) -> None:
        """Replace the finding that says "untraced" by the second run's, if of the same step."""
        seen = next((f for f in report.findings if f.evidence.get("reason") == "untraced"), None)
        if seen is None:
            return
        step = seen.evidence["step"]
        alert(f"running the script again, to trace step {step:,}")
        with self._capture as capture:
            last = step + _SPARE_STEPS
            capture.settings = Settings(armed_step=step, stop=True, steps=last, is_fresh=True)
            outcome = capture.run()
        findings, held = outcome.report.findings if outcome.report else [], outcome.held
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


def _is_same_fault(again: Finding, seen: Finding) -> bool:
    """The phase may differ: a step that was not traced shows only what it left behind."""
    return "phase" in again.evidence and again.evidence["step"] == seen.evidence["step"]
