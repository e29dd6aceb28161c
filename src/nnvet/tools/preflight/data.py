"""Checks the data files that the script read, as `nnvet data` would."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from nnvet.analysis.wording import counted
from nnvet.engine.sandbox.scratch import Scratch
from nnvet.model.data_files import contract_beside
from nnvet.model.errors import InputError
from nnvet.model.findings import Check, Report, Status
from nnvet.project.data import check_data
from nnvet.source.frames import display_path, is_users

LINES = ("data-format", "units")
MOST_FILES = 4  # the usual splits; more are shards, and alike
MOST_BYTES = 200e6  # what can be read in the seconds that a rehearsal has


def files_read(scratch: Scratch) -> list[Path]:
    """Those with a contract come first. What the script wrote itself is not its input."""
    files = [
        file
        for file in map(Path, list(scratch.read))
        if file.exists() and is_users(str(file))
        if file not in scratch.writers and not file.name.endswith(".weights.h5")
    ]
    # A folder is one table, though its parts were opened too.
    folders = [file for file in files if file.is_dir()]
    files = [file for file in files if not any(one in file.parents for one in folders)]
    return sorted(files, key=lambda file: contract_beside(file) is None)


def check_files(files: Sequence[Path], contract: Path | None, are_chosen: bool) -> Report:
    """`are_chosen` says that the user named them, so that no limit holds."""
    if not files:
        detail = "the script read no table or array file that nnvet saw; --data names one"
        return Report(checks=[Check(name, Status.NOT_CHECKED, detail) for name in LINES])
    checked = files if are_chosen else files[:MOST_FILES]
    reports = {
        file: _check(file, contract or contract_beside(file), are_chosen) for file in checked
    }
    more = f" (of {counted(len(files), 'file')} read)" if len(files) > len(checked) else ""
    return Report(
        [finding for report in reports.values() for finding in report.findings],
        [_merged(name, reports.items(), more) for name in LINES],
    )


def _check(file: Path, contract: Path | None, is_chosen: bool) -> Report:
    if not is_chosen and _size(file) > MOST_BYTES:
        return _unchecked("too large for a rehearsal; run `nnvet data` on it")
    try:
        report = check_data(file, contract)
    except InputError as error:
        if is_chosen:
            raise
        return _unchecked(str(error))
    if not (contract or is_chosen):
        # Nothing says what this file should hold: the script may well deal with its gaps.
        if any(check.status is Status.FAILED for check in report.checks):
            return _unchecked(f"it has no contract, and {report.findings[0].message}")
        report.findings = []
    for finding in report.findings:
        finding.evidence.setdefault("file", display_path(str(file)))
        finding.notes += (f"in {display_path(str(file))}",)
    return report


def _size(file: Path) -> int:
    parts = filter(Path.is_file, file.rglob("*")) if file.is_dir() else [file]
    return sum(part.stat().st_size for part in parts)


def _unchecked(reason: str) -> Report:
    return Report(checks=[Check(name, Status.NOT_CHECKED, reason) for name in LINES])


def _merged(name: str, reports: Iterable[tuple[Path, Report]], more: str) -> Check:
    checks = {file: c for file, report in reports for c in report.checks if c.name == name}
    statuses = {check.status for check in checks.values()}
    worst = next(s for s in (Status.FAILED, Status.NOT_CHECKED, Status.PASSED) if s in statuses)
    details = (f"{file.name}: {one.detail}" for file, one in checks.items() if one.status is worst)
    return Check(name, worst, "; ".join(details) + more)
