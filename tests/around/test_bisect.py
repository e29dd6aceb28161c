"""`nnvet bisect` on real repositories."""

import json
import signal
import subprocess
import sys

import pytest
from harness.comparing import OLD, SAME, WRONG, cause_of
from harness.launch import fresh

# NumPy's absurd allocation is a finding that needs no framework, so each commit runs quickly.
TRAIN = """\
from pathlib import Path
import model
assert not Path("result.txt").exists()
Path("result.txt").write_text("done")
print("size", model.build().size)
"""
GOOD = "import numpy as np\ndef build():\n    return np.empty(2**10)\n"
BAD = GOOD.replace("2**10", "2**50")
BROKEN = "def build(:\n"


def history(repository, *models, file="model.py"):
    return [
        repository.commit(f"Change {number}", {"train.py": TRAIN, file: model})
        for number, model in enumerate(models)
    ]


def bisect(repository, *words, folder=None, env=None):
    file = repository.root.parent / "report.json"
    result = fresh(
        "nnvet", "bisect", "--json", file, *words, folder=folder or repository.root, env=env
    )
    return result, json.loads(file.read_text()) if file.exists() else None


def test_finds_the_commit_past_broken_ones_and_leaves_the_checkout_alone(repository):
    moved = "# A comment moves the line.\n" + BAD.replace("50", "51")
    commits = history(repository, GOOD, GOOD, BROKEN, BROKEN, GOOD, BAD, moved, moved)
    (repository.root / "model.py").write_text("# work in progress\n")
    (repository.root / "result.txt").write_text("precious")
    before = repository.state()

    result, report = bisect(repository, "--good", commits[0], "train.py")

    [finding] = report["findings"]
    assert (finding["code"], finding["evidence"]["commit"]) == ("out-of-memory", commits[5])
    assert (finding["cause"]["file"], finding["cause"]["line"]) == ("model.py", 4)
    assert "skip" in report["commits"].values()
    assert "return np.empty(2**51)" in result.stderr
    assert "(Change 5)" in result.stderr.splitlines()[-1]
    assert set(result.stdout.splitlines()) == {"size 1024"}
    assert result.status == 1
    assert repository.state() == before


def test_results_outside_the_tree_are_safe_from_the_script_and_from_a_copy(repository, tmp_path):
    storage = tmp_path / "storage"
    storage.mkdir()
    (storage / "table.csv").write_text("precious")
    for name in ("results", "data"):
        (repository.root / name).symlink_to(storage)
    repository.git("add", "results", "data")
    writes = f"""\
from pathlib import Path
for folder in (Path(__file__).parent / "results", Path({str(storage)!r})):
    (folder / "table.csv").write_text(Path("data/table.csv").read_text())
Path({str(repository.root)!r}, "train.py").unlink()
"""
    commits = history(repository, writes + GOOD, writes + BAD)
    (repository.root / "data").unlink()
    (repository.root / "data").mkdir()
    (repository.root / "data" / "table.csv").write_text("new")
    before = repository.state()

    _, report = bisect(repository, "--good", "HEAD~1", "--copy", "data", "train.py")

    assert (report["findings"][0]["evidence"]["commit"], report["checks"]) == (commits[1], [])
    assert ((storage / "table.csv").read_text(), repository.state()) == ("precious", before)


def test_setting_that_recurses_into_submodules_does_no_harm(repository, tmp_path):
    part = type(repository)(tmp_path / "part")
    part.commit("Start", {"a": ""})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", str(part.root))
    commits = history(repository, GOOD, BAD)
    repository.git("config", "submodule.recurse", "true")
    _, report = bisect(repository, "--good", "HEAD~1", "train.py")

    assert report["findings"][0]["evidence"]["commit"] == commits[1]


def test_skipped_neighbour_leaves_candidates_and_no_guess(repository):
    commits = history(repository, GOOD, BROKEN, BAD, GOOD)
    _, report = bisect(repository, "--good", "HEAD~3", "--bad", "HEAD~1", "train.py")

    evidence = report["findings"][0]["evidence"]
    assert (evidence["commit"], evidence["candidates"]) == (None, [commits[2], commits[1]])


def test_untracked_script_and_data_from_a_subfolder_with_an_editable_install(repository):
    commits = history(repository, GOOD, BAD, BAD, file="lib/model.py")
    folder = repository.root / "scratch"
    folder.mkdir()
    (folder / "table.csv").write_text("1")
    (folder / "show.py").write_text("import model\nopen('table.csv')\nmodel.build()\n")
    env = {"PYTHONPATH": str(repository.root / "lib")}

    words = ("--good", commits[0], "--copy", "table.csv", "show.py")
    _, report = bisect(repository, *words, folder=folder, env=env)

    [finding] = report["findings"]
    assert finding["evidence"]["commit"] == commits[1]
    assert finding["cause"]["file"] == str(repository.root / "lib" / "model.py")


@pytest.mark.parametrize(
    ("models", "words", "message"),
    [
        ((GOOD, GOOD), ["--good", "HEAD~1"], "HEAD shows no error or warning"),
        ((GOOD, BROKEN), ["--good", "HEAD~1"], "failed with: SyntaxError"),
        ((BAD, BAD), ["--good", "HEAD~1"], "HEAD~1 shows out-of-memory too"),
        ((GOOD, BAD), ["--good", "HEAD", "--bad", "HEAD~1"], "is --good the earlier one?"),
        ((GOOD, BAD), ["--good=--all"], "--all is not a commit"),
    ],
)
def test_nothing_to_search_is_an_error(repository, models, words, message):
    history(repository, *models)
    before = repository.state()
    result, _ = bisect(repository, *words, "train.py")

    assert result.status == 2
    assert message in result.stderr
    assert repository.state() == before


def test_outside_a_repository(tmp_path):
    (tmp_path / "train.py").touch()
    env = {"GIT_CEILING_DIRECTORIES": str(tmp_path.parent), "LC_ALL": "C"}
    result = fresh("nnvet", "bisect", "--good", "v1", "train.py", folder=tmp_path, env=env)

    assert result.status == 2
    assert "not a git repository" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_interrupt_leaves_nothing_behind(repository, number):
    waiting = "import time\nprint('started', flush=True)\ntime.sleep(300)\n"
    history(repository, GOOD, waiting, BAD)
    before = repository.state()
    command = [sys.executable, "-m", "nnvet", "bisect", "--good", "HEAD~2", "train.py"]

    with subprocess.Popen(
        command,
        cwd=repository.root,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: [signal.signal(one, signal.SIG_DFL) for one in (number, signal.SIGINT)],
    ) as process:
        assert b"started\n" in process.stdout
        process.send_signal(number)

    assert process.returncode == -signal.SIGINT
    assert repository.state() == before


def test_bisect_finds_the_commit_that_computes_something_else(repository):
    sources = [OLD, SAME, WRONG, "# A later change.\n" + WRONG.replace("20", "30")]
    commits = [repository.commit("Change", {"train.py": source}) for source in sources]
    file = repository.root.parent / "report.json"

    words = ("--json", file, "--good", commits[0], "train.py", "2")
    result = fresh("nnvet", "bisect", *words, folder=repository.root)

    report = json.loads(file.read_text())
    assert report["findings"][0]["evidence"]["commit"] == commits[2]
    assert cause_of(report) == ("train.py", 4)
    assert "4 | spread = rows.var(axis=0)" in result.stderr
