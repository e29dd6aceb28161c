"""The search against a crash, run without the sandbox, which `test_command` covers."""

import json
import sys
from textwrap import dedent

import numpy as np
import pytest
from harness.launch import forked

from nnvet.model.findings import Finding, Severity
from nnvet.model.location import Span
from nnvet.tools.fix.behaviour import BATCH, INDEPENDENT, Behaviour
from nnvet.tools.fix.verdict import Candidate, Survivor, Tally
from nnvet.tools.fix.wording import unproved

DRIVER = """\
import json
from pathlib import Path
from nnvet.runner.script import Target
from nnvet.source.edits import edited
from nnvet.tools.fix.live import LiveScript
from nnvet.tools.fix.search import Leads, Progress, Search

tally = Progress()
Search(LiveScript(Target("script.py").execute, lambda: None), Leads(), tally).run(250)
is_proved = bool(tally.standing) and not tally.doubt
source = Path("script.py").read_text()
print(json.dumps({
    "proved": edited(source, tally.standing[0].candidate.edits) if is_proved else None,
    "failings": tally.standing[0].failings if tally.standing else None,
    "standing": [one.candidate.edits[0].text for one in tally.standing],
    "objections": [tally.objection_to(one) for one in tally.survivors],
}))
"""
TORCH = """\
import torch
from torch import nn


class Mixer(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, 1, width))
        self.up = nn.Linear(width, hidden)
        self.down = nn.Linear(hidden, width)

    def forward(self, x, mask):
        start = self.start.expand(len(x), -1, -1)
        kept = x * mask.unsqueeze(-1)
        joined = torch.cat((start, kept), dim=1)
        raised = self.up(joined).relu()
        return self.down(raised)


torch.manual_seed(0)
model = Mixer(6, 10)
x, mask = torch.randn(3, 7, 6), torch.rand(3, 7)
loss = (model(x, mask)[:, 1:] - x).square().mean()
loss.backward()
print(loss.item())
"""
FLAX = """\
import flax.linen as nn
import jax
import jax.numpy as jnp


class Gate(nn.Module):
    @nn.compact
    def __call__(self, x):
        scale = self.param("scale", nn.initializers.ones, x.shape[-1])
        scores = jnp.einsum("bqd,bkd->bqk", x * scale, x)
        weights = jax.nn.softmax(scores / 1000)
        x += self.param("shift", nn.initializers.normal(), 6)
        return jnp.einsum("bqk,bkd->bqd", weights, x)


x = jnp.arange(126.0).reshape(3, 7, 6)
y, _ = jax.jit(Gate().init_with_output)(jax.random.key(0), x)
print(float(y.mean()))
"""
HEADS = """\
import jax
import jax.numpy as jnp


@jax.jit
def attend(x):
    q = jnp.reshape(jnp.sin(x), (5, 7, 3, 4)).swapaxes(1, 2)
    k = jnp.reshape(jnp.tanh(x), (5, 7, 3, 4)).swapaxes(1, 2)
    v = jnp.reshape(jnp.cos(x), (5, 7, 3, 4)).swapaxes(1, 2)
    return q @ k.mT @ v


print(float(attend(jnp.arange(420.0).reshape(5, 7, 12)).std()))
"""
KERAS = """\
import keras
import numpy as np


class Scale(keras.Layer):
    def build(self, shape):
        self.gain = self.add_weight((shape[-1],), "ones")

    def call(self, x):
        return x * self.gain

    def compute_output_shape(self, shape):
        return shape


model = keras.Sequential([keras.Input((7, 6)), Scale()])
print(model.predict(np.ones((3, 7, 6)), verbose=0).mean())
"""
GRAPH = """\
import tensorflow as tf


@tf.function
def weighted(errors, weights):
    return tf.stack([tf.reduce_sum(errors, axis=-1), weights])


given = tf.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]), tf.constant([1.0, 2.0, 3.0])
print(weighted(*given).numpy().sum())
"""


def searched(folder, source):
    (folder / "script.py").write_text(source)
    (folder / "driver.py").write_text(DRIVER)
    result = forked("python", "driver.py", folder=folder, source=source)
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("right", "wrong", "source"),
    [
        ("nn.Linear(hidden, width)", "nn.Linear(width, hidden)", TORCH),
        ("torch.cat(", "torch.stack(", TORCH),
        ("self.down(raised)", "self.down(joined)", TORCH),
        ("x.shape[-1]", "x.shape[1]", FLAX),
    ],
    ids=["sizes", "function", "variable", "flax"],
)
def test_a_slip_is_undone(tmp_path, right, wrong, source):
    assert searched(tmp_path, source.replace(right, wrong))["proved"] == source


def test_an_op_is_added_to_a_tracer_and_no_reshape_stands_in_for_it(tmp_path):
    found = searched(tmp_path, HEADS.replace(".swapaxes(1, 2)\n    return", "\n    return"))

    assert found["standing"][0] == "jnp.reshape(jnp.cos(x), (5, 7, 3, 4)).swapaxes(1, 2)"
    assert "(5, 3, 7, 4)" not in found["standing"]


TRAINING = """\
def train(model, rows):
    for x, mask in rows:
        loss = (model(x, mask)[:, 1:] - x).square().mean()
        loss.backward()
    print(loss.item())


torch.manual_seed(0)
model, data = Mixer(6, 10), (torch.randn(3, 7, 6), torch.rand(3, 7))
"""
WAYS_TO_RUN = {
    "compiled": 'train(torch.compile(model, backend="eager"), [data])',
    "scripted": "train(torch.jit.script(model), [data])",
    "thread": """
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor(1).submit(train, model, [data]).result()
        """,
    "workers": """
        class Rows(torch.utils.data.Dataset):
            def __getitem__(self, index):
                with torch.no_grad():
                    return model(*data)[:, 1:], data[1]
        train(model, torch.utils.data.DataLoader(Rows(), None, sampler=[0], num_workers=1))
        """,
    "step": """
        class Task:
            def step(self, x, mask):
                return (model(x, mask)[:, 1:] - x).square().mean()
        print(Task().step(*data).item())
        """,
}


@pytest.mark.parametrize("way", WAYS_TO_RUN)
def test_a_slip_is_undone_however_the_model_is_run(tmp_path, way):
    source = TORCH.partition("torch.manual_seed")[0] + TRAINING + dedent(WAYS_TO_RUN[way]) + "\n"

    found = searched(tmp_path, source.replace("self.down(raised)", "self.down(joined)"))

    assert (found["proved"], found["failings"]) == (source, [])


def test_layers_that_are_numbered_anew_do_not_keep_the_search_from_running(tmp_path):
    found = searched(tmp_path, KERAS.replace("shape[-1]", "shape[-2]"))

    assert (found["proved"], found["failings"]) == (KERAS, [])


@pytest.mark.slow
def test_a_slip_in_a_graph_is_undone(tmp_path):
    found = searched(tmp_path, GRAPH.replace("axis=-1", "axis=0"))

    assert (found["proved"], found["failings"]) == (GRAPH, [])


@pytest.mark.slow
def test_an_edit_reaches_a_function_that_autograph_rewrites(tmp_path):
    driver = """\
        from nnvet.model.changes import EditSource
        from nnvet.model.location import Span
        from nnvet.runner.script import Target
        from nnvet.tools.fix.live import LiveScript
        script = LiveScript(Target("script.py").execute, lambda: None)
        script.run()
        with script.editing([EditSource(Span(script.file, 6, 6, 21, 34), "tf.reduce_max")]):
            script.run()
        """
    (tmp_path / "script.py").write_text(GRAPH)
    (tmp_path / "driver.py").write_text(dedent(driver))

    result = forked("python", "driver.py", folder=tmp_path, source=GRAPH)

    assert result.stdout.split() == ["27.0", "18.0"], result.stderr


def test_an_edit_that_only_avoids_the_fault_is_refused(tmp_path):
    source = """\
        import numpy as np
        total = 0.0
        for step in [0, 1][:2]:
            total += np.linalg.inv(np.zeros((3, 3)))[step, step]
        print(total)
        """
    found = searched(tmp_path, dedent(source))

    assert found["proved"] is None
    assert "only by keeping code from running" in found["objections"]


def test_the_data_is_not_resized_to_fit(tmp_path):
    source = """\
        import numpy as np
        def model(x):
            return x + x.T
        print(model(np.ones((3, 7))))
        """
    found = searched(tmp_path, dedent(source))

    assert found["proved"] is None or "(3, 7)" in found["proved"]
    assert "only by resizing the data" in found["objections"]


def test_the_users_own_check_is_not_bent(tmp_path):
    source = """\
        import numpy as np
        x = np.load(__file__ + ".npy")
        if x.shape[1] != 3:
            raise ValueError("three channels are needed")
        print(x.mean())
        """

    np.save(tmp_path / "script.py.npy", np.ones((2, 4)))

    assert searched(tmp_path, dedent(source))["proved"] is None


@pytest.mark.parametrize(
    ("cost", "doubt"), [(2, ""), (4, "the model then mixed the samples of a batch")]
)
def test_only_a_likely_edit_may_leave_the_samples_mixed(cost, doubt):
    mixing = Behaviour("", True, holds={(BATCH, 4): True, (INDEPENDENT, 0): False})
    survivor = Survivor(Candidate((), Span("script.py", 1), cost, ""), mixing)

    assert Tally(survivors=[survivor]).doubt == doubt


def test_dropout_does_not_hide_that_samples_stay_independent(tmp_path):
    source = TORCH.replace(".relu()", ".relu()\n        raised = self.drop(raised)").replace(
        "        self.up =", "        self.drop = nn.Dropout()\n        self.up ="
    )

    found = searched(tmp_path, source.replace("torch.cat(", "torch.stack("))

    assert (found["proved"], found["failings"]) == (source, [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the limit")
def test_an_edit_cannot_take_all_the_memory(tmp_path):
    source = """\
        import numpy as np
        import psutil
        from nnvet.tools.fix.live import limit_memory
        limit_memory()
        np.ones(1000)
        np.empty(psutil.virtual_memory().available * 3 // 4, np.uint8)
        """
    (tmp_path / "script.py").write_text(dedent(source))

    result = forked("python", "script.py", folder=tmp_path, source="")

    assert "MemoryError: Unable to allocate" in result.stderr


@pytest.mark.parametrize(("cost", "line"), [(4, 2), (5, 1)])
def test_an_unlikely_edit_does_not_clear_the_stated_cause(cost, line):
    stated = Finding("shape-mismatch", Severity.ERROR, "", Span("script.py", 1))
    survivor = Survivor(Candidate((), Span("script.py", 2), cost, ""), Behaviour("", True))

    assert unproved(stated, Tally(survivors=[survivor], reached=0), "an error").cause.line == line
