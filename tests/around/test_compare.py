"""`nnvet compare` on the reports of real runs."""

import json

import pytest
from harness.cases import watched
from harness.comparing import OLD, WRONG, cause_of
from harness.launch import fresh

HEALTHY = """\
import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(32, 4)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(5):
    optimizer.zero_grad()
    loss = (model(x).squeeze(1) - x.sum(1)).square().mean()
    loss.backward()
    optimizer.step()
"""
BROADCASTS = HEALTHY.replace(".squeeze(1)", "")
SOURCES = {
    "healthy": HEALTHY,
    "wider": HEALTHY.replace("8", "16"),
    "broadcasts": BROADCASTS,
    "moved": "# The fault is now a line lower, and has another size.\n"
    + BROADCASTS.replace("32", "24"),
    "nan": HEALTHY.replace("model(x)", "model(x.log())"),
    "crashes": "import torch\nraise KeyError\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for name, source in SOURCES.items():
        watched(source, folder)
        (folder / "report.json").rename(folder / name)
    return folder


def compare(folder, before, after):
    words = ("--json", "changes.json", "--fail-on", "warning", before, after)
    result = fresh("nnvet", "compare", *words, folder=folder)
    return result, json.loads((folder / "changes.json").read_text())


@pytest.mark.parametrize(
    ("after", "changes", "status"),
    [
        ("healthy", {"fixed": ["silent-broadcast"]}, 0),
        ("moved", {"remaining": ["silent-broadcast"]}, 1),
        ("nan", {"fixed": ["silent-broadcast"], "new": ["non-finite-value"]}, 1),
    ],
)
def test_findings_are_fixed_new_or_remaining(folder, after, changes, status):
    result, report = compare(folder, "broadcasts", after)

    kinds = (kind for kind in ("fixed", "new", "remaining") if report[kind])
    assert {kind: [finding["code"] for finding in report[kind]] for kind in kinds} == changes
    assert result.status == status
    assert "silent-broadcast" in result.stdout


def test_changed_shapes_and_loss_are_shown(folder):
    result, report = compare(folder, "healthy", "wider")

    assert report["changed_shapes"]["Sequential.0"] == {
        "before": ["(32, 4) -> (32, 8)"],
        "after": ["(32, 4) -> (32, 16)"],
    }
    assert "Sequential" not in report["changed_shapes"]
    assert report["loss"]["differs_from_step"] == 0
    assert "(32, 4) -> (32, 16)" in result.stdout


def test_same_run_has_no_change(folder):
    result, report = compare(folder, "healthy", "healthy")

    assert (report["changed_shapes"], report["loss"]["differs_from_step"]) == ({}, None)
    assert result.stdout.splitlines()[-1] == "0 fixed, 0 new, 0 remaining"


def test_finding_that_a_crash_hides_is_not_called_fixed(folder):
    result, report = compare(folder, "broadcasts", "crashes")

    assert (result.status, report["fixed"]) == (1, [])
    assert "the run failed" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    "change",
    [
        {"outcome": "running"},
        {"outcome": "failed"},
        {"outcome": "stopped"},
        {"checks": [{"name": "torch", "status": "not checked", "detail": "", "blind": True}]},
        {"checks": [{"name": "torch", "status": "not checked", "detail": "nnvet failed here: X"}]},
        {"outcome": "completed", "checks": [{"name": "a", "status": "not checked", "detail": ""}]},
    ],
)
def test_unfinished_or_unwatched_run_fixes_nothing(folder, change):
    (folder / "short").write_text(json.dumps(json.loads((folder / "healthy").read_text()) | change))

    result, report = compare(folder, "broadcasts", "short")

    assert (result.status, report["fixed"]) == (1, [])
    assert [finding["code"] for finding in report["unknown"]] == ["silent-broadcast"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "cannot read the report"),
        ("[1, 2]", "is not an nnvet report"),
        ('{"schema": 2}', "has schema 2"),
        ('{"schema": 1, "findings": [{}]}', "is damaged"),
        ('{"schema": 1, "findings": [], "training": {"step": [1]}}', "its loss curve"),
    ],
)
def test_unreadable_report_is_refused(folder, text, words, tmp_path):
    if text:
        (tmp_path / "bad.json").write_text(text)
    result = fresh("nnvet", "compare", folder / "healthy", "bad.json", folder=tmp_path)

    assert result.status == 2
    assert words in result.stderr


def test_commit_is_compared_with_the_working_tree_which_has_the_data(repository):
    reads = "open('untracked.csv')\n"
    repository.commit("Start", {"train.py": reads + OLD})
    (repository.root / "untracked.csv").write_text("1")
    (repository.root / "train.py").write_text(reads + WRONG)
    before, file = repository.state(), repository.root.parent / "report.json"

    fresh(
        "nnvet", "compare", "--json", file, "--rev", "HEAD", "train.py", "2", folder=repository.root
    )

    report = json.loads(file.read_text())
    assert cause_of(report) == ("train.py", 5)
    assert report["findings"][0]["evidence"]["old"] == "HEAD:train.py:5"
    assert repository.state() == before
