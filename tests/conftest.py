"""Tests that run a framework in their own process get one thread too, as launched programs do."""

import os
import shutil
import subprocess
import sys
from functools import cache

import pytest
from harness.launch import ENV

os.environ.update(ENV)


@cache
def _has_gpu():
    asked = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return bool(shutil.which("nvidia-smi")) and not subprocess.call([sys.executable, "-c", asked])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("no GPU")
