"""A step that is handed in: changes, outcomes, the time limit, and keys that hold."""

import json

import numpy as np
import pytest
import torch
from harness.launch import forked
from torch import nn

from nnvet.adapters.torch.tools.subject import TorchSubject
from nnvet.engine.capture import UnavailableError, run
from nnvet.model.changes import EditSource, OpKey, ReplaceOp, SetInput, SetSetting
from nnvet.model.location import Span


def test_inputs_ops_and_settings_are_changed_by_plain_data():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.ReLU())
    nn.init.eye_(model[0].weight)
    step = TorchSubject(model, (torch.tensor([[1.0, -2.0]]),))

    without_relu = ReplaceOp((OpKey("1", "relu", 0),), source=0)
    slopes = SetSetting("gradients", {(0,): np.array([[3.0, 3.0]])})

    assert run(step).values[0,].tolist() == [[1, 0]]
    assert run(step, SetInput((0,), np.array([[5.0, 6.0]]))).values[0,].tolist() == [[5, 6]]
    assert run(step, without_relu).values[0,].tolist() == [[1, -2]]
    assert run(step, SetSetting("float64", True)).result.dtype is torch.float64
    assert run(step, slopes).gradients[0,].tolist() == [[3, 0]]
    assert "RuntimeError" in run(step, SetInput((0,), np.ones((1, 3)))).error
    assert step.noise == 0 and model[0].weight.dtype is torch.float32


@pytest.mark.parametrize(
    "change",
    [SetSetting("speed", 2), SetInput(("mask",), np.ones(1)), EditSource(Span("a.py", 1), "")],
)
def test_change_that_a_step_cannot_make_is_refused(change):
    with pytest.raises(UnavailableError):
        run(TorchSubject(torch.tanh, (torch.ones(2),)), change)


def test_float64_is_unavailable_on_a_device_without_it(monkeypatch):
    def empty_as_on_mps(*size, dtype=None, make=torch.empty, **options):
        if dtype is torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        return make(*size, dtype=dtype, **options)

    monkeypatch.setattr(torch, "empty", empty_as_on_mps)
    with pytest.raises(UnavailableError, match="has no float64"):
        run(TorchSubject(torch.tanh, (torch.ones(2),)), SetSetting("float64", True))


def test_endless_run_is_stopped_and_undone():
    turns = []

    def settle(x):
        while x.item() < 0:
            turns[:] = [1]
        return x

    step = TorchSubject(settle, (torch.ones(1),))

    assert run(step, SetInput((0,), -np.ones(1)), seconds=0.05).is_timed_out
    assert turns == [] and not run(step, SetInput((0,), np.ones(1))).error


SEEN = {}


def test_later_runs_leave_no_trace_on_branches_that_the_first_did_not_take():
    total, generator = torch.zeros(1), np.random.default_rng(0)

    class Keeper(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.best = nn.Parameter(torch.ones(1)), 0.0

        def forward(self, x):
            self.weight.data.mul_(2)
            if x.item() > 1:
                self.best = SEEN["x"] = x.item() + generator.normal()
                total.add_(x)
            return self.weight * x

    model = Keeper()
    step = TorchSubject(lambda x: model(x), (torch.ones(1),))

    results = [run(step, SetInput((0,), np.full(1, 3.0))).values[0,].item() for _ in range(2)]

    assert results == [6, 6]
    assert (model.weight.item(), model.best, total.item(), SEEN) == (1, 0, 0, {})
    assert generator.normal() == np.random.default_rng(0).normal()


def test_noise_is_what_differs_between_unchanged_runs():
    counter = iter(range(1, 9))

    assert TorchSubject(lambda x: x * next(counter), (torch.ones(1),)).noise == 0.5


KEYS = """
import json, torch
from torch import nn
from nnvet.adapters.torch.tools.subject import TorchSubject
from nnvet.engine.capture import run
from nnvet.model.changes import SetSetting
{above}
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(2, 2)
    def forward(self, x):
        return self.mix(x).tanh() * x
def model(x):
    {first}
    return blocks(x).tanh().tanh()
blocks = nn.Sequential(Block(), Block())
trace = run(TorchSubject(model, (torch.ones(1, 2),)), SetSetting("trace", True)).trace
print(json.dumps(list(trace.ops)))
"""


def test_op_keys_hold_in_another_process_and_after_an_edit(tmp_path):
    def keys(name, **parts):
        (tmp_path / name).write_text(KEYS.format(**parts))
        done = forked("python", name, folder=tmp_path)
        assert done.status == 0, done.stderr
        return [OpKey(*key) for key in json.loads(done.stdout)]

    old = keys("old.py", above="", first="pass")
    new = keys("new.py", above="\n\nwarm = torch.ones(2).tanh()\n", first="x = x * 2")

    assert old[:3] == [("0.mix", "linear", 0), ("0", "tanh", 0), ("0", "mul", 0)]
    assert old[-2:] == [("model", "tanh", 0), ("model", "tanh", 1)]
    assert new == [("model", "mul", 0), *old]
