"""Paths that resolve alike on a laptop and in the cloud, from any working directory."""

import os
import sys
from pathlib import Path

from nnvet.config import Config, find_root, load_config
from nnvet.machine.host import chosen_folder, find_host
from nnvet.model.errors import InputError
from nnvet.source.frames import is_users

HOSTED_DATA = (Path("/kaggle/input"), Path("/datasets"), Path("/storage/data"))


def data_path(name: str | os.PathLike[str] = "") -> Path:
    """Where the input `name` is; if it is nowhere yet, where it belongs."""
    config, inner = project_config(), _relative(name)
    if chosen := chosen_folder(config, "data-dir"):
        return chosen / inner
    storage = find_host(config).storage
    folders = [config.root / "data", (storage or config.root) / "data", *HOSTED_DATA]
    found = (folder / inner for folder in folders if (folder / inner).exists())
    return next(found, folders[1] / inner)


def output_path(name: str | os.PathLike[str] = "") -> Path:
    """Where to write `name`. Its folder is made; so is `name` itself, if it ends in a slash."""
    path = outputs_folder(project_config()) / _relative(name)
    is_folder = not os.path.basename(name)  # noqa: PTH119 (a Path drops the slash)
    (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
    return path


def outputs_folder(config: Config) -> Path:
    return chosen_or_lasting_outputs(config) or config.root / "outputs"


def chosen_or_lasting_outputs(config: Config) -> Path | None:
    storage = find_host(config).storage
    return chosen_folder(config, "output-dir") or (storage and storage / "outputs")


def project_config() -> Config:
    """That of the running script's project or, failing that, of the working directory's."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return load_config(find_root(Path(script).parent) if script and is_users(script) else None)


def _relative(name: str | os.PathLike[str]) -> Path:
    path = Path(name)
    if path.anchor or ".." in path.parts:
        raise InputError(f"{name} must be a name inside the folder, such as 'run1/loss.csv'")
    return path
