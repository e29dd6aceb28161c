"""Under `nnvet run`, a script behaves as it does under `python`."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from harness.launch import forked, fresh

NOTHING_SEEN = re.compile(r"nnvet: not checked: run: no training step or model call was seen.*\n")
SCRIPTS = {
    "signal handlers": "import signal; print([*map(signal.getsignal, signal.valid_signals())])",
    "identity": """
import os, sys
print(sys.argv, __name__, __file__, sys.path[0], __package__, __spec__, os.getcwd())
print(sorted(globals()))
""",
    "standard input": "import sys; print(sys.stdin.read().upper())",
    "exit status": "import sys; print('before'); sys.exit(7)",
    "exit message": "import sys; sys.exit('went wrong')",
    "exit handler": "import atexit; word = 'last'; atexit.register(lambda: print(word))",
    "thread outlives the script": """
import threading, time
threading.Thread(target=lambda: (time.sleep(0.2), print('late'))).start()
""",
    "pickled class": """
import pickle
class Point: pass
print(type(pickle.loads(pickle.dumps(Point()))))
""",
    "fork and spawn": """
import multiprocessing
def square(n): return n * n
if __name__ == '__main__':
    for method in ('fork', 'spawn'):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(square, range(4)))
""",
    "warning": "import warnings; warnings.warn('careful')",
    "no framework": "import sys; print({'torch', 'jax', 'keras', 'numpy'} & set(sys.modules))",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_cannot_tell(name, tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job/script.py").write_text(SCRIPTS[name])
    words = ["job/script.py", "--json", "-m", "two words"]

    watched = fresh("nnvet", "run", *words, folder=tmp_path, stdin="typed")

    watched.stderr = NOTHING_SEEN.sub("", watched.stderr)
    assert watched == fresh("python", *words, folder=tmp_path, stdin="typed")


def test_module_runs_as_under_python(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__init__.py").write_text("print('imported once')")
    (tmp_path / "package/train.py").write_text(
        "import sys; print(sys.argv, sys.path[0], __name__, __package__, __spec__.name)"
    )
    words = ["-m", "package.train", "--help"]

    watched = fresh("nnvet", "run", *words, folder=tmp_path)

    watched.stderr = NOTHING_SEEN.sub("", watched.stderr)
    assert watched == fresh("python", *words, folder=tmp_path)


@pytest.mark.parametrize("source", ["def f():\n    {}['key']\nf()", "if True print(1)"])
def test_unexplained_crash_keeps_its_traceback_and_gets_one_line(source, tmp_path):
    (tmp_path / "script.py").write_text(source)

    watched = fresh("nnvet", "run", "script.py", folder=tmp_path)

    *traceback, last = watched.stderr.rstrip().splitlines()
    assert watched.status == 1
    assert traceback == fresh("python", "script.py", folder=tmp_path).stderr.splitlines()
    assert "cannot explain" in last


def test_traceback_through_torch_has_no_frame_of_nnvet(tmp_path):
    source = "import torch\ntorch.nn.Sequential(torch.nn.Linear(2, 3))(torch.ones(4, 5))"
    (tmp_path / "script.py").write_text(source)

    watched = forked("nnvet", "run", "script.py", folder=tmp_path)

    frames = [line for line in watched.stderr.splitlines() if line.startswith("  File ")]
    assert "script.py" in frames[0]
    assert all("/torch/" in frame for frame in frames[1:])


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["absent.py"], "absent.py"),
        (["-m", "absent"], "absent"),
        (["--json", "script.py/report.json", "script.py"], "report.json"),
        (["--fail-on", "sometimes", "script.py"], "sometimes"),
    ],
)
def test_wrong_call_is_refused_before_the_script_starts(words, named, tmp_path):
    (tmp_path / "script.py").write_text("print('started')")

    result = fresh("nnvet", "run", *words, folder=tmp_path)

    assert (result.status, result.stdout) == (2, "")
    assert named in result.stderr


def test_sigterm_during_the_report_waits_for_it(tmp_path):
    (tmp_path / "script.py").write_text("""
import signal, sys, torch
class Terminating:
    def write(self, text):
        signal.raise_signal(signal.SIGTERM)
        return sys.__stderr__.write(text)
    def __getattr__(self, name):
        return getattr(sys.__stderr__, name)
weight = torch.ones(4, 1, requires_grad=True)
((torch.rand(8, 4) @ weight - torch.rand(8)) ** 2).mean().backward()
sys.stderr = Terminating()
""")

    result = forked("nnvet", "run", "--json", "report.json", "script.py", folder=tmp_path)

    assert result.status == -signal.SIGTERM
    assert result.stderr.count("[silent-broadcast]") == 1
    assert len(json.loads((tmp_path / "report.json").read_text())["findings"]) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_signal_ends_a_native_call_that_holds_the_gil(number, tmp_path):
    (tmp_path / "script.py").write_text("print('ready', flush=True); sum(range(10**15))")
    with subprocess.Popen(
        [sys.executable, "-m", "nnvet", "run", "script.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            process.send_signal(number)
            assert process.wait(timeout=120) == -number
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_gives_the_report_so_far(number, tmp_path):
    (tmp_path / "script.py").write_text("""
import time, torch
weight = torch.ones(4, 1, requires_grad=True)
((torch.rand(8, 4) @ weight - torch.rand(8)) ** 2).mean().backward()
print('ready', flush=True)
time.sleep(600)
""")
    with subprocess.Popen(
        [sys.executable, "-m", "nnvet", "run", "--json", "report.json", "script.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner in the background of a shell hands down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "ready\n"
        os.kill(process.pid, number)
        _, stderr = process.communicate(timeout=120)

    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert process.returncode == -number
    assert [finding["code"] for finding in findings] == ["silent-broadcast"]
    assert "silent-broadcast" in stderr
