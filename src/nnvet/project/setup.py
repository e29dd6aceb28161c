"""The first lines of a script or notebook, the same on every machine."""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

from nnvet.config import Config
from nnvet.hooks.imports import when_imported
from nnvet.model.errors import InputError
from nnvet.project.paths import project_config

_BACKENDS = ("jax", "numpy", "openvino", "tensorflow", "torch")
_TF_LOG_LEVEL = 2  # errors only


def setup(
    *, backend: str | None = None, seed: int | None = None, disable_jit: bool | None = None
) -> Path:
    """Prepare the process, before any framework is imported; returns the project's root.

    An argument overrides the environment, which overrides `[tool.nnvet]`.
    """
    config = project_config()
    for key, advice in config.unknown().items():
        warnings.warn(f"tool.nnvet.{key} is not a setting: {advice}", stacklevel=2)
    for folder in (config.root / "src", config.root):
        if folder.is_dir() and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    if late := set_variables(config, backend):
        warnings.warn(
            f"nnvet.setup() was called too late: {'; '.join(late)}. Call it before you import a "
            "framework; in a notebook, restart the kernel first.",
            stacklevel=2,
        )
    if config.get("disable-jit", bool) if disable_jit is None else disable_jit:
        when_imported("jax", _disable_jit)
    seed = config.get("seed", int) if seed is None else seed
    if seed is not None:
        _seed_everything(seed)
    return config.root


def set_variables(config: Config, backend: str | None = None) -> list[str]:
    """Set what frameworks read from the environment; returns what came too late."""
    return [*_choose_backend(backend, config), *_quieten_and_spare_memory(config)]


def _choose_backend(asked: str | None, config: Config) -> list[str]:
    backend = asked or os.environ.get("KERAS_BACKEND") or config.get("keras-backend", str)
    if not backend:
        return []
    if backend not in _BACKENDS:
        raise InputError(f"the Keras back end is one of {', '.join(_BACKENDS)}, not {backend!r}")
    os.environ["KERAS_BACKEND"] = backend
    if "keras" not in sys.modules:
        return []
    from nnvet.adapters.keras.tools.state import backend as running

    return [f"Keras already runs on {running()}, not on {backend}"] * (running() != backend)


def _quieten_and_spare_memory(config: Config) -> list[str]:
    level = config.get("tf-log-level", int)
    grow = config.get("gpu-memory-growth", bool) is not False
    variables = {
        "TF_CPP_MIN_LOG_LEVEL": str(_TF_LOG_LEVEL if level is None else level),
        "TF_FORCE_GPU_ALLOW_GROWTH": str(grow).lower(),
        "XLA_PYTHON_CLIENT_PREALLOCATE": str(not grow).lower(),
    }
    unset = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(unset)
    early = [name for name in ("keras", "tensorflow", "jax") if name in sys.modules]
    if not (unset and early):
        return []
    return [f"{early[0]} is already imported, so the log level and GPU memory growth may not apply"]


def _disable_jit() -> None:
    from nnvet.adapters.jax.tools.state import disable_jit

    disable_jit()


def _seed_everything(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be from 0 to 2**32 - 1, not {seed}")
    # Not at the top: without a seed, setup() leaves NumPy for the script to import.
    from nnvet.adapters.frameworks import FRAMEWORKS
    from nnvet.adapters.state import PLAIN

    def seed_framework(name: str) -> None:
        FRAMEWORKS[name].state().seed(seed)

    PLAIN.seed(seed)
    # Keras draws its seeds from Python's generator, and JAX has no global one.
    for name in ("torch", "tensorflow"):
        when_imported(name, partial(seed_framework, name))
