"""The probes under the commands that run them: `probe`, `preflight` and `fix`."""

import textwrap

from harness.cases import PROGRAMS, Case, watched
from harness.launch import forked

RESUMES = Case(PROGRAMS / "probe/resume/optimizer_not_loaded.py")
STUCK = """\
import torch
torch.manual_seed(0)
x = torch.randn(512, 6)
y = (x[:, 0] > x[:, 1]).long()
model = torch.nn.Sequential(torch.nn.Linear(6, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-7)
for epoch in range(8):
    for inputs, labels in zip(x.split(32), y.split(32)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
print(int((model(x).argmax(1) == y).sum()))
"""


def first_of(report):
    finding = report["findings"][0]
    return finding["code"], finding["cause"]["line"]


def test_a_run_of_days_is_stopped_and_then_rehearsed_to_its_first_save(tmp_path):
    source = RESUMES.faulty.replace("range(first, 12)", "range(first, 10**7)")
    training, _, saving = source.partition("    state = {")
    saving = textwrap.indent("    state = {" + saving, "    ")
    source = f"{training}    if epoch % 10**6 == 999_999:\n{saving}"

    result, report = watched(source, tmp_path, "--seconds=2", "--only=resume", command="probe")

    assert report["outcome"] == "stopped"
    assert first_of(report) == ("resume", *RESUMES.cause_lines), result.stderr
    assert not (tmp_path / "runs").exists()


def test_a_script_that_resumes_when_told_to(tmp_path):
    source = RESUMES.faulty.replace("file.exists()", '"--go-on" in __import__("sys").argv')

    _, untold = watched(source, tmp_path, "--only=resume", command="probe")
    _, told = watched(source, tmp_path, "--only=resume", "--resume-with=--go-on", command="probe")

    assert "--resume-with" in untold["checks"][-1]["detail"]
    assert first_of(told) == ("resume", *RESUMES.cause_lines)


def test_an_unknown_probe_is_refused_with_the_known_ones(tmp_path):
    (tmp_path / "script.py").write_text("")

    result = forked("nnvet", "probe", "--only=future", "script.py", folder=tmp_path)

    assert result.status == 2
    assert "sees-future" in result.stderr


def test_preflight_includes_the_probes(tmp_path):
    result, report = watched(RESUMES.faulty, tmp_path, command="preflight")

    assert first_of(report) == ("resume", *RESUMES.cause_lines), result.stderr
    assert not (tmp_path / "runs").exists()


def test_fix_proves_and_applies_the_edit_of_a_probe(tmp_path):
    result, report = watched(STUCK, tmp_path, "--apply", command="fix")

    assert first_of(report) == ("does-not-learn", 6), result.stderr
    assert result.status == 0
    repaired = (tmp_path / "script.py").read_text()
    assert int(forked("python", "script.py", folder=tmp_path, source=repaired).stdout) > 450
