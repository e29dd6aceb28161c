"""Whether results can be written, will fit, will last, and load back."""

import errno
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnvet.analysis.wording import counted, duration_text, listed, size_text
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.model.location import Site, Span
from nnvet.model.machine import Host
from nnvet.model.rehearsal import Rehearsal, Saved
from nnvet.source.frames import display_path, error_chain, frames_of_error, is_users, site_of_error
from nnvet.tools.preflight.rules.checklist import failed, passed, unchecked

RESULTS, CHECKPOINT = "results-path", "checkpoint"
LONG_RUN_S = 3600  # a shorter run is cheap to do again
_TRANSFER = re.compile(
    r"save|restore|(save|load)_(weights|model|checkpoint|state_dict|pretrained|file)"
)
_MAY_SAVE = re.compile(rb"save|dump|write|checkpoint|seriali|export", re.IGNORECASE)


@dataclass(frozen=True)
class Written:
    path: Path
    size: int
    span: Span | None


def judge_refusals(
    refused: Mapping[Path, tuple[str, Site]], error: BaseException | None
) -> Report | None:
    """A write that ended the script is an error. One whose failure it swallowed is a warning."""
    span = site_of_error(error).span if error else None
    for path, (reason, site) in reversed(list(refused.items())):
        if span and site.span and (site.span.file, site.span.line) == (span.file, span.line):
            return _unwritable(path, reason, span, Severity.ERROR)
    for one in error_chain(error) if error else ():
        if isinstance(one, OSError) and one.errno in (errno.EROFS, errno.ENOSPC):
            return _unwritable(one.filename or "its results", one.strerror, span, Severity.ERROR)
    for path, (reason, site) in refused.items():
        if site.span and path.suffix and not path.name.startswith("."):
            return _unwritable(path, reason, site.span, Severity.WARNING)
    return None


def _unwritable(path: object, reason: str | None, span: Span | None, severity: Severity) -> Report:
    finding = Finding(
        "unwritable-results",
        severity,
        f"cannot write {display_path(str(path))}: {reason}",
        cause=span,
        symptom=span,
        evidence={"path": str(path)},
        notes=() if severity is Severity.ERROR else ("the script went on without this file",),
        fix="make the folder at the start of the script, or get the path from nnvet.output_path",
    )
    return failed(RESULTS, finding)


def judge_room(files: Sequence[Written], free: int, rehearsal: Rehearsal, host: Host) -> Report:
    if not files:
        return unchecked(RESULTS, "the script wrote no file")
    largest = max(files, key=lambda file: file.size)
    once, needed = sum(file.size for file in files), _projected(files, rehearsal)
    amounts = f"about {size_text(needed)} of the {size_text(free)} free"
    if needed > free:
        finding = Finding(
            "results-too-large",
            Severity.ERROR if once > free else Severity.WARNING,
            f"the results will need {amounts}",
            cause=largest.span,
            evidence={"needed_bytes": needed, "free_bytes": free},
            fix="keep only the last few checkpoints, or free some disk; see `nnvet env`",
        )
        return failed(RESULTS, finding)
    if host.wipes_disk and not (host.storage and _is_on_mount(largest.path, host.storage)):
        finding = Finding(
            "no-persistent-storage",
            Severity.WARNING,
            f"{display_path(str(largest.path))} will be lost when {host.name} ends the session",
            cause=largest.span,
            fix="write to mounted storage: nnvet.output_path gives a place there",
        )
        return failed(RESULTS, finding)
    return passed(RESULTS, f"{counted(len(files), 'file')} written; the full run needs {amounts}")


def _is_on_mount(path: Path, storage: Path) -> bool:
    """`storage` is this project's folder on the mount, or the mount itself."""
    return path.is_relative_to(
        storage if storage.parent == Path(storage.anchor) else storage.parent
    )


def _projected(files: Sequence[Written], rehearsal: Rehearsal) -> int:
    """Files that differ only in a number, one for each epoch that ran, come every epoch."""
    series: dict[str, list[int]] = defaultdict(list)
    for file in files:
        series[re.sub(r"\d+", "0", str(file.path))].append(file.size)
    epochs = {cut.ran: cut.total for cut in rehearsal.cuts.values() if cut.unit == "epochs"}
    return sum(max(sizes) * (epochs.get(len(sizes)) or len(sizes)) for sizes in series.values())


def judge_failed_transfer(error: BaseException | None) -> Report | None:
    """The script died while it saved or loaded, after training. Another line has the finding."""
    for frame in reversed(frames_of_error(error)) if error else ():
        code = frame.f_code
        if _TRANSFER.fullmatch(code.co_name) and not is_users(code.co_filename):
            detail = f"{code.co_name} raised {type(error).__name__}"
            return Report(checks=[Check(CHECKPOINT, Status.FAILED, detail)])
    return None


def judge_checkpoints(
    saved: Sequence[Saved], estimate: float | None, sources: Sequence[Path], is_over: bool
) -> Report:
    if broken := [one for one in saved if one.error]:
        return failed(CHECKPOINT, _unloadable(broken[0]))
    if doubtful := [f"{one.file.name}: {one.unchecked}" for one in saved if one.unchecked]:
        return unchecked(CHECKPOINT, f"saved, but not loaded back: {listed(doubtful, most=3)}")
    if saved:
        names = listed((display_path(str(one.file)) for one in saved), most=3)
        return passed(CHECKPOINT, f"saved and loaded back: {names}")
    # A save that waits for the clock or for a good score is beyond a rehearsal.
    may_save = any(_MAY_SAVE.search(source.read_bytes()) for source in sources)
    if estimate and estimate > LONG_RUN_S and not may_save:
        finding = Finding(
            "no-checkpoint",
            Severity.WARNING,
            f"the run will take about {duration_text(estimate)}, and never saves a checkpoint",
            fix="call nnvet.save_checkpoint after each epoch, and resume with load_checkpoint",
        )
        return failed(CHECKPOINT, finding)
    reason = "none was saved in a format that nnvet knows" if is_over else "no save was reached"
    return unchecked(CHECKPOINT, reason)


def _unloadable(saved: Saved) -> Finding:
    return Finding(
        "unloadable-checkpoint",
        Severity.ERROR,
        f"{display_path(str(saved.file))} was saved, but does not load",
        cause=saved.span,
        evidence={"file": str(saved.file), "error": saved.error},
        notes=(saved.error,),
        fix="save with the framework's own function, and let nothing else write to that file",
    )
