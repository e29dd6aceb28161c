"""The step that is saved at a NaN."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness.cases import watched
from safetensors import safe_open
from safetensors.numpy import load_file

# The released version saved it from this script. Never write it again: users have such files.
RELEASED = Path(__file__).with_name("version-1") / "step.safetensors"
TRAINING = """\
import torch

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.05)
for step in range(4):
    x = torch.full((2, 4), 2.0 - step)
    loss = model(x.sqrt()).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / ".nnvet").mkdir()  # as the released version left it
    watched(TRAINING, folder)
    return folder


def test_it_has_the_layout_of_version_1(folder):
    (file,) = folder.glob(".nnvet/step-*")

    with safe_open(file, "numpy") as now, safe_open(RELEASED, "numpy") as released:
        assert now.metadata() == released.metadata()
        assert now.keys() == released.keys()
    for name, array in load_file(RELEASED).items():
        np.testing.assert_allclose(load_file(file)[name], array, rtol=1e-5)


def test_git_ignores_it(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)

    added = subprocess.check_output(["git", "add", "-A", "--dry-run"], cwd=folder, text=True)

    assert "report.json" in added
    assert ".nnvet" not in added


COMPLEX = {
    "torch": TRAINING.replace("Linear(4, 1)", "Linear(4, 1, dtype=torch.complex128)").replace(
        "model(x.sqrt())", "model(x.sqrt().double() * (1 + 2j)).abs()"
    ),
    "jax": """\
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)

@jax.jit
def step(w, x):
    loss, slope = jax.value_and_grad(lambda w: jnp.abs(w * jnp.sqrt(x)).sum())(w)
    return w - 0 * slope, loss

w = jnp.full(3, 1 + 2j)
for number in range(4):
    w, loss = step(w, jnp.full(3, 2.5 - number))
""",
}


@pytest.mark.parametrize(("name", "key"), [("torch", "model_0/weight"), ("jax", "w")])
def test_complex128_is_saved_as_pairs(name, key, tmp_path):
    _, report = watched(COMPLEX[name], tmp_path)

    with safe_open(tmp_path / report["findings"][0]["evidence"]["saved"], "numpy") as saved:
        assert key in json.loads(saved.metadata()["complex128"])
        weight = saved.get_tensor(key).view(np.complex128)[..., 0]
    assert weight.shape == {"torch": (1, 4), "jax": (3,)}[name]
    assert name == "torch" or weight.tolist() == [1 + 2j] * 3
