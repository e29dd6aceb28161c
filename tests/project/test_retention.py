"""No save costs another run's checkpoint, an earlier stage's, or the last finite one."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness.launch import fresh

import nnvet

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.filterwarnings("error", "ignore:no persistent storage"),
]
RELEASED = Path(__file__).with_name("version-1.safetensors")


def stages(folder="saved"):
    return [nnvet.load_checkpoint(file).stage for file in sorted(Path(folder).glob("checkpoint-*"))]


def save_each(states, **options):
    for stage, state in enumerate(states):
        nnvet.save_checkpoint(state, stage, folder="saved", **options)


@pytest.fixture
def become(project, monkeypatch):
    def become(script, *arguments):
        monkeypatch.setattr(sys.modules["__main__"], "__file__", str(project / script), False)
        monkeypatch.setattr(sys, "orig_argv", ["python", script, *arguments])
        monkeypatch.setattr(sys, "argv", [script, *arguments])

    return become


@pytest.mark.parametrize("other", [["b.py"], ["sub/a.py"], ["a.py", "--lr", "0.2"]])
def test_runs_neither_delete_nor_resume_from_each_other(become, other, capsys):
    become("a.py")
    final = nnvet.save_checkpoint({}, 9)

    become(*other)
    assert nnvet.load_checkpoint() is None
    assert "load_checkpoint(run='a.py')" in capsys.readouterr().err
    for stage in range(4):
        nnvet.save_checkpoint({}, stage)
    assert nnvet.load_checkpoint(run="a.py").path == final

    become("a.py")
    assert nnvet.load_checkpoint().path == final


def test_tasks_of_an_array_are_runs_of_their_own_but_ranks_are_not(become, monkeypatch):
    become("a.py", "--local-rank=0")
    file = nnvet.save_checkpoint({}, 0)

    become("a.py", "--local-rank=1")
    assert nnvet.load_checkpoint().path == file
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "2")
    assert nnvet.load_checkpoint() is None


def test_a_token_is_not_written_down(become):
    become("a.py", "--hf-token", "plainword")

    note = nnvet.save_checkpoint({}, 0).with_name("run.json").read_text()

    assert "a.py --hf-token ***" in note


def test_a_run_is_named_by_as_much_as_tells_it_apart(become):
    for rate in ("0.1", "0.15"):
        become("a.py", "--lr", rate, "--steps", "5")
        file = nnvet.save_checkpoint({}, rate)

    assert nnvet.load_checkpoint(run="a.py --lr 0.1").stage == "0.1"
    assert nnvet.load_checkpoint(run=file.parent.name).stage == "0.15"
    with pytest.raises(nnvet.InputError, match="names several runs"):
        nnvet.load_checkpoint(run="a.py")
    with pytest.raises(nnvet.InputError, match=r"names no run .* holds `a.py --lr"):
        nnvet.load_checkpoint(run="b.py")


def test_the_same_command_resumes_however_it_is_started(project):
    (project / "count.py").write_text(
        "import sys, nnvet\n"
        "last = nnvet.load_checkpoint()\n"
        "del sys.argv[1:]\n"
        "nnvet.save_checkpoint({}, last.stage + 1 if last else 0)\n"
        "print(nnvet.load_checkpoint().stage)\n"
    )
    starts = [
        ("python", "count.py"),
        ("nnvet", "run", "--json", "r.json", project / "count.py"),
        ("python", "-m", "count"),
    ]

    printed = [fresh(*start, "--lr", "1", folder=project).stdout for start in starts]

    assert printed == ["0\n", "1\n", "2\n"]


def test_the_released_default_folder_is_found_with_a_word_and_left_alone(become, project, capsys):
    old = project / "outputs/checkpoints/checkpoint-000007-abc123.safetensors"
    old.parent.mkdir(parents=True)
    shutil.copy(RELEASED, old)
    become("a.py")

    assert nnvet.load_checkpoint().path == old
    assert "the checkpoints of all scripts" in capsys.readouterr().err
    for stage in range(4):
        nnvet.save_checkpoint({}, stage, keep=1)

    assert (nnvet.load_checkpoint().stage, old.exists()) == (3, True)


@pytest.mark.parametrize(
    ("saved", "kept"),
    [
        (["pre", "pre", "tune", "tune", "tune"], ["pre", "tune"]),
        (["stage1", "stage2", "stage2"], ["stage1", "stage2"]),
        ([f"Epoch {n}" for n in range(12)], ["Epoch 11"]),
        (
            [f"{s}/step_{n}" for s in ("pre", "tune") for n in range(5)],
            ["pre/step_4", "tune/step_4"],
        ),
        ([(s, n) for s in ("pre", "tune") for n in range(3)], [("pre", 2), ("tune", 2)]),
        ([{"phase": s, "n": 0} for s in "aab"], [{"phase": "a", "n": 0}, {"phase": "b", "n": 0}]),
        ([f"loss=0.{n}" for n in range(9)], ["loss=0.6", "loss=0.7", "loss=0.8"]),
    ],
)
def test_the_last_of_each_named_stage_stays(saved, kept):
    for stage in saved:
        nnvet.save_checkpoint({}, stage, folder="saved", keep=1)

    assert stages() == kept


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "complex64"])
def test_the_last_finite_one_stays_and_is_resumed_from(dtype):
    torch = pytest.importorskip("torch")
    values = [-1.0, -2.0, *[np.nan] * 4]
    mask = np.array([0, -np.inf])
    weights = [torch.tensor([-3, value], dtype=getattr(torch, dtype)) for value in values]
    save_each([{"w": w, "mask": mask} for w in weights], keep=1)

    assert stages() == [1, 5]
    with pytest.warns(UserWarning, match="has NaN in state/w; using checkpoint-000002"):
        assert nnvet.load_checkpoint("saved").stage == 1


def test_a_released_file_counts_as_the_last_finite_one():
    Path("saved").mkdir()
    shutil.copy(RELEASED, "saved/checkpoint-000001-abc123.safetensors")

    save_each([{"arrays": [np.full((3, 2), np.nan, np.float32)]}] * 2, keep=1)

    with pytest.warns(UserWarning, match="has NaN in state/arrays/0"):
        assert nnvet.load_checkpoint("saved").stage == "epoch 3"


@pytest.mark.parametrize(
    ("states", "words"),
    [
        ([np.ones(2), np.full(2, np.inf)], "infinity in state; the last finite one is .*000001"),
        ([np.full(2, np.nan)] * 2, "has NaN in state"),
        ([np.ones(1), np.array([1, np.nan])], "has NaN in state"),
        ([[np.ones(2), np.float32(loss)] for loss in (1, np.nan)], "has NaN in state/1"),
    ],
)
def test_what_need_not_be_ruined_weights_is_loaded_with_a_warning(states, words):
    save_each(states, keep=1)

    with pytest.warns(UserWarning, match=words):
        assert nnvet.load_checkpoint("saved").stage == 1


def test_a_mask_and_a_best_loss_of_infinity_are_no_fault():
    save_each([{"mask": np.array([0, -np.inf]), "best": float("inf")}] * 3, keep=1)

    assert (stages(), nnvet.load_checkpoint("saved").stage) == ([2], 2)
