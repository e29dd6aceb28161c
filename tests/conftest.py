"""Tests that run a framework in their own process get one thread too, as launched programs do."""

import compileall
import os
import shutil
import subprocess
import sys
from functools import cache

import pytest
from harness.launch import ENV

import nnvet

pytest.register_assert_rewrite("harness.cases")

os.environ.update(ENV)
# Where PYTHONDONTWRITEBYTECODE is set, each launched program would spend a second on this.
compileall.compile_dir(nnvet.__path__[0], quiet=1)


@cache
def _has_gpu():
    asked = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return bool(shutil.which("nvidia-smi")) and not subprocess.call([sys.executable, "-c", asked])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("no GPU")
