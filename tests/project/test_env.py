"""`nnvet env`."""

import json
import sys
import time
from importlib import metadata
from pathlib import Path

import pytest
from harness.launch import fresh

from nnvet.cli import main
from nnvet.machine.rules.health import judge_machine
from nnvet.model.machine import Driver, Framework, Gpu, Host, Machine
from nnvet.project import frameworks

HOUR = 3600


@pytest.fixture
def env(project, monkeypatch, capsys):
    """Runs the command in this process, as if only the named frameworks were installed."""
    monkeypatch.setattr(sys, "platform", "linux")

    def env(*installed, **variables):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.setattr(frameworks, "FRAMEWORKS", installed)
            for name, value in {**UNCHANGED, **variables}.items():
                patch.setenv(name, value)
            main(["env", "--json", "../env.json"])
        text = "".join(capsys.readouterr())
        return text if ending.value.code == 2 else json.loads(Path("../env.json").read_text())

    return env


# The command sets these where they are unset, which must not outlast a test.
UNCHANGED = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def codes(report):
    """Without the one that depends on the disk that the tests run on."""
    return [one["code"] for one in report["findings"] if one["code"] != "disk-nearly-full"]


@pytest.mark.slow
def test_it_shows_the_real_frameworks_and_the_largest_files(project, configure, monkeypatch):
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    configure('keras-backend = "jax"')
    for name, size in {"small.bin": 2000, "[big].bin": 3_000_000, ".git/pack": 4_000_000}.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes(bytes(size))

    result = fresh("nnvet", "env", "--json", "env.json", folder=project)

    report = json.loads((project / "env.json").read_text())
    found = {one["name"]: one for one in report["frameworks"]}
    assert (result.status, result.stderr) == (0, "")
    assert [one["error"] for one in found.values()] == [""] * 4
    assert found["jax"]["version"] == metadata.version("jax")
    assert "back end jax" in result.stdout
    assert [one["bytes"] for one in report["largest_files"][:2]] == [3_000_000, 2000]
    assert "3 MB  [big].bin" in result.stdout


@pytest.mark.parametrize(
    ("variables", "name", "hours"),
    [
        ({}, "local", None),
        ({"COLAB_RELEASE_TAG": "x"}, "Colab", 12),
        ({"COLAB_RELEASE_TAG": "x", "KAGGLE_KERNEL_RUN_TYPE": "Batch"}, "Kaggle", 12),
        ({"PAPERSPACE_NOTEBOOK_REPO_ID": "x"}, "Paperspace", 6),
        ({"SLURM_JOB_ID": "7"}, "Slurm", None),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_END_TIME": str(5 * HOUR)}, "Slurm", 4),
    ],
)
def test_the_host_is_known_by_its_variables(variables, name, hours, env, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: HOUR)

    report = env(**variables)

    assert report["host"]["name"] == name
    assert report["host"]["time_limit_s"] == (hours and hours * HOUR)
    assert ("no-persistent-storage" in codes(report)) == (hours in (6, 12))


def test_mounted_storage_and_a_chosen_time_limit_are_shown(env, configure, tmp_path):
    (tmp_path / "mount").mkdir()
    configure("time-limit-hours = 0.5")

    report = env(COLAB_RELEASE_TAG="x")

    assert report["host"]["storage"] == str(tmp_path / "mount/thesis")
    assert (report["host"]["time_limit_s"], codes(report)) == (1800, [])


def test_an_unknown_setting_is_a_finding_and_a_wrong_one_an_error(env, configure, project):
    configure("keep-checkpoint = 2")
    assert env()["findings"][-1]["fix"] == "write keep-checkpoints"

    configure("time-limit-hours = -1")
    assert "tool.nnvet.time-limit-hours must be above 0" in env()

    (project / "pyproject.toml").write_text("tool.nnvet = 3")
    assert "tool.nnvet must be a table" in env()


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ("raise OSError('libcudart.so: no such file')", "OSError: libcudart.so: no such file"),
        ("import os; os.kill(os.getpid(), 9)", "it crashed (Killed"),
        ("raise SystemExit('this CPU lacks AVX')", "this CPU lacks AVX"),
    ],
)
def test_a_framework_that_does_not_start_is_reported(start, reason, env, tmp_path):
    (tmp_path / "torch.py").write_text(start)

    report = env("torch", PYTHONPATH=str(tmp_path))

    assert codes(report) == ["broken-framework"]
    assert reason in report["findings"][0]["message"]


CARD, DRIVER = [Gpu("Tesla T4", 0, 0, 16 * 10**9)], Driver("535.104", (12, 2))


@pytest.mark.parametrize(
    ("framework", "changes", "expected"),
    [
        (Framework("torch", "2", ("Tesla T4",), "12.8"), {}, []),
        (Framework("keras", "3", backend="torch"), {}, []),
        (Framework("torch", "2", cuda="13.0"), {"gpus": [], "driver": None}, []),
        (Framework("torch", "2", cuda="13.0"), {}, ["driver-mismatch"]),
        (Framework("torch", "2", cuda="12.8"), {}, ["gpu-not-seen"]),
        (Framework("jax", "0.10"), {}, ["gpu-not-seen"]),
        (
            Framework("jax", "0.10"),
            {"gpus": [], "driver_error": "RM has detected an NVML/RM version mismatch."},
            ["driver-mismatch"],
        ),
        (Framework("jax", "0.10", ("Tesla T4",)), {"free_bytes": 10**8}, ["disk-nearly-full"]),
    ],
)
def test_a_machine_is_judged_by_its_readings(framework, changes, expected):
    readings = {"gpus": CARD, "driver": DRIVER, "driver_error": "", "free_bytes": 10**11, **changes}
    machine = Machine(Host("local", None, None, False), [framework], outputs=Path(), **readings)

    report = judge_machine(machine, {})

    assert [finding.code for finding in report.findings] == expected
