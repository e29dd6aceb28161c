"""Asks each installed framework what it runs on.

Each gets a process of its own, as in a run: one may crash as it loads, and side by side they
fight over CUDA's libraries.
"""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from importlib import metadata
from importlib.util import find_spec

from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.model.machine import Framework

LONGEST_START_S = 300  # a first import from a cluster's shared disk takes minutes
_ANSWER = "nnvet:"


def installed_frameworks() -> list[Framework]:
    specs = filter(None, map(find_spec, sorted(FRAMEWORKS)))
    # A folder of the project that happens to be named `jax` has no origin.
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_ask, [spec.name for spec in specs if spec.origin]))


def _ask(name: str) -> Framework:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=LONGEST_START_S,
        )
    except subprocess.TimeoutExpired:
        return _broken(name, f"it gave no answer in {LONGEST_START_S} s")
    for line in done.stdout.splitlines():
        if line.startswith(_ANSWER):
            facts = json.loads(line.removeprefix(_ANSWER))
            return Framework(**{**facts, "devices": tuple(facts["devices"])})
    if done.returncode < 0:
        return _broken(name, f"it crashed ({signal.strsignal(-done.returncode)})")
    last_words = done.stderr.strip().rpartition("\n")[2]
    return _broken(name, last_words or f"it exited with {done.returncode}")


def _describe(name: str) -> Framework:
    try:
        return FRAMEWORKS[name].state().describe()
    except Exception as error:
        return _broken(name, f"{type(error).__name__}: {error}")


def _broken(name: str, error: str) -> Framework:
    packages = metadata.packages_distributions().get(name)
    version = metadata.version(packages[0]) if packages else "(unknown version)"
    return Framework(name, version, error=error)


if __name__ == "__main__":
    print(f"\n{_ANSWER}{json.dumps(asdict(_describe(sys.argv[1])))}", flush=True)
