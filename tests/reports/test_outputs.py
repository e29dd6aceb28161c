"""Where reports are written, and what they say of a run that did not complete."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nnvet.model.errors import InputError
from nnvet.model.findings import Check, Finding, Report, RunStatus, Severity, Status
from nnvet.report import html, json_format, sarif, terminal
from nnvet.report.outputs import FORMATS, Outputs

RELEASED = Path(__file__).with_name("version-1")
PASSED = Check("torch", Status.PASSED)
ERROR = Finding("layer-size", Severity.ERROR, "wide")
WRITES_TWICE = """
import random, sys
from nnvet.model.findings import RunStatus, Report
from nnvet.report.outputs import Outputs

outputs = Outputs.checked(json=sys.argv[1], html="r.html", sarif="r.sarif")
state = random.getstate()
print("before")
outputs.write(Report(outcome=RunStatus.RUNNING))
outputs.write(Report(outcome=RunStatus.COMPLETED))
print("after")
assert random.getstate() == state
"""


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "content",
    [
        b"print('a week of work')\n",
        b"\x80\x04weights",
        b'{"schema": 1, "columns": {}}',
        b'{"schema": 1, "findings": [{"id": 3}], "checks": []}',
        b'{"$schema": "", "runs": [{"tool": {"driver": {"name": "ruff"}}}]}',
        b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>nnvet</title>',
    ],
)
def test_a_file_that_is_no_report_is_kept(tmp_path, format, content):
    file = tmp_path / "mine"
    outputs = Outputs.checked(**{format: file})
    file.write_bytes(content)

    with pytest.raises(InputError, match="other than an nnvet report"):
        Outputs.checked(**{format: file})
    with pytest.raises(InputError, match="other than an nnvet report"):
        outputs.write(Report())
    assert file.read_bytes() == content


@pytest.mark.parametrize("format", FORMATS)
def test_a_released_report_an_empty_file_and_a_new_report_are_replaced(tmp_path, format):
    released = Path(shutil.copy(RELEASED / f"report.{format}", tmp_path))
    (tmp_path / "empty").touch()

    for file in (released, tmp_path / "empty", released):
        Outputs.checked(**{format: file}).write(Report([ERROR]))
        assert "layer-size" in file.read_text()


def test_a_released_report_is_read():
    report = json_format.read(RELEASED / "report.json")

    (finding,) = report.findings
    assert (finding.code, finding.cause.line, report.outcome) == ("non-finite-value", 8, None)


def test_one_bad_path_does_not_cost_the_other_reports(tmp_path):
    outputs = Outputs.checked(json=tmp_path / "a", sarif=tmp_path / "b")
    (tmp_path / "a").write_text("results")

    with pytest.raises(InputError):
        outputs.write(Report())
    assert json.loads((tmp_path / "b").read_text())["version"] == "2.1.0"


def test_two_formats_cannot_share_a_file(tmp_path):
    (tmp_path / "link").symlink_to("report")

    with pytest.raises(InputError, match="both json and html"):
        Outputs.checked(json=tmp_path / "report", html=tmp_path / "link")
    assert list(tmp_path.iterdir()) == [tmp_path / "link"]


def test_a_file_is_replaced_whole_and_keeps_its_link_and_mode(tmp_path):
    file, link = tmp_path / "report", tmp_path / "link"
    link.symlink_to(file)
    outputs = Outputs.checked(json=link)
    outputs.write(Report(outcome=RunStatus.RUNNING))
    file.chmod(0o640)

    with file.open() as reader:
        outputs.write(Report(outcome=RunStatus.FAILED))
        assert json.load(reader)["outcome"] == "running"

    assert json_format.read(file).outcome is RunStatus.FAILED
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)
    assert sorted(tmp_path.iterdir()) == [link, file]


@pytest.mark.parametrize("redirection", ["> log", ">> log", "| cat > log"])
def test_a_stream_gets_one_report_and_no_random_number_is_drawn(tmp_path, redirection):
    line = f'set -o pipefail; "$0" -c "$1" /dev/stdout {redirection}'
    subprocess.run(["bash", "-c", line, sys.executable, WRITES_TWICE], cwd=tmp_path, check=True)

    first, *middle, last = (tmp_path / "log").read_text().splitlines()
    assert (first, json.loads("".join(middle))["outcome"], last) == ("before", "completed", "after")


@pytest.mark.parametrize("outcome", [RunStatus.RUNNING, RunStatus.FAILED, RunStatus.STOPPED])
def test_a_run_that_did_not_complete_never_looks_clean(outcome):
    report = Report(checks=[PASSED], outcome=outcome)

    assert report.unfinished
    assert f"<h1>No findings; {report.unfinished}</h1>" in html.render(report)
    assert '<header class="passed">' not in html.render(report)
    assert report.unfinished in terminal.render(report)


@pytest.mark.parametrize(
    ("findings", "check", "outcome", "is_successful"),
    [
        ([], PASSED, RunStatus.COMPLETED, True),
        ([], PASSED, RunStatus.FAILED, False),
        ([], PASSED, RunStatus.STOPPED, False),
        ([ERROR], PASSED, RunStatus.FAILED, True),
        ([ERROR], PASSED, RunStatus.RUNNING, False),
        ([ERROR], Check("crash", Status.NOT_CHECKED), RunStatus.FAILED, False),
        ([ERROR], Check("jax", Status.NOT_CHECKED, is_blind=True), RunStatus.COMPLETED, False),
        ([], Check("run", Status.NOT_CHECKED), RunStatus.COMPLETED, False),
        ([ERROR], Check("units", Status.FAILED), None, True),
    ],
)
def test_sarif_says_whether_its_results_are_whole(findings, check, outcome, is_successful):
    document = json.loads(sarif.render(Report(findings, [check], outcome=outcome)))

    (invocation,) = document["runs"][0]["invocations"]
    levels = {notice["level"] for notice in invocation["toolExecutionNotifications"]}
    assert invocation["executionSuccessful"] is is_successful
    assert ("error" in levels) is not is_successful
