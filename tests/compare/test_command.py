"""`nnvet compare` as a user starts it. NumPy alone keeps most of these quick."""

import json
import shutil
from pathlib import Path

import pytest
from harness.comparing import OLD, SAME, WRONG, cause_of, comparer
from harness.launch import forked, fresh

from nnvet.model.errors import InputError
from nnvet.tools.compare import recording_file

TRAIN = """\
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(12):
    optimizer.param_groups[0]["lr"] = 0.1 if step < 8 else 0.05
    x = torch.randn(8, 4)
    loss = (model(x) - x.sum(1, True) / 2).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item(), torch.rand(1).item())
"""
STORED = Path(__file__).with_name("recording-1.json")  # of TRAIN, as version 1 wrote it


def compare(folder, *words, **files):
    for name, source in files.items():
        (folder / f"{name}.py").write_text(source)
    result = fresh("nnvet", "compare", "--json", folder / "report.json", *words, folder=folder)
    return result, json.loads((folder / "report.json").read_text())


def test_two_scripts_get_the_arguments_and_change_no_file(tmp_path):
    result, report = compare(tmp_path, "old.py", "new.py", "--", "2", old=OLD, new=WRONG)

    assert (result.status, result.stdout, cause_of(report)) == (1, "", ("new.py", 4))
    assert "old: old.py:4: rows.std(0) gives (4,)" in result.stderr
    assert not (tmp_path / "result.txt").exists()


def test_script_that_fails_is_not_called_equal(tmp_path):
    result, report = compare(tmp_path, "old.py", "new.py", "--", "2", old=OLD, new=SAME + "1 / 0")

    assert (result.status, report["comparison"]["outcome"]) == (1, "not compared")
    assert "ZeroDivisionError" in report["checks"][0]["detail"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("order = [names.index(name) for name in set(names)]", "the order of a set"),
        ("order = np.random.permutation(8)", "a global generator that has no seed"),
        ("order = np.arange(8)", None),
    ],
)
def test_script_is_compared_with_itself(tmp_path, line, words):
    source = f"""\
import time
import numpy as np
began, names = time.time(), list("abcdefgh")
{line}
print(f"{{np.sqrt(order) @ np.arange(8):.4f}} in {{time.time() - began:.6f}} s")
"""
    result, report = compare(tmp_path, "train.py", train=source)

    if words:
        assert cause_of(report) == ("train.py", 4)
        assert words in report["findings"][0]["message"]
    else:
        assert (result.status, report["verdict"]) == (0, "identical")


def test_rounding_that_grows_is_no_finding(tmp_path):
    chaotic = TRAIN.replace("for step in range(12)", "x = torch.rand(8, 4)\nfor step in range(60)")
    compared = comparer(tmp_path, chaotic.replace("torch.randn(8, 4)", "3.9 * x * (1 - x)"))
    report = compared(chaotic.replace("torch.randn(8, 4)", "3.9 * (x - x * x)"))

    assert report.findings == []
    assert report.extras["comparison"]["largest"] > 0.01
    assert report.verdict.endswith("which has grown from rounding")


def record(folder, source):
    (folder / "train.py").write_text(source)
    return forked("nnvet", "run", "--record", "new.json", "train.py", folder=folder)


def test_recording_changes_nothing_and_equals_a_stored_one(tmp_path):
    result = record(tmp_path, TRAIN)

    assert (result.stdout, result.stderr) == (
        forked("python", "train.py", folder=tmp_path).stdout,
        "",
    )
    result, report = compare(tmp_path, STORED, "new.json")
    assert (result.status, report["findings"], report["comparison"]["steps"]) == (0, [], [12, 12])


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("/ 2", "/ 3", 8, "`div` is given 3 (was 2)"),
        ("< 8", "< 9", None, "the rate differs from step 8: it is 0.1, and was 0.05"),
    ],
)
def test_recordings_give_the_line_in_their_first_steps_and_later_the_step(
    tmp_path, old, new, line, words
):
    record(tmp_path, TRAIN.replace(old, new))
    (tmp_path / "train.py").unlink()

    [finding] = compare(tmp_path, STORED, "new.json")[1]["findings"]
    assert (finding["message"], finding["cause"] and finding["cause"]["line"]) == (words, line)


def test_recording_is_bounded_and_keeps_no_secret(tmp_path):
    source = (
        TRAIN.replace("range(12)", "range(4500)") + 'API_KEY = "sk-4f9a8b7c6d5e4f3a2b1c0d9e8f7a"\n'
    )
    record(tmp_path, source.replace("    x =", "    print(step)\n    x ="))

    recording = recording_file.read(tmp_path / "new.json")
    assert (recording.steps, len(recording.digests), len(recording.lines)) == (4500, 1125, 400)
    assert "4f9a8b7c" not in (tmp_path / "new.json").read_text()


def test_recording_replaces_no_other_file(tmp_path):
    (tmp_path / "new.json").write_text("precious")
    result = record(tmp_path, TRAIN)

    assert (result.status, (tmp_path / "new.json").read_text()) == (2, "precious")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:2000], "is damaged"),
        (lambda text: text.replace('"steps":12', '"steps":13'), "does not match its checksum"),
        (lambda text: text.replace('recording":1', 'recording":2'), "has version 2"),
        (lambda text: "[]", "is no recording"),
    ],
)
def test_damaged_recording_is_refused_by_name(tmp_path, change, words):
    file = Path(shutil.copy(STORED, tmp_path / "gpu.json"))
    file.write_text(change(file.read_text()))

    with pytest.raises(InputError, match=f"gpu.json .*{words}"):
        recording_file.read(file)
