"""A rehearsal leaves the user's files as they were, and the script cannot tell."""

import json
from functools import partial
from pathlib import Path

import pytest
from harness.launch import forked, fresh

from nnvet.engine.sandbox import seccomp

nnvet = partial(forked, "nnvet", source="")
SHUFFLE = Path(__file__).with_name("scripts") / "shuffle_files.py"

WRITERS = """\
import gzip, logging, sqlite3, tarfile, threading, zipfile
import h5py, numpy as np, nnvet, pyarrow as pa, pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file

x = np.arange(3.0)
np.save("old/x.npy", x), np.savez("old/x.npz", x=x), np.savetxt("old/x.txt", x)
x.tofile("old/x.bin")
np.memmap("old/x.map", mode="w+", shape=3)[:] = 1
save_file({"x": x}, "old/x.safetensors")
pq.write_table(pa.table({"x": x}), "old/x.parquet")
with h5py.File("old/x.h5", "w") as file:
    file["x"] = x
with gzip.open("old/x.gz", "wt"), zipfile.ZipFile("old/x.zip", "w"), tarfile.open("old/x.tar", "w"):
    logging.basicConfig(filename="old/x.log")
sqlite3.connect("old/new.db").execute("create table runs (loss)")
thread = threading.Thread(target=lambda: open("old/x.json", "w").close())
thread.start(), thread.join()
nnvet.save_checkpoint({"x": x}, "end", folder="old")

print(np.load("old/x.npy"), np.loadtxt("old/x.txt"), load_file("old/x.safetensors")["x"])
print(h5py.File("old/x.h5")["x"][:], nnvet.load_checkpoint("old").state["x"])
"""
SUFFIXES = "npy npz txt bin map safetensors parquet h5 gz zip tar log json"


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def rehearse(tmp_path):
    """Runs a script beside earlier results, and holds that nothing there has changed."""
    project, temporary = tmp_path / "project", tmp_path / "temporary"
    (project / "old").mkdir(parents=True)
    temporary.mkdir()
    for suffix in SUFFIXES.split():
        (project / "old" / f"x.{suffix}").write_text("precious")

    def run(source, *flags, command="preflight"):
        (project / "script.py").write_text(source)
        before, report = files_in(project), tmp_path / "report.json"
        words = (command, "--json", report, *flags, "script.py")
        result = nnvet(*words, folder=project, env={"TMPDIR": str(temporary)})
        assert files_in(project) == before
        assert not files_in(temporary)
        checks = json.loads(report.read_text())["checks"]
        return result, {check["name"]: check["detail"] for check in checks}

    return run


@pytest.mark.parametrize("command", ["preflight", "profile"])
def test_libraries_write_to_scratch_and_read_it_back(rehearse, command):
    result, _ = rehearse(WRITERS, command=command)

    assert (result.status, result.stdout.count("[0. 1. 2.]")) == (0, 5), result.stderr


def test_random_file_operations_behave_as_on_the_real_files(tmp_path):
    for number in range(20):
        case = tmp_path / f"case-{number}"
        (case / "run" / "deep").mkdir(parents=True)
        for name in ("a", "run/a", "run/deep/a"):
            (case / name).write_text(f"old {name}")
        (case / "link").symlink_to("run" if number % 2 else "a")
    before = files_in(tmp_path)

    rehearsed = nnvet("profile", SHUFFLE, folder=tmp_path)
    assert files_in(tmp_path) == before
    real = fresh("python", SHUFFLE, folder=tmp_path)

    assert (rehearsed.status, real.status) == (0, 0)
    assert rehearsed.stdout.splitlines() == real.stdout.splitlines()


def test_spawned_worker_and_exit_handler_write_to_scratch(rehearse):
    result, _ = rehearse(
        "import atexit, multiprocessing, pathlib\n"
        "log = pathlib.Path('old/x.log')\n"
        "log.write_text(__name__)\n"
        "if __name__ == '__main__':\n"
        "    atexit.register(log.write_text, 'goodbye')\n"
        "    worker = multiprocessing.get_context('spawn').Process()\n"
        "    worker.start(), worker.join()\n"
        "    print(worker.exitcode, log.read_text())\n"
    )

    assert result.stdout == "0 __mp_main__\n"


def test_commands_run_for_their_effect_are_held_back(rehearse):
    result, checks = rehearse(
        "import os, subprocess\n"
        "print(subprocess.check_output(['echo', 'asked'], text=True), end='')\n"
        "subprocess.run(['cp', 'script.py', 'old/x.txt'], check=True)\n"
        "os.system('rm -r old')\n"
        "os.mkdir('old')\n"
    )

    assert result.stdout == "asked\n"
    assert checks["commands"] == "not run: `cp` at script.py:3 and `rm` at script.py:4"
    assert "it needs what `rm` does" in checks["short-run"]
    assert result.status == 0


@pytest.mark.parametrize(
    "call",
    [
        "os.system('mkdir -p \"new one/deep\"')",
        "subprocess.run(['mkdir', '-p', 'new one/deep'], check=True)",
    ],
)
def test_folder_from_a_mkdir_command_is_in_the_scratch_folder(rehearse, call):
    result, checks = rehearse(f"import os, subprocess\n{call}\nopen('new one/deep/a', 'w')\n")

    assert (result.status, "commands" in checks) == (0, False)
    assert checks["short-run"].startswith("ran to the end")


@pytest.mark.parametrize("command", ["preflight", "profile"])
@pytest.mark.parametrize(
    "ending", ["raise SystemExit(3)", "exit('bad')", "{}['key']", "import os; os._exit(3)"]
)
def test_script_that_fails_is_never_clean(command, ending, tmp_path):
    (tmp_path / "script.py").write_text(ending)
    result = nnvet(command, "--json", "report.json", "script.py", folder=tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())

    assert (report["outcome"], report["findings"][0]["code"]) == ("failed", "rehearsal-failed")
    assert report["verdict"].startswith(("no-go", "the script failed"))
    assert result.status == (3 if "3" in ending else 1)


@pytest.mark.skipif(not seccomp.is_available(), reason="this system has no fence")
def test_script_that_is_killed_leaves_no_scratch_folder_and_no_earlier_report(rehearse, tmp_path):
    rehearse("")
    result, _ = rehearse("import os\nopen('old/x.txt', 'w').close()\nos.kill(os.getpid(), 9)\n")

    assert result.status == -9
    assert json.loads((tmp_path / "report.json").read_text())["outcome"] == "running"


@pytest.mark.skipif(not seccomp.is_available(), reason="this system has no fence")
def test_native_writes_are_blocked_and_listed(rehearse):
    result, checks = rehearse(
        "import ctypes, io\n"
        "print(ctypes.CDLL(None).rename(b'old', b'older'))\n"
        "io.FileIO('old/x.bin', 'wb')\n"
    )

    assert result.stdout == "-1\n"
    assert "a change to old/x.bin was blocked" in checks["short-run"]
    assert checks["blocked-changes"] == "refused: a change to old and a change to old/x.bin"


def test_script_is_not_over_until_its_threads_are(rehearse):
    source = "import threading\nthreading.Thread(target=threading.Event().wait).start()\n"
    result, _ = rehearse(source, "--seconds", "1")

    assert result.stderr.splitlines()[-1].startswith("no-go")


def test_deadline_ends_a_script_that_waits_and_says_where(rehearse):
    source = "import time\nopen('old/x.txt', 'w').close()\ntime.sleep(300)\n"
    result, checks = rehearse(source, "--seconds", "2")

    assert "it was stopped after 2 s" in checks["short-run"]
    assert result.stderr.splitlines()[-1].startswith("no-go")


def test_only_writable_folders_and_download_caches_are_written_in_earnest(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "pyproject.toml").write_text('[tool.nnvet]\nwritable = ["cache"]')
    (tmp_path / "script.py").write_text(
        "import os\nos.makedirs('cache', exist_ok=True)\n"
        "open('cache/a', 'w').close()\nopen('b', 'w').close()\n"
        "os.mkdir('home/hub'), open('home/hub/a', 'w').close(), open('home/b', 'w').close()\n"
    )
    nnvet("preflight", "script.py", folder=tmp_path, env={"HF_HOME": str(tmp_path / "home")})

    written = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("[ab]")}
    assert written == {"cache/a", "home/hub/a"}
