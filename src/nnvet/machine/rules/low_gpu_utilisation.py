"""The GPU stands idle for most of the run."""

from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.model.profile import GpuUse

CHECK = "gpu-utilisation"
BUSY, IDLE = 80, 20  # percent


def judge_gpu(use: GpuUse | None, advice: str | None) -> Report:
    """`advice` is the fix for the bottleneck, where a profile has found it."""
    if use is None or use.utilisation is None:
        detail = "no GPU" if use is None else "NVML gave no reading while the model trained"
        return Report(checks=[Check(CHECK, Status.NOT_CHECKED, detail)])
    detail = f"{use.name} was busy {use.utilisation:.0f}% of the time"
    if use.utilisation > BUSY:
        return Report(checks=[Check(CHECK, Status.PASSED, detail)])
    finding = Finding(
        "low-gpu-utilisation",
        Severity.WARNING if use.utilisation < IDLE else Severity.NOTE,
        detail,
        fix=advice or "run `nnvet profile` to see what the GPU waits for",
        evidence={"utilisation": use.utilisation, "readings": use.readings},
    )
    return Report([finding], [Check(CHECK, Status.FAILED, detail)])
