"""No failure of a hook reaches the script, and a hooked function passes for its original."""

import gc
import json
import weakref
from contextlib import suppress
from pathlib import Path

import pytest
from harness.cases import watched
from harness.launch import forked

from nnvet.hooks.around import Hooks
from nnvet.model.findings import Status
from nnvet.model.record import Record

HERE = Path(__file__).parent
TRAININGS = [
    ("torch", None),
    ("jax", None),
    pytest.param("tensorflow", None, marks=pytest.mark.slow),
    pytest.param("keras", "torch", marks=pytest.mark.slow),
]


def drive(driver, framework, backend, folder):
    file = HERE / "trainings" / f"in_{framework}.py"
    env = {"KERAS_BACKEND": backend} if backend else {}
    result = forked("python", HERE / driver, file, folder=folder, source=file.read_text(), env=env)
    assert result.status == 0, result.stderr[-4000:]
    return result, file.read_text().splitlines()


@pytest.mark.parametrize(("framework", "backend"), TRAININGS)
def test_failure_in_any_function_is_recorded_and_changes_nothing(framework, backend, tmp_path):
    _, source = drive("injection.py", framework, backend, tmp_path)

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["failed"] > 50
    assert (summary["changed"], summary["unrecorded"]) == (0, [])
    # The watch goes on: a fault that follows the failures is still located.
    assert all(line and source[line - 1].endswith("# cause") for line in summary["lines"])


@pytest.mark.parametrize(("framework", "backend"), TRAININGS)
def test_every_replacement_passes_for_its_original(framework, backend, tmp_path):
    *differences, count = drive("walk_patches.py", framework, backend, tmp_path)[
        0
    ].stdout.splitlines()

    assert differences == []
    assert int(count) > 15


def twice(proceed, *args):
    proceed(*args)
    proceed(*args)


def swallowing(proceed, *args):
    with suppress(Exception):
        proceed(*args)
    return "something else"


def failing_after(proceed, *args):
    try:
        proceed(*args)
    finally:
        raise KeyError


@pytest.mark.parametrize(
    ("around", "fails"),
    [
        (lambda *_: None, False),
        (swallowing, False),
        (lambda: 0, True),
        (twice, True),
        (failing_after, True),
    ],
)
def test_original_runs_once_and_its_outcome_stands(around, fails):
    record, calls = Record(), []

    def original(divisor):
        calls.append(divisor)
        return 6 / divisor

    hooked = Hooks(record).around("check", around)(original)

    assert hooked(2) == 3
    with pytest.raises(ZeroDivisionError):
        hooked(0)
    assert calls == [2, 0]
    assert [check.status for check in record.checks.values()] == [Status.NOT_CHECKED] * fails


def test_caught_error_keeps_no_argument_alive():
    """A script that catches "out of memory" tries again at once."""
    hooked, argument = Hooks(Record()).around("check", swallowing)(lambda thing: 1 / 0), set()
    reference = weakref.ref(argument)
    gc.disable()
    try:
        with suppress(ZeroDivisionError):
            hooked(argument)
        del argument
        assert reference() is None
    finally:
        gc.enable()


def test_replaced_functions_are_scripted_traced_compiled_and_sent_to_workers(tmp_path):
    (tmp_path / "script.py").write_text("""
import numpy as np, torch
from torch import nn
from torch.nn.utils import clip_grad_norm_

class Rows(torch.utils.data.Dataset):
    convert = torch.from_numpy
    def __init__(self):
        self.held = torch.from_numpy, clip_grad_norm_, nn.Module.eval
    def __len__(self):
        return 1
    def __getitem__(self, index):
        return self.convert(np.ones(2)) + self.held[0](np.ones(2))

def quiet(x):
    with torch.no_grad():
        y = x + len(x)
    torch.autograd.backward([(x * y).sum()])
    return y

def step(x, array):
    return nn.functional.relu(model(x + torch.from_numpy(array))).sum()

if __name__ == "__main__":
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(2, 2)), torch.ones(2, requires_grad=True)
    print(torch.jit.script(quiet)(x), torch.jit.script(model)(x))
    print(torch.fx.symbolic_trace(model).code)
    print(torch.compile(step, backend="eager", fullgraph=True)(x, np.ones(2, "float32")))
    print(list(torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context="spawn")))
""")

    plain = forked("python", "script.py", folder=tmp_path)
    result = forked("nnvet", "run", "script.py", folder=tmp_path)

    assert plain.status == 0, plain.stderr
    assert (result.status, result.stdout) == (0, plain.stdout), result.stderr


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("torch._C._is_any_autocast_enabled", []),
        ("torch._C._dynamo.eval_frame._FrameAction", ["torch.compile"]),
        ("torch.utils.data.dataloader._BaseDataLoaderIter", ["batches"]),
    ],
)
def test_missing_private_name_costs_at_most_one_check(name, lost, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import nnvet, torch
del {name}
with nnvet.watch(json="report.json"):
    torch.log(torch.nn.Linear(2, 1)(torch.ones(4, 2)) - 10).mean().backward()
""")

    forked("python", "script.py", folder=tmp_path)

    report = json.loads((tmp_path / "report.json").read_text())
    assert [finding["cause"]["line"] for finding in report["findings"]] == [5]
    assert [check["name"] for check in report["checks"] if check["status"] != "passed"] == lost


@pytest.mark.slow
def test_tensorflow_1_session_passes_no_check(tmp_path):
    source = """
import tensorflow as tf
import jax
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    print(session.run(tf.math.log(tf.constant(-1.0))))
"""
    result, report = watched(source, tmp_path)

    assert "passed" not in {check["status"] for check in report["checks"]}
    assert "TensorFlow 1 Session" in result.stderr
