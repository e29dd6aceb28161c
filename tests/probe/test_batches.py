"""What the probes are told of a script's batches, on each framework."""

import json
import textwrap

import pytest
from harness.cases import KERAS_BACKENDS
from harness.launch import forked

# Runs script.py with one probe, which describes each stream's second batch.
DRIVER = """
import json
from nnvet.tools.probe.batches import Batches
from nnvet.adapters import frameworks
from nnvet.adapters.calls import Calls
from nnvet.hooks.patches import Patches
from nnvet.runner.session import Session
from nnvet.tools.probe.base import Watched
import runpy

def describe(stream):
    batch = stream.kept[-1]
    losses = [[one.kind, list(one.target.shape), one.ignored] for one in batch.losses]
    inputs = [list(one.shape) for one in batch.inputs.values()]
    return [stream.training, stream.count, inputs, losses]

session = Session()
session.start()
calls, patches = Calls(session.record, lambda call: batches.heard(call)), Patches()
frameworks.listen(calls, patches)
batches = Batches(Watched(session.record, calls, patches, None))
runpy.run_path("script.py")
failures = [check.detail for check in session.record.checks.values() if check.is_blind]
print(json.dumps(failures or [describe(stream) for stream in batches.streams]))
"""
DATA = """
import numpy as np
rng = np.random.default_rng(0)
x, y = rng.normal(size=(16, 5)).astype("float32"), rng.integers(3, size=16)
"""


def streams(source, folder, env=None):
    source = DATA + textwrap.dedent(source)
    (folder / "script.py").write_text(source)
    (folder / "driver.py").write_text(DRIVER)
    result = forked("python", "driver.py", folder=folder, source=source, env=env)
    assert result.status == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def test_stock_loss_and_an_accuracy_with_gradients_on(tmp_path):
    source = """
    import torch
    from torch import nn
    x, y = torch.tensor(x), torch.tensor(y)
    body, head, criterion = nn.Linear(5, 4), nn.Linear(4, 3), nn.CrossEntropyLoss(ignore_index=7)
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], 0.1)
    for _ in range(50):
        optimizer.zero_grad()
        criterion(head(body(x[:8])), y[:8]).backward()
        optimizer.step()
    print((head(body(x[10:])).argmax(1) == y[10:]).sum())
    """
    assert streams(source, tmp_path) == [
        [True, 50, [[8, 5]], [["cross_entropy", [8], 7]]],
        [False, 1, [[6, 5]], [["eq", [6], None]]],
    ]


def test_loss_by_hand(tmp_path):
    source = """
    import torch
    x = torch.tensor(x)
    model = torch.nn.Linear(5, 2)
    for _ in range(10):
        (model(x) - x[:, :2].sin()).square().mean().backward()
    """
    assert streams(source, tmp_path) == [[True, 10, [[16, 5]], [["sub", [16, 2], None]]]]


def test_labels_among_the_inputs(tmp_path):
    source = """
    import torch
    class Model(torch.nn.Embedding):
        def forward(self, ids, labels):
            logits = super().forward(ids)[:, :-1].flatten(0, 1)
            return torch.nn.functional.cross_entropy(logits, labels[:, 1:].flatten())
    model, ids = Model(3, 3), torch.tensor(y).view(2, 8)
    for _ in range(40):
        model(ids=ids, labels=ids.clone()).backward()
    """
    assert streams(source, tmp_path) == [[True, 40, [[2, 8]], [["cross_entropy", [14], -100]]]]


@pytest.mark.parametrize("compiler", ["jax.jit", ""])
def test_jax_step(compiler, tmp_path):
    source = f"""
    import jax
    import optax
    params = {{"w": jax.numpy.ones((5, 3)), "b": jax.numpy.zeros(3)}}
    def loss(params, x, y):
        logits = x @ params["w"] + params["b"]
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()
    def step(params, x, y):
        return jax.tree.map(lambda p, g: p - g, params, jax.grad(loss)(params, x, y))
    step = {compiler}(step)
    for _ in range(5):
        params = step(params, x[:8], y[:8])
    print(jax.jit(loss)(params, x[10:], y[10:]))
    """
    assert streams(source, tmp_path) == [
        [True, 5, [[8, 5]], [["cross_entropy", [8], None]]],
        [False, 1, [[6, 5]], [["cross_entropy", [6], None]]],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("backend", KERAS_BACKENDS)
def test_keras_fit(backend, tmp_path):
    source = """
    import keras
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3)])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(True, ignore_class=2))
    model.fit(x, y, batch_size=4, validation_split=0.25, epochs=2, verbose=0)
    """
    batch = [[[4, 5]], [["cross_entropy", [4], 2]]]
    found = streams(source, tmp_path, {"KERAS_BACKEND": backend})
    assert found == [[True, 6, *batch], [False, 2, *batch]]
