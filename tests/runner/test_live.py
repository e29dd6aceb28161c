"""Findings and gaps are told while a job runs, and no way of ending it loses them."""

import json
import signal

import pytest
from harness.cases import plain, watched
from harness.launch import forked

from nnvet.model.events import Review, Step
from nnvet.model.findings import Finding, Severity
from nnvet.model.record import Record
from nnvet.runner.collector import Collector

TRAINING = """\
import os, random, signal, sys, threading, torch
torch.manual_seed(0), random.seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.05)
def train():
    x = torch.randn(8, 4)
    loss = (model(x) - x.sum(1, keepdim=KEEP)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
LOOP = """\
for step in range(10):
    train()
    print(step, random.random(), flush=True)
"""
FAULTY, HEALTHY = TRAINING.replace("KEEP", "False"), TRAINING.replace("KEEP", "True")


def codes(report):
    return [finding["code"] for finding in report["findings"]]


@pytest.mark.parametrize(
    ("ending", "status", "outcome"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, "running"),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, "running"),
        ("os._exit(0)", 1, "completed"),
        ("os._exit(5)", 5, "failed"),
        ("threading.Timer(0, os._exit, [5]).start(); threading.Event().wait()", 5, "failed"),
        ("sys.excepthook = lambda *_: os._exit(5); 1 / 0", 5, "failed"),
        ("os.execlp('true', 'true')", 0, "running"),
    ],
)
def test_no_ending_loses_a_finding(ending, status, outcome, tmp_path):
    result, report = watched(FAULTY + LOOP + ending, tmp_path)

    assert result.stderr.startswith("nnvet: script.py:7: (8, 1) and (8,) broadcast")
    assert (result.status, report["outcome"]) == (status, outcome)
    assert codes(report) == ["silent-broadcast"]


def test_telling_and_writing_change_nothing(tmp_path):
    source = FAULTY + LOOP + "print('rich' in sys.modules, signal.getsignal(signal.SIGTERM))"

    result, _ = watched(source, tmp_path, "--html", "page.html", "--sarif", "report.sarif")

    assert result.stdout == plain(source, tmp_path).stdout
    assert result.stderr.count("nnvet: script.py:7") == 1


def test_closed_standard_error_is_no_harm(tmp_path):
    result, report = watched(FAULTY + "sys.stderr.close()\n" + LOOP, tmp_path)

    assert len(result.stdout.splitlines()) == 10
    assert (codes(report), report["outcome"]) == (["silent-broadcast"], "completed")


def test_earlier_report_is_replaced_before_the_script_starts(tmp_path):
    _, earlier = watched(HEALTHY + LOOP, tmp_path)
    _, report = watched("import os, torch; os.kill(os.getpid(), 9)", tmp_path)

    assert (earlier["outcome"], report["outcome"]) == ("completed", "running")
    assert "training" not in report


def test_fork_leaves_the_files_to_its_parent(tmp_path):
    source = """
if not os.fork():
    os._exit(3)
os.wait()
if not os.fork():
    sys.exit(3)
os.wait()
os.kill(os.getpid(), 9)
"""
    _, report = watched(HEALTHY + source, tmp_path)

    assert report["outcome"] == "running"


def test_thread_is_waited_for(tmp_path):
    late = "threading.main_thread().join() or print(open('report.json').read())"
    result, report = watched(f"{HEALTHY}threading.Thread(target=lambda: {late}).start()", tmp_path)

    assert (json.loads(result.stdout)["outcome"], report["outcome"]) == ("running", "completed")


@pytest.mark.parametrize(
    ("source", "flags", "steps", "outcome"),
    [
        (FAULTY, ("--stop-on", "error"), 0, "stopped"),
        (FAULTY, ("--stop",), 10, "completed"),
        (HEALTHY, ("--stop-on", "warning"), 10, "completed"),
    ],
    ids=["error", "only at a NaN", "healthy"],
)
def test_stop_on(source, flags, steps, outcome, tmp_path):
    result, report = watched(source + LOOP, tmp_path, *flags)

    assert (len(result.stdout.splitlines()), report["outcome"]) == (steps, outcome)
    assert result.status == (source is FAULTY)


def test_stop_comes_again_if_the_script_catches_it(tmp_path):
    source = FAULTY + "try: train()\nexcept BaseException: pass\n" + LOOP

    result, report = watched(source, tmp_path, "--stop-on", "error")

    assert (result.status, result.stdout, report["outcome"]) == (1, "", "stopped")


def test_watch_keeps_its_file_current_and_stops(tmp_path):
    source = """
import nnvet
with nnvet.watch(json="report.json", stop_on="error"):
    try:
        train()
    finally:
        print(open("report.json").read())
print("went on")
"""
    (tmp_path / "script.py").write_text(FAULTY + source)

    result = forked("python", "script.py", folder=tmp_path)

    during, after = json.loads(result.stdout), json.loads((tmp_path / "report.json").read_text())
    assert (codes(during), during["outcome"]) == (["silent-broadcast"], "running")
    assert (result.status, after["outcome"]) == (1, "stopped")


@pytest.mark.parametrize("flags", [(), ("--debug",)])
def test_adapter_that_cannot_attach_gets_one_line(flags, tmp_path):
    (tmp_path / "script.py").write_text("import torch; print(torch.__version__)")
    (tmp_path / "launch.py").write_text(f"""
import torch
del torch.optim.Optimizer.zero_grad
from nnvet.cli import main
main(["run", *{flags}, "script.py"])
""")

    result = forked("python", "launch.py", folder=tmp_path)

    line, *others = result.stderr.splitlines()
    assert line.startswith("nnvet: not checked: torch-loop: nnvet failed here: AttributeError")
    assert f"torch {result.stdout.strip()}" in line
    assert others[:1] == ["Traceback (most recent call last):"] * len(flags)


@pytest.mark.parametrize(
    ("work", "said"),
    [
        (LOOP, ""),
        ("with torch.no_grad(): model(torch.ones(2, 4))", ""),
        ("torch.nn.functional.linear(torch.ones(2, 4), model.weight)", ""),
        ("torch.ones(3).sum()", "nnvet: not checked: run: no training step or model call was seen"),
    ],
    ids=["training", "inference", "plain function", "neither"],
)
def test_run_says_if_it_saw_no_model(work, said, tmp_path):
    result, _ = watched(HEALTHY + work, tmp_path)

    assert result.stderr.partition(",")[0] == said


def reviewed_steps(steps):
    record, reviewed = Record(), []
    record.listen(Review, lambda event: reviewed.append(record.step))
    for number in range(steps):
        record.end_step(Step(number))
    return reviewed


def test_reviews_thin_out(monkeypatch):
    monkeypatch.setattr("nnvet.model.record.monotonic", lambda: 0)

    assert reviewed_steps(200) == [4, 8, 16, 32, 64, 128]


def test_slow_steps_are_reviewed_by_the_clock(monkeypatch):
    monkeypatch.setattr("nnvet.model.record.LONGEST_WAIT_S", -1)

    assert reviewed_steps(8) == [4, 5, 6, 7, 8]


def test_last_answer_replaces_an_interim_one():
    collector = Collector(())
    answers = [("at 4", True), ("at 8", True), ("at the end", False), ("a repeat", False)]

    news = [collector.add(Finding("a", Severity.ERROR, m), interim=i) for m, i in answers]

    assert news == [True, False, False, False]
    assert [finding.message for finding in collector.findings()] == ["at the end"]


def test_reading_the_findings_changes_nothing():
    collector, cause = Collector(()), Finding("a", Severity.NOTE, "cause", explains=("b",))
    collector.add(cause)
    collector.add(Finding("b", Severity.ERROR, "effect"))

    [first], [second] = collector.findings(), collector.findings()

    assert first == second
    assert (first.severity, first.notes) == (Severity.ERROR, ("as a result: effect",))
    assert (cause.severity, cause.notes, cause.evidence) == (Severity.NOTE, (), {})
    assert len(collector) == 2


@pytest.mark.parametrize(
    ("missing", "code"),
    [("optimizer.step()", "no-update"), ("optimizer.zero_grad()", "stale-gradients")],
)
def test_fault_of_the_whole_loop_is_told_once_before_a_kill(missing, code, tmp_path):
    source = HEALTHY.replace(missing, "pass") + "for _ in range(1100): train()\n"

    result, report = watched(source + "os.kill(os.getpid(), 9)", tmp_path)

    assert codes(report) == [code]
    assert result.stderr.count(code) == 1
