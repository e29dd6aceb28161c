"""A tool takes steps from a watched, unmodified script, which ends as it would have without it."""

import json

import pytest
from harness.launch import forked

TOOL = """
import json, runpy, sys
from nnvet.adapters import frameworks
from nnvet.adapters.calls import Calls
from nnvet.engine.capture import UnfaithfulError, run
from nnvet.hooks.patches import Patches
from nnvet.model.changes import SetInput, SetSetting
from nnvet.runner.session import Session
from nnvet.source.frames import claim_like

claim_like(__file__, frameworks.__file__)
heard, facts = [], {}

def examine(call):
    step = call.capture()
    path = [p for p, array in step.inputs.items() if array.shape == (6, 4)][0]
    plain = next(iter(run(step).values.values()))
    moved = run(step, SetInput(path, -step.inputs[path]), SetSetting("trace", True)).completed()
    facts.update(
        sort=call.sort,
        training=call.training,
        line=[span.line for span in call.site.spans if span.file.endswith("train.py")][-1],
        optimizer=type(call.optimizer).__name__,
        checked=step.is_comparable,
        is_quiet=step.noise < 1e-4,
        moves=bool(abs(next(iter(moved.values.values())) - plain).max() > 1e-3),
        has_ops=len(moved.trace.ops) > 1,
    )
    if hasattr(call.optimizer, "zero_grad"):
        def train(x):
            for _ in range(3):
                call.optimizer.zero_grad()
                (loss := call.function(x).square().mean()).backward()
                call.optimizer.step()
            return loss
        trained = call.capture(train)
        facts["learns"] = run(trained).values[0,].item() < (plain**2).mean().item()
        facts["is_quiet"] &= trained.noise == 0

def tell(call):
    if not call.args:  # a parametrization, as it is registered
        return
    heard.append(call.sort)
    if heard.count(heard[-1]) == 2 and call.sort == SORT:
        try:
            run(call.capture())
            examine(next((one for one in call.inside() if one.sort == "model"), call))
        except UnfaithfulError as error:
            facts["unfaithful"] = str(error)

SORT = sys.argv[1]
session = Session()
session.start()
frameworks.listen(Calls(session.record, tell), Patches())
runpy.run_path("train.py", run_name="__main__")
report = session.finish(True)
facts["problems"] = [finding.code for finding in report.findings]
facts["problems"] += [check.detail for check in report.checks if check.is_blind]
print(json.dumps({"calls": heard.count(SORT), **facts}))
"""

TORCH = """
import torch
from torch import nn
torch.manual_seed(0)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        first = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 8))
        self.layers = nn.Sequential(first, nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 1))
        self.calls = 0
    def forward(self, x):
        print("forward")
        self.calls += 1
        return self.layers(x.mul_(2)){extra}
model = Net()
optimizer = torch.optim.Adam(model.parameters(), 0.05)
for _ in range(3):
    loss = model(torch.randn(6, 4)).square().mean()  # here
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print([t.tolist() for t in model.state_dict().values()], model.calls, torch.rand(1))
"""
JAX = """
import functools, jax, numpy as np
{model}
def loss(params, x):
    return (apply(params, x) ** 2).mean()
{jit}
def step(params, x):
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params, x))
for n in range(3):
    params = step(params, np.random.default_rng(n).normal(size=(6, 4)).astype("float32"))  # here
print(jax.tree.leaves(params))
"""
PLAIN = "params = jax.numpy.ones((4, 1))\napply = lambda w, x: jax.nn.relu(x @ w)"
LINEN = """import flax.linen as nn
model = nn.Dense(1)
params = model.init(jax.random.key(0), np.ones((1, 4), "float32"))
apply = lambda params, x: model.apply(params, x)"""
DONATING = "@functools.partial(jax.jit, donate_argnums=0)"
NNX = """
import numpy as np, optax
from flax import nnx
class Net(nnx.Module):
    def __init__(self, rngs):
        self.layer, self.drop = nnx.Linear(4, 1, rngs=rngs), nnx.Dropout(0.2, rngs=rngs)
    def __call__(self, x):
        return self.layer(self.drop(x))
model = Net(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
@nnx.jit
def step(model, optimizer, x):
    loss, gradients = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
    optimizer.update(*[model][: hasattr(nnx, "ModelAndOptimizer")], gradients)  # from Flax 0.11
    return loss
for n in range(3):
    print(step(model, optimizer, np.random.default_rng(n).normal(size=(6, 4)).astype("f")))  # here
"""
TENSORFLOW = """
import numpy as np, tensorflow as tf
class Net(tf.Module):
    def __init__(self):
        self.w = tf.Variable(tf.ones((4, 1)))
    def __call__(self, x):
        return tf.nn.relu(x @ self.w)
model = Net()
{function}
def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    model.w.assign_sub(0.1 * tape.gradient(loss, model.w))
    return loss
for n in range(3):
    print(step(tf.constant(np.random.default_rng(n).normal(size=(6, 4)), "float32")))  # here
"""
KERAS = """
import random, keras, numpy as np
random.seed(0)
layers = [keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((4,)), *layers])
model.compile("sgd", "mse")
x = np.random.default_rng(0).normal(size=(18, 4)).astype("float32")
model.fit(x, x[:, :1], batch_size=6, shuffle=False, verbose=0)  # here
print([weight.tolist() for weight in model.get_weights()])
"""
# The script, the back end of Keras, the sort of its outermost call, and what differs from the rest.
CASES = {
    "torch": (TORCH.format(extra=""), None, "model", {"optimizer": "Adam", "learns": True}),
    "jax-eager": (
        JAX.format(model=PLAIN, jit=""),
        None,
        "differentiated",
        {"sort": "differentiated"},
    ),
    "linen": (JAX.format(model=LINEN, jit=DONATING), None, "compiled", {}),
    "nnx": (NNX, None, "compiled", {}),
    "tensorflow-eager": (TENSORFLOW.format(function=""), None, "model", {}),
    "tensorflow": (TENSORFLOW.format(function="@tf.function"), None, "compiled", {}),
    "keras-torch": (KERAS, "torch", "model", {"optimizer": "SGD"}),
    "keras-jax": (KERAS, "jax", "compiled", {"optimizer": "SGD"}),
    "keras-tensorflow": (KERAS, "tensorflow", "compiled", {"optimizer": "SGD"}),
}


def facts_of(source, backend, sort, folder):
    (folder / "train.py").write_text(source)
    (folder / "tool.py").write_text(TOOL)
    options = {"folder": folder, "source": source, "env": backend and {"KERAS_BACKEND": backend}}
    plain = forked("python", "train.py", **options)
    told = forked("python", "tool.py", sort, **options)
    assert (plain.status, told.status) == (0, 0), plain.stderr + told.stderr
    *printed, facts = told.stdout.splitlines()
    assert printed == plain.stdout.splitlines()
    return json.loads(facts)


@pytest.mark.parametrize("name", CASES)
def test_step_is_taken_from_the_script_and_leaves_no_trace(name, tmp_path):
    source, backend, sort, own = CASES[name]
    line = next(n for n, text in enumerate(source.splitlines(), 1) if text.endswith("# here"))

    assert facts_of(source, backend, sort, tmp_path) == {
        "problems": [],
        "calls": 3,
        "sort": "model",
        "training": True,
        "line": line,
        "optimizer": "NoneType",
        "checked": True,
        "is_quiet": True,
        "moves": True,
        "has_ops": True,
        **own,
    }


def test_step_that_does_not_repeat_is_unfaithful(tmp_path):
    facts = facts_of(TORCH.format(extra=" * self.calls"), None, "model", tmp_path)

    assert "when it was run again" in facts["unfaithful"]
