"""`pytest --nnvet`: each test is watched, from its fixtures' set-up to its last line.

pytest imports this file wherever nnvet is installed. So it loads the rest of nnvet only under
`--nnvet`, and declares its hooks in the way that old versions of pytest also accept.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from nnvet.model.findings import Report
    from nnvet.runner.session import Session

MARKER = "nnvet_ignore"
# An attribute of a test's report, which xdist carries from its workers: the checks left undone.
UNCHECKED = "nnvet_unchecked"


def pytest_addoption(parser: pytest.Parser) -> None:
    words = "Watch each test, and fail it if nnvet finds an error or a warning."
    parser.getgroup("nnvet").addoption("--nnvet", action="store_true", help=words)


def pytest_configure(config: pytest.Config) -> None:
    words = "under --nnvet, let these findings pass; with no code, do not watch the test"
    config.addinivalue_line("markers", f"{MARKER}(*codes): {words}")
    if config.getoption("nnvet"):
        from nnvet.config import load_config
        from nnvet.model.errors import InputError

        try:
            load_config(config.rootpath).words("ignore")
        except InputError as error:
            raise pytest.UsageError(f"nnvet: {error}") from error
        config.pluginmanager.register(Watcher(), "nnvet-watcher")
        config.pluginmanager.register(Summary(), "nnvet-summary")


class Watcher:
    """Holds the watch on the test in progress."""

    def __init__(self) -> None:
        from nnvet.runner.series import Series

        self._series = Series()
        self._session: Session | None = None
        self._running = False  # a subtest's report is made while its test is still going
        self._report: Report | None = None
        self._unchecked: list[str] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        from nnvet.runner.session import Session

        if all(mark.args for mark in item.iter_markers(MARKER)):
            self._session = Session(folder=item.config.rootpath)
            self._session.tell = lambda line: None  # the failure and the summary say it all
            self._series.start(self._session)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        self._running = True
        yield
        self._running = False

    @pytest.hookimpl(specname="pytest_runtest_makereport")
    def pytest_judge(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """Runs once unittest's errors are in `call`, and before `call` becomes an outcome."""
        from nnvet.model.findings import Severity
        from nnvet.runner.tracebacks import hide_own_frames
        from nnvet.source.text import where

        error = call.excinfo.value if call.excinfo else None
        if self._session is None or self._running or (call.when == "setup" and error is None):
            return
        session, self._session = self._session, None
        if isinstance(error, Exception):
            session.crashed(error)
            hide_own_frames(error)
            call.excinfo = _info_of(error)
        self._report = report = session.finish(completed=error is None)
        self._unchecked = _unchecked(report, session.gaps.tracebacks)
        ignored = {code for mark in item.iter_markers(MARKER) for code in mark.args}
        report.findings = [finding for finding in report.findings if finding.code not in ignored]
        if error is None and report.reaches(Severity.WARNING):
            first = report.findings[0]
            place = first.cause or first.symptom
            headline = f"{where(place)}: {first.code}" if place else first.code
            call.excinfo = _failure(headline)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        result: pytest.TestReport = (yield).get_result()
        report, self._report = self._report, None
        if report is None:
            return
        if not result.skipped:
            setattr(result, UNCHECKED, self._unchecked)
        if result.failed and report.findings:
            _attach(report, result)

    def pytest_unconfigure(self) -> None:
        # Ctrl-C and `pytest.exit` leave a test without a report.
        if self._session is not None:
            self._session.finish(completed=False)
        self._series.close()


class Summary:
    """Says how many tests were watched, and what could not be checked in them."""

    def __init__(self) -> None:
        self._watched = 0
        self._unchecked: Counter[str] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        unchecked: Iterable[str] | None = getattr(report, UNCHECKED, None)
        if unchecked is not None:
            self._watched += 1
            self._unchecked.update(unchecked)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        from nnvet.report.masking import masked

        terminalreporter.write_line(f"nnvet: watched {_tests(self._watched)}")
        for check, count in self._unchecked.most_common():
            terminalreporter.write_line(f"nnvet: not checked in {_tests(count)}: {masked(check)}")


def _tests(count: int) -> str:
    return f"{count} test{'s' * (count != 1)}"


def _unchecked(report: Report, tracebacks: Mapping[str, str]) -> list[str]:
    from nnvet.model.findings import UNEXPLAINED_CRASH, Status

    return [
        f"{check.name}: {check.detail}{tracebacks.get(check.name, '')}"
        for check in report.checks
        # Most failures are failed assertions, which need no diagnosis.
        if check.status is Status.NOT_CHECKED and check.name != UNEXPLAINED_CRASH
    ]


def _attach(report: Report, result: pytest.TestReport) -> None:
    from nnvet.model.findings import Report
    from nnvet.report.terminal import render

    text = render(Report(report.findings)).rstrip()
    # As part of the failure itself, it also reaches --junitxml and survives --show-capture=no.
    if add_section := getattr(result.longrepr, "addsection", None):
        add_section("nnvet", text)
    else:
        result.sections.append(("nnvet", text))


def _failure(headline: str) -> pytest.ExceptionInfo[BaseException]:
    try:
        pytest.fail(headline, pytrace=False)
    except pytest.fail.Exception as error:
        return _info_of(error)


def _info_of(error: BaseException) -> pytest.ExceptionInfo[BaseException]:
    assert error.__traceback__ is not None
    return pytest.ExceptionInfo.from_exc_info((type(error), error, error.__traceback__))
