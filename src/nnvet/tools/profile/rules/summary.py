"""A profile as a report: the split, the costliest lines, memory, and the bottleneck."""

from nnvet.analysis.wording import counted, duration_text, size_text
from nnvet.machine.rules.low_gpu_utilisation import judge_gpu
from nnvet.model.figures import Bars, Table
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.model.profile import GpuUse, Part, Profile
from nnvet.source.text import line_at, where
from nnvet.tools.profile.rules import bottlenecks

CHECK = "step-time"
MOST_LINES = 8  # a few lines take most of a step
_CODE_WIDTH = 70  # leaves room for the place and the time
_FUSED = (Part.FORWARD, Part.BACKWARD, Part.OPTIMIZER)
_TITLES = {Part.DATA: "waiting for data", Part.LOGGING: "logging and host syncs"}
_ADVICE = {
    Part.DATA: "prefetch, use workers, or slice whole batches from arrays in memory",
    Part.LOGGING: "log less often",
    Part.EVALUATION: "evaluate less often, or on fewer samples",
    Part.COMPILING: "keep the shapes and static arguments of a step the same",
    Part.OTHER: "see the costliest lines",
}


def judge(profile: Profile, gpu: GpuUse | None) -> Report:
    findings = list(bottlenecks.findings(profile, gpu))
    device = judge_gpu(gpu, findings[0].fix if findings else None)
    parts = {part: profile.seconds(part) for part in Part if _is_shown(profile, part)}
    lines = profile.lines()[:MOST_LINES]
    title = f"A step takes {duration_text(profile.step_s)}"
    split = Bars(title, {_TITLES.get(part, str(part)): 1e3 * s for part, s in parts.items()}, "ms")
    rows = [
        (
            f"{cost / profile.step_s:.0%}",
            duration_text(cost),
            where(span),
            line_at(span.file, span.line).strip()[:_CODE_WIDTH],
        )
        for span, cost in lines
    ]
    columns = ("share", "a step", "line", "code")
    facts = {
        "steps": profile.steps,
        "step_seconds": profile.step_s,
        "unwaited_step_seconds": profile.unwaited_s,
        "parts": parts,
        "lines": [{"at": span, "seconds": cost} for span, cost in lines],
        "syncs_per_step": sum(profile.syncs.values()),
        "batch_size": profile.batch_size,
        "bottleneck": _largest(profile) or "model",
    }
    return Report(
        sorted([*findings, *device.findings], key=lambda one: one.severity is Severity.NOTE),
        [_check(profile, findings), *device.checks],
        [split, Table("Costliest lines", columns, rows, [cost for _, cost in lines])],
        {"profile": facts},
        verdict=_verdict(profile, findings),
    )


def untimed(reason: str, gpu: GpuUse | None) -> Report:
    checks = [Check(CHECK, Status.NOT_CHECKED, reason), *judge_gpu(gpu, None).checks]
    return Report([], checks, extras={"profile": {"steps": 0}}, verdict="no step was timed")


def add_memory(report: Report, host: int, device: int, gpu: GpuUse | None) -> None:
    """`device` is the peak that the framework counts; NVML also sees what it has set aside."""
    peaks = {"host": host, "device": device, "gpu": gpu.used_bytes if gpu else 0}
    total = f", of {size_text(gpu.total_bytes)}" if gpu and gpu.total_bytes else ""
    holders = {
        "host": "this process, on the host",
        "device": "its arrays on the device",
        "gpu": f"all processes on the GPU{total}",
    }
    rows = [(size_text(peak), holders[name]) for name, peak in peaks.items() if peak]
    report.figures.append(Table("Peak memory", ("size", "held by"), rows))
    report.extras["profile"]["peak_bytes"] = {name: peak or None for name, peak in peaks.items()}


def _is_shown(profile: Profile, part: Part) -> bool:
    always = (Part.DATA, Part.LOGGING, *(() if profile.seconds(Part.COMPILED) else _FUSED))
    return part in always or profile.seconds(part) > 0


def _check(profile: Profile, findings: list[Finding]) -> Check:
    details = [f"timed {counted(profile.steps, 'step')}"]
    if profile.unwaited_s is not None:
        details.append(
            f"with the device running ahead, one takes {duration_text(profile.unwaited_s)}"
        )
        details += bottlenecks.syncs_text(profile)
    is_slow = any(finding.severity is Severity.WARNING for finding in findings)
    return Check(CHECK, Status.FAILED if is_slow else Status.PASSED, "; ".join(details))


def _largest(profile: Profile) -> Part | None:
    """None if that is the model's own work."""
    part = max(_ADVICE, key=profile.seconds)
    is_largest = profile.seconds(part) > profile.training_s and not bottlenecks.is_hidden(profile)
    return part if is_largest else None


def _verdict(profile: Profile, findings: list[Finding]) -> str:
    if findings:
        return f"bottleneck: {findings[0].message}"
    if part := _largest(profile):
        share = bottlenecks.share_text(profile, part)
        return f"bottleneck: {_TITLES.get(part, part)}, at {share}; {_ADVICE[part]}"
    own = profile.training_s / profile.step_s
    return (
        f"bottleneck: the model itself, at {own:.0%} of a step; "
        "only mixed precision, compiling or a smaller model would speed it up"
    )
