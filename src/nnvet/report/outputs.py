"""Where a report is written, and the exit status that it earns."""

import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nnvet.model.errors import InputError
from nnvet.model.findings import Report, RunStatus, Severity
from nnvet.report import destination

# Each module has `render(report) -> str`, and is imported only when it is asked for.
# None may import rich, which draws from the random stream of the script that is running.
FORMATS = {
    "json": "nnvet.report.json_format",
    "html": "nnvet.report.html",
    "sarif": "nnvet.report.sarif",
}


@dataclass(frozen=True)
class Outputs:
    files: Mapping[str, Path] = field(default_factory=dict)  # by format
    fail_on: Severity | None = Severity.ERROR

    @classmethod
    def checked(cls, fail_on: str = "error", **files: str | os.PathLike[str] | None) -> "Outputs":
        """Refuses a path that cannot be written now, before any long work."""
        # Absolute, because the script may change its directory.
        paths = {format: Path(file).absolute() for format, file in files.items() if file}
        taken: dict[str, str] = {}
        for format, path in paths.items():
            try:
                destination.check(path)
            except OSError as error:
                raise _unwritable(path, error.strerror) from error
            place = str(path) if destination.is_stream(path) else os.path.realpath(path)
            if (other := taken.setdefault(place, format)) != format:
                raise _unwritable(path, f"it is named for both {other} and {format}")
        return cls(paths, None if fail_on == "never" else Severity(fail_on))

    def write(self, report: Report) -> None:
        """Each file is replaced whole, as often as need be. A stream gets the last report only."""
        failures = []
        for format, path in self.files.items():
            try:
                if report.outcome is not RunStatus.RUNNING or not destination.is_stream(path):
                    destination.write(path, importlib.import_module(FORMATS[format]).render(report))
            except OSError as error:
                failures.append(_unwritable(path, error.strerror))
        if failures:  # only now, so that one bad path does not cost the other reports
            raise failures[0]

    def status(self, report: Report) -> int:
        return int(self.fail_on is not None and report.reaches(self.fail_on))


def _unwritable(path: Path, reason: str | None) -> InputError:
    return InputError(f"cannot write the report to {path}: {reason}")
