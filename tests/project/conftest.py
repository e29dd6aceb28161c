import os
import sys

import pytest

from nnvet.machine import host
from nnvet.project import paths

HOST_SIGNS = ("NNVET_", "KAGGLE_", "COLAB_", "PAPERSPACE_", "SLURM_")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project as the working directory, on a host with no storage, wherever tests run."""
    root = tmp_path / "thesis"
    root.mkdir()
    (root / "pyproject.toml").touch()
    monkeypatch.chdir(root)
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)
    monkeypatch.setattr(host, "MOUNTS", (tmp_path / "mount",))
    monkeypatch.setattr(paths, "HOSTED_DATA", (tmp_path / "datasets",))
    for name in [name for name in os.environ if name.startswith(HOST_SIGNS)]:
        monkeypatch.delenv(name)
    return root


@pytest.fixture
def configure(project):
    return lambda *lines: (project / "pyproject.toml").write_text(
        "\n".join(["[tool.nnvet]", *lines])
    )
