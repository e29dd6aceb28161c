"""The step that is saved at a NaN."""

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
