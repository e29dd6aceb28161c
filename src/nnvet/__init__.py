"""nnvet finds the line that makes a neural network program wrong.

The names in `__all__` are the public interface. Importing nnvet imports no framework.

PYTEST_DONT_REWRITE: otherwise pytest warns if nnvet was imported before its plugin is loaded.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nnvet.model.errors import InputError as InputError
    from nnvet.model.errors import ShapeError as ShapeError
    from nnvet.model.findings import Finding as Finding
    from nnvet.model.findings import Report as Report
    from nnvet.notebook import load_ipython_extension as load_ipython_extension
    from nnvet.project.autosave import autosave as autosave
    from nnvet.project.checkpoints import load_checkpoint as load_checkpoint
    from nnvet.project.checkpoints import save_checkpoint as save_checkpoint
    from nnvet.project.data import load_data as load_data
    from nnvet.project.expect import expect as expect
    from nnvet.project.paths import data_path as data_path
    from nnvet.project.paths import output_path as output_path
    from nnvet.project.setup import setup as setup
    from nnvet.runner.trace import trace as trace
    from nnvet.runner.watch import watch as watch
    from nnvet.tools.equivariance import assert_equivariant as assert_equivariant
    from nnvet.tools.equivariance import check_equivariance as check_equivariance
    from nnvet.tools.probe.arrays import assert_sound_data as assert_sound_data
    from nnvet.tools.probe.learning.one_batch import assert_learns as assert_learns
    from nnvet.tools.probe.passes.assertions import assert_cache_agrees as assert_cache_agrees
    from nnvet.tools.probe.passes.assertions import assert_causal as assert_causal
    from nnvet.tools.probe.passes.assertions import assert_ignores_padding as assert_ignores_padding
    from nnvet.tools.probe.passes.assertions import assert_samples_apart as assert_samples_apart

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "Finding": "model.findings",
    "InputError": "model.errors",
    "Report": "model.findings",
    "ShapeError": "model.errors",
    "watch": "runner.watch",
    "trace": "runner.trace",
    "expect": "project.expect",
    "check_equivariance": "tools.equivariance",
    "assert_equivariant": "tools.equivariance",
    "assert_sound_data": "tools.probe.arrays",
    "assert_learns": "tools.probe.learning.one_batch",
    "assert_causal": "tools.probe.passes.assertions",
    "assert_ignores_padding": "tools.probe.passes.assertions",
    "assert_samples_apart": "tools.probe.passes.assertions",
    "assert_cache_agrees": "tools.probe.passes.assertions",
    "load_data": "project.data",
    "setup": "project.setup",
    "data_path": "project.paths",
    "output_path": "project.paths",
    "save_checkpoint": "project.checkpoints",
    "load_checkpoint": "project.checkpoints",
    "autosave": "project.autosave",
    "load_ipython_extension": "notebook",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnvet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nnvet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
