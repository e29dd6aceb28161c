"""Training is watched in whichever thread it runs, and helper threads do not disturb that."""

import json

import pytest
from harness.cases import PROGRAMS, Case, internal_failures, watched
from harness.launch import forked

LAUNCHERS = {
    "thread": "worker = Thread(target=job)\nworker.start()\nworker.join()",
    "pool": "with ThreadPoolExecutor() as pool:\n    pool.submit(job).result()",
    "polled": "(worker := Thread(target=job)).start()\nwhile worker.is_alive():\n    sleep(0.01)",
    "unjoined": "Thread(target=job).start()",
}
HEAD = """
import runpy
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from time import sleep

def job():
    runpy.run_path("program.py", run_name="__main__")
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("program", "backend", "launcher"),
    [
        ("numerics/log_of_softmax", None, "thread"),
        ("numerics/log_of_softmax", None, "unjoined"),
        ("shapes/too_few_classes", None, "thread"),
        ("shapes/too_few_classes", None, "pool"),
        ("training/zero_grad_before_step", None, "polled"),
        ("training/head_left_out_of_the_optimizer", None, "pool"),
        ("jax/norm_gradient", None, "thread"),
        ("jax/bias_for_inputs", None, "pool"),
        slow("tf/late_log", None, "thread"),
        slow("tf/broadcast_loss", None, "pool"),
        slow("keras/sqrt_gradient", "torch", "thread"),
        slow("keras/sqrt_gradient", "jax", "pool"),
    ],
)
def test_fault_in_a_thread_is_located(program, backend, launcher, tmp_path):
    case = Case(PROGRAMS / f"{program}.py", backend)
    (tmp_path / "program.py").write_text(case.faulty)
    (tmp_path / "main.py").write_text(HEAD + LAUNCHERS[launcher])

    command = ("nnvet", "run", "--json", "report.json", "main.py")
    result = forked(*command, folder=tmp_path, source=case.source, env=case.env)

    report = json.loads((tmp_path / "report.json").read_text())
    assert [f["code"] for f in report["findings"]][:1] == [case.field("expect")], result.stderr
    assert report["findings"][0]["cause"]["line"] in case.cause_lines
    assert not internal_failures(report) and not unwatched(report)
    assert "nnvet/adapters" not in result.stderr


def unwatched(report):
    return [check["detail"] for check in report["checks"] if check["name"] == "threads"]


TRAINING = """
import queue, threading
import torch
from torch import nn

def train(batches, after_step=lambda loss: None):
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    for x in batches:
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        after_step(loss.detach())

def start(target, *args):
    thread = threading.Thread(target=target, args=args)
    thread.start()
    return thread

def noise(steps):
    return (torch.randn(8, 4) for _ in range(steps))
"""


@pytest.mark.parametrize("call", ["job()", "start(job).join()"])
def test_prefetching_and_logging_threads_leave_the_watch_with_the_trainer(call, tmp_path):
    source = f"""{TRAINING}
batches, losses = queue.Queue(2), queue.Queue()
encoder = nn.Linear(4, 4).requires_grad_(False)

def prefetch():
    for x in torch.utils.data.DataLoader(torch.randn(400, 4), 8):
        batches.put(encoder(nn.Tanh()(x)))
    batches.put(None)

def log():
    while (loss := losses.get()) is not None:
        loss.item()

def job():
    start(prefetch), start(log)
    train(iter(batches.get, None), losses.put)
    losses.put(None)

{call}
"""
    result, report = watched(source, tmp_path)

    assert (result.stderr, report["findings"], report["training"]["steps"]) == ("", [], 50)
    assert not unwatched(report)


def test_watch_passes_on_from_one_training_to_the_next(tmp_path):
    source = f"{TRAINING}\ntrain(noise(40))\nstart(train, noise(40)).join()\n"
    source += "start(train, noise(40)).join()\ntrain(noise(40))\n"

    result, report = watched(source, tmp_path)

    assert (result.stderr, report["findings"], report["training"]["steps"]) == ("", [], 160)


def test_second_of_two_trainings_at_once_is_not_checked(tmp_path):
    source = f"""{TRAINING}
def other():
    begun.wait()
    train(noise(20))
    ended.append(True)

def after_step(loss):
    begun.set()
    while not ended:
        pass

begun, ended = threading.Event(), []
start(other)
train(noise(20), after_step)
"""
    _, report = watched(source, tmp_path)

    assert (report["findings"], report["training"]["steps"]) == ([], 20)
    assert ["while another thread was being watched" in one for one in unwatched(report)] == [True]


def test_framework_may_be_imported_by_a_thread_that_has_ended(tmp_path):
    source = "import threading\nloader = threading.Thread(target=__import__, args=['torch'])\n"
    source += f"loader.start(), loader.join()\nexec({TRAINING!r})\ntrain(noise(5))\n"

    _, report = watched(source, tmp_path)

    assert report["training"]["steps"] == 5
