"""Starts `nnvet` or a plain script in a process of its own."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TIMEOUT_S = 300
# One thread each: results repeat exactly, and parallel tests do not crowd each other out.
ENV = {"OMP_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONHASHSEED": "0"}
# What a program that imports the key will need, and what is safe to import before a fork.
PRELOADS = {
    "torch": ["torch", "torch._dynamo"],
    "transformers": ["torch", "transformers.modeling_utils", "transformers.generation.utils"],
    "diffusers": ["torch", "diffusers.models.modeling_utils"],
    "lightning": ["lightning"],
    "torch_geometric": ["torch_geometric"],
    "e3nn": ["e3nn.o3"],
    "jax": ["jax"],
    **{
        name: ["flax.linen", "flax.nnx", "equinox", "optax"]
        for name in ("flax", "equinox", "optax")
    },
    "tensorflow": ["tensorflow"],
}


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def printed(self):
        """`stdout` without the greetings of some versions of Gloo, which mingle at random."""
        return self.stdout.splitlines()[self.stdout.count("[Gloo]") :]


def fresh(*command, folder, env=None, stdin=""):
    """Run `nnvet ...` or `python ...` in a new interpreter, exactly as a user would."""
    program, *arguments = map(str, command)
    start = [sys.executable, *(["-m", "nnvet"] if program == "nnvet" else [])]
    done = subprocess.run(
        [*start, *arguments],
        cwd=folder,
        env={**os.environ, **ENV, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def forked(*command, folder, source="import torch", env=None):
    """Like `fresh`, but with the libraries that `source` imports already loaded."""
    imported = set(re.findall(r"^(?:import|from) (\w+)", source, re.MULTILINE))
    backend = (env or {}).get("KERAS_BACKEND")
    # Keras reads its back end as it is imported, and TensorFlow imports Keras.
    if not hasattr(os, "fork") or "KERAS_BACKEND" in source:
        return fresh(*command, folder=folder, env=env)
    modules = [name for key in PRELOADS if key in imported for name in PRELOADS[key]]
    if backend:
        # Seeding Keras imports TensorFlow on every back end.
        seeds = "set_random_seed" in source
        modules = ["keras", *(["tensorflow"] if seeds else []), *modules]
    server = _server(tuple(dict.fromkeys(modules)), backend)
    with tempfile.TemporaryDirectory() as scratch:
        stdout, stderr = Path(scratch, "out"), Path(scratch, "err")
        request = {
            "command": [str(word) for word in command],
            "folder": str(folder),
            "env": env or {},
            "stdout": str(stdout),
            "stderr": str(stderr),
            "timeout": TIMEOUT_S,
        }
        print(json.dumps(request), file=server.stdin, flush=True)
        return Result(int(server.stdout.readline()), stdout.read_text(), stderr.read_text())


@cache
def _compile_cache():
    """Most of a JAX program's time goes into compiling what its twin has compiled already."""
    folder = tempfile.mkdtemp(prefix="nnvet-jax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return {"JAX_COMPILATION_CACHE_DIR": folder, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


@cache
def _server(modules, backend):
    env = {"KERAS_BACKEND": backend} if backend else _compile_cache()
    return subprocess.Popen(
        [sys.executable, str(Path(__file__).with_name("forker.py")), *modules],
        env={**os.environ, **ENV, **env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
