"""`nnvet fix` as a user runs it. Most scripts use NumPy, which starts in a tenth of the time."""

import json
import subprocess
from textwrap import dedent

import pytest
from harness.launch import fresh

MODEL = """\
# coding: latin-1
import numpy as np


def attend(x, heads):
    b, t, width = x.shape  # café
    q = x.reshape(b, t, heads, -1).swapaxes(1, 2)
    k = np.sin(x).reshape(b, t, heads, -1).swapaxes(1, 2)
    v = np.cos(x).reshape(b, t, heads, -1)
    return (q @ k.swapaxes(2, 3) @ v).swapaxes(1, 2).reshape(b, t, width)
"""
MENDED = MODEL.replace("heads, -1)\n", "heads, -1).swapaxes(1, 2)\n")
TRAIN = """\
from pathlib import Path
import numpy as np
from model import attend

Path("out").mkdir()
Path("out/log.txt").write_text("started")
print(attend(np.random.default_rng(0).normal(size=(3, 7, 24)), 4)[0, 1, 2])
"""


def stored(text):
    return text.replace("\n", "\r\n").encode("latin-1")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "model.py").write_bytes(stored(MODEL))
    (tmp_path / "model.py").chmod(0o750)
    (tmp_path / "train.py").write_text(TRAIN)
    return tmp_path


def fix(folder, *options):
    result = fresh("nnvet", "fix", "--json", "report.json", *options, "train.py", folder=folder)
    return result, json.loads((folder / "report.json").read_text())


def test_without_apply_the_edit_is_shown_and_nothing_is_written(project):
    result, report = fix(project, "--sarif", "report.sarif")

    [finding] = report["findings"]
    assert (finding["cause"]["file"], finding["cause"]["line"]) == ("model.py", 9)
    assert (
        "+    v = np.cos(x).reshape(b, t, heads, -1).swapaxes(1, 2)" in finding["edits"][0]["diff"]
    )
    assert "other batch sizes and lengths; samples stay independent" in finding["proof"]
    assert json.loads((project / "report.sarif").read_text())["runs"][0]["results"][0]["fixes"]
    assert result.status == 1
    assert "`nnvet fix --apply train.py` makes this change" in result.stderr
    assert (project / "model.py").read_bytes() == stored(MODEL)
    assert not (project / "out").exists()


def test_apply_changes_only_the_edited_bytes_and_then_the_script_is_healthy(project):
    result, report = fix(project, "--apply")

    assert (result.status, report["applied"]) == (0, True)
    assert " 9 |     v = np.cos(x).reshape(b, t, heads, -1)\n" in result.stderr
    assert (project / "model.py").read_bytes() == stored(MENDED)
    assert (project / "model.py").stat().st_mode & 0o777 == 0o750

    result, report = fix(project, "--apply")

    assert (result.status, report["findings"]) == (0, [])
    assert (project / "model.py").read_bytes() == stored(MENDED)


def test_edits_with_different_results_are_shown_and_none_is_applied(tmp_path):
    source = """\
        import numpy as np
        random = np.random.default_rng(0)
        up = random.normal(size=(8, 32))
        down = random.normal(size=(48, 8))
        print((np.ones(8) @ up @ down).sum())
        """
    (tmp_path / "train.py").write_text(dedent(source))

    result, report = fix(tmp_path, "--apply")

    assert result.status == 1
    assert "size=(8, 48)" in result.stderr
    assert "- down = random.normal(size=(48, 8))" in result.stderr
    assert report["findings"][0]["edits"] == []
    assert (tmp_path / "train.py").read_text() == dedent(source)


def test_a_change_to_a_config_file_since_the_last_commit_is_undone(tmp_path):
    source = """\
        import json
        import numpy as np
        settings = json.load(open("settings.json"))
        print(getattr(np, settings["activation"])(0.5))
        """
    (tmp_path / "train.py").write_text(dedent(source))
    settings = '{{\n"activation": "{}",\n"width": 8,\n"rate": {}\n}}\n'
    (tmp_path / "settings.json").write_text(settings.format("tanh", 0.1))
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *words], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "settings.json").write_text(settings.format("than", 0.2))

    result, _ = fix(tmp_path, "--apply")

    assert result.status == 0, result.stderr
    assert (tmp_path / "settings.json").read_text() == settings.format("tanh", 0.2)


def test_no_edit_is_made_up_for_a_line_that_fails_in_a_child_process(tmp_path):
    source = """\
        import multiprocessing
        import torch
        def work(width):
            return torch.ones(3, width) @ torch.ones(4, 2)
        if __name__ == "__main__":
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.map(work, [5])[0].shape)
        """
    (tmp_path / "train.py").write_text(dedent(source))

    result, report = fix(tmp_path, "--apply")

    assert (result.status, report["findings"][0]["edits"]) == (1, [])
    assert "the line fails in a child process" in result.stderr
