"""A script that skips a bad batch and goes on ends as under python, whatever its model touches."""

import textwrap

import pytest
from harness.cases import internal_failures, plain, watched

SCRIPT = """
import collections, csv, functools, itertools, logging, os, pathlib, queue, random, sys, threading
import numpy as np
import torch
from torch import nn
torch.manual_seed(0); random.seed(0); np.random.seed(0)
{before}
class Net(nn.Module):
    shared = []
    calls = 0
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)
        self.kept = KEPT
    def forward(self, x):
{touch}
        return self.layer(x.log())
model = Net()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(12):
    x = torch.rand(8, 4) + 0.1
    x[0, 0] *= -1 if step in (5, 11) else 1
    loss = model(x).square().mean()
    if torch.isfinite(loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(model.layer.weight.tolist(), torch.rand(1), random.random(), np.random.rand())
print({show})
"""
LOG = "open('log').read()"
# What is made first, what `forward` does, and what is shown at the end.
UNDONE = {
    "generators": (
        "KEPT = [np.random.default_rng(0), random.Random(0), torch.Generator().manual_seed(0)]",
        "self.kept[0].normal(); self.kept[1].random(); torch.rand(1, generator=self.kept[2])",
        "KEPT[0].normal(), KEPT[1].random(), torch.rand(1, generator=KEPT[2])",
    ),
    "global-streams": (
        "from numpy.random import normal as draw; import random as other; KEPT = None",
        "draw(); other.random(); torch.rand(1)",
        "",
    ),
    "globals": (
        "KEPT, count, seen = None, 0, collections.defaultdict(list)",
        "global count; count += 1; seen['sizes'].append(len(x))",
        "count, seen",
    ),
    "class-attributes": (
        "KEPT = None",
        "type(self).calls += 1; self.shared.append(1)",
        "Net.calls, Net.shared",
    ),
    "closure": (
        "def make():\n  n = 0\n  def tick():\n    nonlocal n; n += 1; return n\n  return tick\n"
        "KEPT = make()",
        "self.kept()",
        "KEPT()",
    ),
    "nested-objects": (
        "class Meter:\n  __slots__ = ('n', 'last')\n"
        "KEPT = ({'a': Meter()},); KEPT[0]['a'].n = 0; KEPT[0]['a'].last = collections.deque()",
        "meter = getattr(self, 'ke' + 'pt')[0]['a']; meter.n += 1; meter.last.append(meter.n)",
        "KEPT[0]['a'].n, KEPT[0]['a'].last",
    ),
    "arrays": (
        "KEPT, counts, total = torch.zeros(2), np.zeros(2), torch.zeros(())",
        "self.kept[0] += 1; counts[1] += 1; total.add_(1)",
        "KEPT, counts, total",
    ),
    "weights-set-anew": (
        "KEPT = None",
        "self.layer.weight.data = self.layer.weight.data * 0.9",
        "",
    ),
    "opened-file": ("KEPT = None", "with open('log', 'a') as f: f.write('a')", LOG),
    "path": (
        "KEPT = pathlib.Path('log'); KEPT.write_text('')",
        "os.makedirs('d', exist_ok=True); self.kept.write_text(self.kept.read_text() + 'a')",
        LOG,
    ),
    "open-file": ("KEPT = open('log', 'w', 1)", "self.kept.write('a'); print(file=KEPT)", LOG),
    "logging": (
        "KEPT = logging.basicConfig(filename='log', filemode='w')",
        "logging.warning('a'); sys.stdout.write('b')",
        LOG,
    ),
    "queue": ("KEPT = queue.Queue()", "self.kept.put(1)", "KEPT.qsize()"),
    "thread": (
        "KEPT = []",
        "one = threading.Thread(target=lambda: print(KEPT.append(1))); one.start(); one.join()",
        "KEPT",
    ),
    "pool": (
        "import concurrent.futures; KEPT = []; pool = concurrent.futures.ThreadPoolExecutor(1)",
        "pool.submit(lambda: KEPT.append(1)).result()",
        "KEPT",
    ),
}
REFUSED = {
    "iterator": ("KEPT = itertools.count()", "next(self.kept)", "KEPT"),
    "generator": ("KEPT = (n for n in range(99))", "next(self.kept)", "next(KEPT)"),
    "weights": ("KEPT = None", "self.layer.weight.data.mul_(0.9)", ""),
    "descriptor": (
        "KEPT = os.open('log', os.O_WRONLY | os.O_CREAT | os.O_TRUNC)",
        "try: os.write(self.kept, b'a')\nexcept BaseException: pass",
        LOG,
    ),
    "writer": ("KEPT = csv.writer(open('log', 'w', 1))", "self.kept.writerow([1])", LOG),
    "waiting": (
        "KEPT = []",
        "done = threading.Event(); threading.Thread(target=done.set).start(); done.wait()",
        "",
    ),
}


def finding_of_unchanged_run(parts, folder):
    before, touch, show = parts
    source = SCRIPT.format(before=before, touch=textwrap.indent(touch, " " * 8), show=show)
    (folder / "plain").mkdir()
    expected = plain(source, folder / "plain")
    result, report = watched(source, folder)

    assert expected.status == 0, expected.stderr
    assert result.stdout == expected.stdout
    assert not internal_failures(report)
    [finding] = report["findings"]
    return finding, source.splitlines().index("        return self.layer(x.log())") + 1


@pytest.mark.parametrize("name", UNDONE)
def test_what_can_be_undone_is_replayed(name, tmp_path):
    finding, line = finding_of_unchanged_run(UNDONE[name], tmp_path)

    assert (finding["cause"] or {}).get("line") == line, finding["evidence"]


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_undone_is_not(name, tmp_path):
    finding, _ = finding_of_unchanged_run(REFUSED[name], tmp_path)

    assert finding["cause"] is None
    assert "--rerun" in finding["fix"]


def test_data_set_is_left_as_it_was(tmp_path):
    source = """
import numpy as np
import torch
torch.manual_seed(0)
class Rows(torch.utils.data.Dataset):
    rows, noise = torch.rand(64, 4) + 0.1, np.random.default_rng(0)
    rows[61, 1] = -1
    reads = [{"count": 0} for _ in rows]
    def __len__(self):
        return 64
    def __getitem__(self, index):
        self.reads[index]["count"] += 1
        return self.rows[index].log() + self.noise.normal()
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for epoch in range(2):
    for x in torch.utils.data.DataLoader(Rows(), 8):
        loss = model(x).square().mean()
        if torch.isfinite(loss):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
print(model.weight.tolist(), Rows.reads)
"""
    result, report = watched(source, tmp_path)

    assert result.stdout == plain(source, tmp_path).stdout
    assert report["findings"][0]["cause"]["line"] == 13


@pytest.mark.slow
def test_python_in_a_tf_function_runs_as_seldom_as_without_nnvet(tmp_path):
    source = """
import tensorflow as tf
weight, traces = tf.Variable([[1.0]]), []
@tf.function
def train(x):
    traces.append(1)
    with open("log", "a") as log:
        log.write("traced")
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.math.log(x) @ weight)
    weight.assign_sub(0.01 * tape.gradient(loss, weight))
    return loss
for step in range(6):
    train(tf.fill([2, 1], 3.5 - step))
print(traces, open("log").read())
"""
    result, report = watched(source, tmp_path)

    assert result.stdout == "[1] traced\n"
    assert report["findings"][0]["cause"]["line"] == 10


def test_jax_callback_is_not_called_again(tmp_path):
    source = """
import jax, jax.numpy as jnp
calls = []
def on_host(x):
    calls.append(1)
    return x
@jax.jit
def train(w, x):
    x = jax.pure_callback(on_host, x, x)
    loss, slope = jax.value_and_grad(lambda w: (jnp.log(x) * w).mean())(w)
    return w - 0.01 * slope, loss
w = jnp.ones(2)
for step in range(8):
    w, loss = train(w, jnp.full(2, 3.5 - step))
print(float(loss), len(calls))
"""
    result, report = watched(source, tmp_path)

    assert result.stdout == "nan 8\n"
    assert report["findings"][0]["cause"]["line"] == 10
