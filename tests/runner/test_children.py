"""Training in a child process is watched, and the child cannot tell."""

import os
import signal
import sys

import pytest
from harness.cases import internal_failures, plain, watched
from harness.launch import fresh

TRAINING = """import torch
def train(fault=""):
    torch.manual_seed(0)
    data = torch.randn(20, 8, 4)
    data[10] = data[10].log() if fault == "nan" else data[10]
    model = torch.nn.Linear(3 if fault == "crash" else 4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    for x in data:
        loss = (model(x) - x.sum(1, keepdim=fault != "silent")).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(loss.item(), flush=True)
import multiprocessing, os, signal, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
def rank(number, fault):
    train(fault)
"""
FAULTS = {
    "nan": ("non-finite-value", 5),
    "crash": ("layer-size", 6),
    "silent": ("silent-broadcast", 9),
}
PROCESS = (
    "child = multiprocessing.get_context({!r}).Process(target=train, args=[FAULT])\nchild.start()"
)
POOL = "with multiprocessing.get_context({!r}).Pool(2) as pool: pool.map(train, [FAULT])"
AGAIN = "if sys.argv[1:]: train(FAULT)\nelse: "
FORKS = {
    "process": PROCESS.format("fork") + "\nchild.join()",
    "pool": POOL.format("fork"),
    "executor": "with ProcessPoolExecutor(1) as pool: pool.submit(train, FAULT).result()",
    "bare": "if os.fork(): os.wait()\nelse: train(FAULT)",
    "bare with _exit": """if os.fork(): os.wait()
else:
    try: train(FAULT)
    except Exception: os._exit(1)
    os._exit(0)""",
}
NEW_PYTHONS = {
    "spawn": (POOL.format("spawn").replace("(2)", "(1)"), "crash"),
    "forkserver": (PROCESS.format("forkserver") + "\nchild.join()", "nan"),
    "torch": ("torch.multiprocessing.spawn(rank, [FAULT])", "crash"),
    "command": (
        AGAIN + "subprocess.run([sys.executable, '-u', __file__, 'child'], check=True)",
        "crash",
    ),
    "shell": (AGAIN + "os.system(f'cd . && {sys.executable} -m script child | cat')", "silent"),
}


def script(start, fault):
    main = start.replace("FAULT", repr(fault)).replace("\n", "\n    ")
    return f"{TRAINING}if __name__ == '__main__':\n    {main}\n"


def assert_located(start, fault, folder):
    result, report = watched(script(start, fault), folder, "--fail-on", "warning")

    [finding] = report["findings"]
    assert (finding["code"], finding["cause"]["line"]) == FAULTS[fault]
    assert finding["message"].startswith(finding["evidence"]["process"])
    assert result.status == 1
    assert result.stderr.count(f"[{finding['code']}]") == 1
    assert "src/nnvet" not in result.stderr
    assert not [check for check in report["checks"] if check["status"] != "passed"]
    assert report["outcome"] == ("failed" if fault == "crash" else "completed")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("start", FORKS)
def test_fault_in_a_fork_is_located(start, fault, tmp_path):
    assert_located(FORKS[start], fault, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("start", NEW_PYTHONS)
def test_fault_in_a_new_python_is_located(start, tmp_path):
    assert_located(*NEW_PYTHONS[start], tmp_path)


@pytest.mark.parametrize("start", FORKS)
def test_healthy_child_is_quiet_and_unchanged(start, tmp_path):
    result, report = watched(script(FORKS[start], ""), tmp_path)

    assert result == plain(script(FORKS[start], ""), tmp_path)
    assert (report["findings"], report["training"]["steps"]) == ([], 20)
    assert {check["status"] for check in report["checks"]} == {"passed"}


@pytest.mark.parametrize(
    "start", [PROCESS.format("fork"), "pool = multiprocessing.Pool(1); pool.map(train, [FAULT])"]
)
def test_child_that_is_left_to_python_s_exit_is_waited_for(start, tmp_path):
    assert_located(start, "nan", tmp_path)


def test_parent_s_news_does_not_write_over_its_child_s(tmp_path):
    start = FORKS["process"] + '\ntrain("silent"); os.kill(os.getpid(), signal.SIGKILL)'

    _, report = watched(script(start, "nan"), tmp_path, env={"TMPDIR": str(tmp_path)})

    assert {one["code"] for one in report["findings"]} == {"non-finite-value", "silent-broadcast"}


def test_task_error_that_the_script_catches_is_no_fault_and_the_watch_goes_on(tmp_path):
    start = """with multiprocessing.Pool(1) as pool:
    try: pool.apply(train, ["crash"])
    except RuntimeError: pool.apply(train, ["silent"])"""

    result, report = watched(script(start, ""), tmp_path)

    assert [finding["code"] for finding in report["findings"]] == ["silent-broadcast"]
    assert (result.status, report["outcome"]) == (1, "completed")


def test_stop_in_a_pool_ends_the_run(tmp_path):
    result, report = watched(script(FORKS["pool"], "nan"), tmp_path, "--stop")

    assert (result.status, result.stdout, report["outcome"]) == (1, "", "stopped")
    assert "Traceback" not in result.stderr


def test_job_that_is_killed_has_told_and_written_what_its_child_found(tmp_path):
    start = """if os.fork(): os.wait(); os.kill(os.getpid(), signal.SIGKILL)
train("nan"); os.kill(os.getpid(), signal.SIGKILL)"""

    result, report = watched(script(start, ""), tmp_path, env={"TMPDIR": str(tmp_path)})

    assert result.status == -signal.SIGKILL
    assert "script.py:5" in result.stderr
    assert (report["findings"][0]["cause"]["line"], report["outcome"]) == (5, "running")


def test_helpers_and_loader_workers_are_silent_and_not_traced(tmp_path):
    start = """def work(n):
    for _ in range(n): torch.ones(2) + 1
    if not n: torch.ones(2)[int("x")]
    return torch._C._len_torch_function_stack()
train()
with multiprocessing.Pool(1) as pool:
    pool.apply_async(work, [0]).wait()
    print(pool.map(work, [1000, 1], 1)[1])
print(*torch.utils.data.DataLoader([1], None, num_workers=1, collate_fn=work))"""

    result, report = watched(script(start, ""), tmp_path)

    assert result == plain(script(start, ""), tmp_path)
    assert (report["findings"], report["outcome"]) == ([], "completed")
    assert {check["status"] for check in report["checks"]} == {"passed"}


@pytest.mark.parametrize("path", [None, "extra"])
def test_child_sees_what_it_sees_under_python(path, tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/sitecustomize.py").write_text("print('customised', flush=True)")
    (tmp_path / "json.py").write_text("OWNER = 'user'")
    (tmp_path / "child.py").write_text("""import json, os, sys
print(sys.orig_argv, sys.argv, sys.path, sorted(os.environ.items()), json.OWNER, flush=True)
raise KeyError
""")
    (tmp_path / "script.py").write_text(f"""import os, subprocess, sys
env = {{"PYTHONPATH": {path!r}}} if {path!r} else {{}}
print(subprocess.run([sys.executable, "-B", "child.py", "a b"], env=env), flush=True)
subprocess.run("env", env=env)
os.system(sys.executable + " -m child")
""")

    result = fresh("nnvet", "run", "script.py", folder=tmp_path)

    expected = fresh("python", "script.py", folder=tmp_path)
    assert (result.status, result.stdout) == (0, expected.stdout)
    assert result.stderr.splitlines()[:-1] == expected.stderr.splitlines()


def test_python_that_cannot_be_watched_gets_a_line(tmp_path):
    other = os.path.realpath(sys.executable)
    if sys.prefix == sys.base_prefix:
        pytest.skip("needs a virtual environment, beside which its base is another Python")
    (tmp_path / "train.py").write_text("try: import torch\nexcept ImportError: pass")
    (tmp_path / "script.py").write_text(f"""import subprocess, sys
subprocess.run([sys.executable, "-IS", "train.py"])
subprocess.run([{other!r}, "train.py"])
""")

    result = fresh("nnvet", "run", "script.py", folder=tmp_path)

    assert "not checked: process train.py: " in result.stderr
    assert f"not checked: process {other}: " in result.stderr


@pytest.mark.slow
def test_nan_in_jax_is_located(tmp_path):
    (tmp_path / "train.py").write_text("""import jax, jax.numpy as jnp
@jax.jit
def step(w, x):
    loss, gradient = jax.value_and_grad(lambda w: ((jnp.log(x) * w) ** 2).mean())(w)
    return w - 0.01 * gradient, loss
w = jnp.ones(3)
for n in range(12):
    w, loss = step(w, jnp.full(3, 8.5 - n))
""")
    source = "import subprocess, sys\nsubprocess.run([sys.executable, 'train.py'])"

    result, report = watched(source, tmp_path)

    cause = report["findings"][0]["cause"]
    assert (result.status, cause["file"], cause["line"]) == (1, "train.py", 4)
    assert not internal_failures(report)


@pytest.mark.parametrize(
    ("code", "detail"),
    [
        ("", None),
        ("torch.ones(2) + 1", "ops were watched"),
        ("torch.ones(2, requires_grad=True).sum().backward()", "ops and gradients were watched"),
        ("train()", "ops, gradients and updates were watched"),
    ],
)
def test_torch_check_names_only_what_was_seen(code, detail, tmp_path):
    _, report = watched(TRAINING + code, tmp_path)

    assert {check["name"]: check["detail"] for check in report["checks"]}.get("torch") == detail
