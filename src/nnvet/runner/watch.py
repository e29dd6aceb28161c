"""`nnvet.watch()`: `nnvet run` from inside a program."""

import os
from types import TracebackType

from nnvet.hooks.patches import Patches
from nnvet.model.findings import Report
from nnvet.model.record import Options
from nnvet.report.outputs import Outputs
from nnvet.runner.caught import CaughtErrors
from nnvet.runner.live import LiveFiles
from nnvet.runner.run import Ending, ending_of, publish
from nnvet.runner.session import Session, Stopped

FilePath = str | os.PathLike[str]


class Watch:
    """A context manager that yields a `Report`, which is filled in when the block ends."""

    def __init__(self, session: Session, outputs: Outputs) -> None:
        self.session = session
        self._outputs = outputs
        self._report = Report()
        self._patches = Patches()

    def __enter__(self) -> Report:
        LiveFiles(self.session, self._outputs).start()
        self._process = os.getpid()
        self._caught = CaughtErrors(self.session, self._patches)
        self.start()
        return self._report

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._patches.undo()
        ending = ending_of(error, self.session, self._caught)
        report = self.session.finish(completed=ending.error is None)
        for name in Report.__slots__:
            setattr(self._report, name, getattr(report, name))
        if os.getpid() == self._process:  # a forked child leaves the block too
            self.publish(report, ending)
        if isinstance(ending.error, Stopped):
            raise SystemExit(1) from None

    def start(self) -> None:
        self.session.start()

    def publish(self, report: Report, ending: Ending) -> None:
        publish(report, self._outputs, ending)


def watch(
    *,
    stop: bool = False,
    stop_on: str | None = None,
    json: FilePath | None = None,
    html: FilePath | None = None,
    sarif: FilePath | None = None,
) -> Watch:
    """Watch a block of code, and tell each finding on standard error as it is confirmed.

    `with nnvet.watch() as report:` gives the report. An exception passes through unchanged.
    With `stop`, the first non-finite loss, gradient or weight ends the program. With `stop_on`,
    "error" or "warning", so does the first finding that is so severe.
    """
    session = Session(Options.checked(stop, stop_on))
    return Watch(session, Outputs.checked(json=json, html=html, sarif=sarif))
