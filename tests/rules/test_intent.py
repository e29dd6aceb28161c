"""Where the evidence cannot tell a fault from intent, there is a note at most."""

import pytest
from harness.cases import internal_failures, watched

TORCH = """
import torch
import copy
import torch.nn.functional as F
from torch import nn
torch.manual_seed(0)
net, fixed, last = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
optimizer = torch.optim.Adam(nn.ModuleList([{held}]).parameters())
{then}
for x in torch.randn(12, 16, 4):
    optimizer.zero_grad()
    ({loss}).backward()
    optimizer.step()
"""
NETWORKS = {
    "a random projection": ("net, last", "", "F.mse_loss(last(fixed(net(x))), x)"),
    "a random teacher": ("net, last", "", "F.mse_loss(last(net(x)), fixed(net(x)))"),
    "a fixed judge": ("net", "", "F.softplus(fixed(net(x))).mean()"),
    "a judge with one answer": ("net", "", "F.mse_loss(fixed(net(x)), torch.ones(16, 4))"),
    "a target network": (
        "net",
        "net.target = copy.deepcopy(net)",
        "F.mse_loss(net(x), x + 0.9 * net.target(x.flip(0)))",
    ),
    "a prior": ("net, fixed", "", "F.mse_loss(net(x) + 3 * fixed(x).detach(), x)"),
}

JAX = "import jax, timeit\nfrom time import perf_counter as now\nx = jax.numpy.ones(8)\n"
TIMED = {
    "between readings": "x.at[0].set(2)\nstart = now()\nfor _ in range(3):\n"
    "    x.at[0].set(2)\nprint(now() > start, x)",
    "kept in a name": "start = now()\ny = x.at[0].set(2)\nprint(now() > start, x)",
    "by timeit": "def once():\n    x.at[0].set(2)\nseconds = timeit.timeit(once, number=3)",
    "by a helper": "def bench(f):\n    start = now()\n    f()\n    return now() - start\n"
    "bench(lambda: x.at[0].set(2))",
    "in a timer": "class Timer:\n    def __enter__(self): self.start = now()\n"
    "    def __exit__(self, *_): pass\nwith Timer():\n    x.at[0].set(2)",
}


def severities(source, folder):
    result, report = watched(source, folder)
    assert result.status in (0, 1), result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    assert not internal_failures(report)
    return [finding["severity"] for finding in report["findings"]]


@pytest.mark.parametrize("name", NETWORKS)
def test_network_that_may_be_fixed_on_purpose_is_a_note(name, tmp_path):
    held, then, loss = NETWORKS[name]
    assert severities(TORCH.format(held=held, then=then, loss=loss), tmp_path) == ["note"]


@pytest.mark.parametrize("name", TIMED)
def test_update_that_is_only_timed_is_a_note(name, tmp_path):
    assert set(severities(JAX + TIMED[name], tmp_path)) == {"note"}


def test_update_that_is_dropped_amid_timed_work_is_an_error(tmp_path):
    work = "start = now()\nfor _ in range(3):\n    x.at[0].set(2)\n    x = x / 2\nend = now()"
    assert severities(JAX + work, tmp_path) == ["error"]


def test_checks_with_nothing_to_look_at_are_not_passed(tmp_path):
    source = "import torch\nw = torch.ones(3, requires_grad=True)\nw.square().sum().backward()\n"
    _, report = watched(source, tmp_path)

    names = {check["name"] for check in report["checks"] if check["status"] == "passed"}
    assert "gradient-flow" in names
    assert names.isdisjoint({"optimizer-coverage", "loss-inputs", "graph-lifetime", "scales"})
