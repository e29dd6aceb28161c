"""Which host this is, where its files last, and how long it lets a job run."""

import os
import sys
import time
from pathlib import Path

from nnvet.config import Config
from nnvet.model.machine import Host

HOUR_S = 3600
# The variable that each host sets. Kaggle's image is built on Colab's, so Kaggle comes first.
_SIGNS = {
    "KAGGLE_KERNEL_RUN_TYPE": "Kaggle",
    "COLAB_RELEASE_TAG": "Colab",
    "PAPERSPACE_NOTEBOOK_REPO_ID": "Paperspace",
    "SLURM_JOB_ID": "Slurm",
}
# Hosts that end a session after so many hours, and then wipe its disk.
_SESSION_HOURS = {"Kaggle": 12, "Colab": 12, "Paperspace": 6}
MOUNTS = (Path("/storage"), Path("/content/drive/MyDrive"), Path("/kaggle/working"))


def find_host(config: Config) -> Host:
    signs = (name for variable, name in _SIGNS.items() if variable in os.environ)
    name = next(signs, "Mac" if sys.platform == "darwin" else "local")
    return Host(name, _storage(config), _time_limit_s(name, config), name in _SESSION_HOURS)


def chosen_folder(config: Config, key: str) -> Path | None:
    """The folder that a setting such as `data-dir`, or its variable NNVET_DATA_DIR, names."""
    chosen = os.environ.get(f"NNVET_{key.upper().replace('-', '_')}") or config.get(key, str)
    return config.root / Path(chosen).expanduser() if chosen else None


def _storage(config: Config) -> Path | None:
    chosen = chosen_folder(config, "storage")
    # Making the whole path to a drive that is not mounted would fill the local disk in its name.
    if chosen and (chosen.is_dir() or os.access(chosen.parent, os.W_OK)):
        return chosen
    for mount in MOUNTS:
        if mount.is_dir() and os.access(mount, os.W_OK):
            # Projects share a mount, so each gets a folder of its own there.
            return config.root if config.root.is_relative_to(mount) else mount / config.root.name
    return None


def _time_limit_s(name: str, config: Config) -> float | None:
    hours = config.amount("time-limit-hours") or _SESSION_HOURS.get(name)
    if hours:
        return hours * HOUR_S
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    return max(int(end) - time.time(), 0) if end.isdecimal() else None
