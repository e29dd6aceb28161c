"""The parts of a step that keep the model waiting, each with its fix."""

from collections.abc import Iterator

from nnvet.analysis.wording import duration_text, listed
from nnvet.machine.rules.low_gpu_utilisation import BUSY
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.profile import TRAINING, GpuUse, Part, Profile
from nnvet.source.text import where

# A part is slow if it takes this long, and as long as the model's own work besides.
LEAST_S = 0.002
LEAST_SHARE = 0.1  # of the step: beside a real bottleneck, less is not worth mending
SMALL_BATCH = 8  # below this, the cost of each call outweighs its work

_AHEAD = "do fixed preprocessing once, ahead of training, or on whole batches on the device"
# By the kind of loader: how to make it work beside the model, and what to do if it already does.
_FEEDING = {
    "DataLoader": (
        "load in the background: DataLoader(..., num_workers=4, persistent_workers=True)",
        "the workers cannot keep up: raise num_workers, as far as there are cores",
    ),
    "tf.data": (
        "end the pipeline with .prefetch(tf.data.AUTOTUNE), and give map num_parallel_calls",
        "prefetching cannot keep up: give map num_parallel_calls, or cache() what does not change",
    ),
    "PyDataset": (
        "prefetch in the background: pass workers=4 to the PyDataset",
        "the workers cannot keep up: raise workers, with use_multiprocessing=True",
    ),
}
_BY_HAND = "prefetch: prepare the next batch in a background thread or in a loader's workers"


def findings(profile: Profile, gpu: GpuUse | None) -> Iterator[Finding]:
    """The costliest first."""
    slow = {Part.DATA: _slow_data, Part.LOGGING: _slow_logging}
    parts = [part for part in slow if _is_slow(profile, part)]
    for part in sorted(parts, key=profile.seconds, reverse=True):
        yield slow[part](profile)
    if _is_slow(profile, Part.OTHER) and (lines := profile.lines(Part.OTHER)):
        # A line that also trains, such as a call of `fit`, only shows a library's own costs.
        if lines[0][0] not in dict(profile.lines(*TRAINING)):
            yield _slow_line(profile)
    elif not parts and (reason := _why_batch_is_small(profile, gpu)):
        yield _small_batch(profile, reason)


def is_hidden(profile: Profile) -> bool:
    """Whether the host does its share while the device is busy, and so costs nothing."""
    return profile.unwaited_s is not None and not _is_long(
        profile.unwaited_s - profile.training_s, profile
    )


def _is_slow(profile: Profile, part: Part) -> bool:
    seconds = profile.seconds(part)
    if part is Part.DATA and profile.loader and profile.loader.kind == "arrays":
        seconds -= profile.loading_s  # a library only slices them, and workers would not help
    is_felt = seconds > LEAST_SHARE * profile.step_s
    return is_felt and _is_long(seconds, profile) and not is_hidden(profile)


def _is_long(seconds: float, profile: Profile) -> bool:
    return seconds > LEAST_S + profile.training_s


def share_text(profile: Profile, part: Part) -> str:
    seconds, whole = profile.seconds(part), profile.step_s
    return f"{seconds / whole:.0%} of a step ({duration_text(seconds)} of {duration_text(whole)})"


def _slow(code: str, subject: str, profile: Profile, part: Part, fix: str) -> Finding:
    seconds, lines = profile.seconds(part), profile.lines(part)
    costly = [(span, cost) for span, cost in lines[:3] if cost > seconds / 5]
    return Finding(
        code,
        Severity.WARNING,
        f"{subject} takes {share_text(profile, part)}",
        cause=lines[0][0] if lines else None,
        labels=tuple(Label(span, f"{duration_text(cost)} a step") for span, cost in costly),
        notes=(f"the model's own work takes {duration_text(profile.training_s)}",),
        evidence={"seconds": seconds, "share": seconds / profile.step_s},
        fix=fix,
    )


def _slow_data(profile: Profile) -> Finding:
    loader = profile.loader
    in_loader = loader and 2 * profile.loading_s > profile.seconds(Part.DATA)
    if loader and in_loader:
        fixes = _FEEDING.get(loader.kind)
        fix = f"{fixes[loader.is_parallel] if fixes else _BY_HAND}; or {_AHEAD}"
        finding = _slow("slow-data", "waiting for data", profile, Part.DATA, fix)
        if loader.span and loader.span.line not in [one.span.line for one in finding.labels]:
            state = "works in the background" if loader.is_parallel else "works between the steps"
            finding.labels += (Label(loader.span, state),)
        return finding
    move = "move this preprocessing into the loader, for its workers" if loader else _BY_HAND
    subject = "preparing data on the CPU"
    return _slow("slow-data", subject, profile, Part.DATA, f"{move}; or {_AHEAD}")


def _slow_logging(profile: Profile) -> Finding:
    fix = "log less often, such as every 100 steps, and keep running sums on the device until then"
    finding = _slow("slow-logging", "logging, with its host syncs,", profile, Part.LOGGING, fix)
    finding.notes += tuple(syncs_text(profile))
    return finding


def _slow_line(profile: Profile) -> Finding:
    subject, fix = "work beside the training", "do it less often, or in a background thread"
    finding = _slow("slow-line", subject, profile, Part.OTHER, fix)
    finding.severity = Severity.NOTE  # it may be the very point of the script
    return finding


def syncs_text(profile: Profile) -> Iterator[str]:
    if lines := [where(span) for span, rate in profile.syncs.items() if rate >= 0.9]:
        yield f"every step reads a value back from the device, at {listed(lines, most=3)}"


def _why_batch_is_small(profile: Profile, gpu: GpuUse | None) -> str:
    if 2 * profile.training_s < profile.step_s:
        return ""
    if gpu and gpu.utilisation is not None and profile.unwaited_s is not None:
        return "the GPU finishes each op before the next is sent" if gpu.utilisation <= BUSY else ""
    if (profile.batch_size or SMALL_BATCH) >= SMALL_BATCH:
        return ""
    if 4 * profile.seconds(Part.OPTIMIZER) > profile.training_s:
        return f"the update, whatever the batch, takes {share_text(profile, Part.OPTIMIZER)}"
    return "most of the time goes to starting ops" if profile.training_s < LEAST_S else ""


def _small_batch(profile: Profile, reason: str) -> Finding:
    size = profile.batch_size
    return Finding(
        "small-batch",
        Severity.NOTE,
        f"a batch{f' of {size:,}' if size else ''} is too little work for a step: {reason}",
        cause=profile.loader.span if profile.loader else None,
        evidence={"batch_size": size},
        fix="use a larger batch: double it while samples per second rise and memory lasts",
    )
