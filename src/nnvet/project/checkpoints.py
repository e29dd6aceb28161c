"""A folder of checkpoints in which a kill or a full disk never costs the last whole one."""

import os
import platform
import re
import secrets
import shutil
import sys
import time
import warnings
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from nnvet.model.errors import InputError
from nnvet.project import checkpoint_file, retention, runs
from nnvet.project.checkpoint_file import Checkpoint, DamagedError
from nnvet.project.paths import chosen_or_lasting_outputs, outputs_folder, project_config
from nnvet.report.alerts import alert

KEEP = 3  # the newest may be damaged, or hold weights that have gone bad
_WHOLE = re.compile(r"checkpoint-(\d+)-[0-9a-f]+\.safetensors")
_PARTIAL = re.compile(r"\.partial-([0-9a-f]+)-(\d{1,9})-[0-9a-f]+")
_LONGEST_SAVE_S = 3600  # an older draft is a killed run's, even on a slow disk
Folder = str | os.PathLike[str] | None


def save_checkpoint(
    state: Any,
    stage: Any,
    metrics: Mapping[str, Any] | None = None,
    folder: Folder = None,
    *,
    keep: int | None = None,
) -> Path:
    """Save a model, or a nest of models, optimizers, arrays and plain values; returns the file.

    When this returns, the file is on disk. Only then are older ones removed: all but the last
    `keep`, the last of each named stage, and the last finite one.
    """
    config = project_config()
    keep = config.get("keep-checkpoints", int) if keep is None else keep
    if keep is not None and keep < 1:
        raise InputError(f"at least 1 checkpoint must be kept, not {keep}")
    if not isinstance(metrics, Mapping | None):
        raise InputError(f"metrics must be a dict of names, not a {type(metrics).__name__}")
    run = runs.this_run(_all_runs()) if folder is None else None
    home = run.folder if run else Path(folder or "").expanduser()
    if run and not chosen_or_lasting_outputs(config):
        warnings.warn(
            f"no persistent storage was found, so checkpoints go to the local folder {home}; "
            "name a folder on a mounted drive in tool.nnvet.storage or NNVET_STORAGE",
            stacklevel=2,
        )
    try:
        if run:
            run.record()
        file = _add(home, state, stage, metrics or {})
    except OSError as error:
        message = f"cannot save a checkpoint in {home}: {error.strerror or error}"
        raise OSError(*filter(None, [error.errno, f"{message}; earlier ones are kept"])) from error
    for old in retention.surplus(_files(home), keep or KEEP):
        with suppress(OSError):  # the save has succeeded, and the next one tries again
            old.unlink()
    return file


def load_checkpoint(folder: Folder = None, *, run: str | None = None) -> Checkpoint | None:
    """The newest sound checkpoint, or None if none was ever saved. Warns of those passed over.

    `folder` may also be one checkpoint's file. Without it, the checkpoints are those of `run`, a
    command such as "train.py --lr 0.1", or else those of the command that is running.
    """
    if folder is not None and run is not None:
        raise InputError("give a checkpoint's folder or its run, not both")
    if run is not None:
        home = runs.named(run, _all_runs()).folder
    else:
        home = _own_home() if folder is None else Path(folder).expanduser()
    checkpoint, remarks = _newest_in(home)
    for remark in remarks:
        warnings.warn(remark, stacklevel=2)
    return checkpoint


def _all_runs() -> Path:
    return outputs_folder(project_config()) / "checkpoints"


def _own_home() -> Path:
    """What it has to say is no warning, since so many scripts turn warnings off."""
    shared = _all_runs()
    run = runs.this_run(shared)
    if _files(run.folder):
        return run.folder
    if _files(shared):
        alert(
            f"`{run.command}` has saved nothing, so it resumes from {shared}, where an earlier "
            "nnvet kept the checkpoints of all scripts; if they are another's, move them away"
        )
        return shared
    if others := [one for one in runs.recorded(shared) if _files(one.folder)]:
        alert(
            f"`{run.command}` has no checkpoint yet; to load another run's, name it, as in "
            f"load_checkpoint(run={runs.nearest(run, others).command!r})"
        )
    return run.folder


def _newest_in(home: Path) -> tuple[Checkpoint | None, list[str]]:
    """With what the user should know of it, and of the newer ones."""
    if home.is_file():
        return checkpoint_file.read(home), []
    history = retention.History(_files(home))
    faults = []
    for file in history.files:
        if place := history.spoilt(file).get("NaN"):
            faults.append(f"the checkpoint {file} has NaN in {place}")
            continue
        try:
            checkpoint = checkpoint_file.read(file)
        except DamagedError as damage:
            if not os.path.lexists(file):  # a running job has replaced it by a newer one
                return _newest_in(home)
            faults.append(str(damage))
            continue
        remarks = [f"{fault}; using {file.name} instead" for fault in faults]
        return checkpoint, [*remarks, *history.doubts(file)]
    if faults:
        raise DamagedError(f"no whole checkpoint is left: {'; '.join(faults)}")
    return None, []


def _files(home: Path) -> list[Path]:
    return [file for _, file in _numbered(home)] if home.exists() else []


def _numbered(home: Path) -> list[tuple[int, Path]]:
    """Newest first. The order is the numbers', since clocks and copies change a file's time."""
    matches = ((_WHOLE.fullmatch(file.name), file) for file in home.iterdir())
    return sorted(((int(match[1]), file) for match, file in matches if match), reverse=True)


def _add(home: Path, state: Any, stage: Any, metrics: Mapping[str, Any]) -> Path:
    home.mkdir(parents=True, exist_ok=True)
    for leftover in filter(_is_abandoned, home.iterdir()):
        shutil.rmtree(leftover, ignore_errors=True)
    # Two processes that save at once take the same number, but not the same tag.
    tag = secrets.token_hex(3)
    # A folder, because safetensors makes a temporary file of its own beside its target.
    partial = home / f".partial-{_host_tag()}-{os.getpid()}-{tag}"
    partial.mkdir()
    try:
        written = partial / "checkpoint"
        checkpoint_file.write(written, state, stage, metrics)
        _sync(written, os.O_RDWR)
        with suppress(OSError):  # safetensors writes for its owner alone; a drive may have no modes
            written.chmod(partial.stat().st_mode & 0o666)
        number = 1 + max((number for number, _ in _numbered(home)), default=0)
        file = written.replace(home / f"checkpoint-{number:06}-{tag}.safetensors")
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    with suppress(OSError):  # Windows and some network drives cannot sync a folder
        _sync(home, os.O_RDONLY)
    return file


def _is_abandoned(partial: Path) -> bool:
    """Whether it is what a killed save left. Another host's processes cannot be asked."""
    match = _PARTIAL.fullmatch(partial.name)
    if not match:
        return False
    if match[1] == _host_tag() and not psutil.pid_exists(int(match[2])):
        return True
    try:
        return time.time() - partial.stat().st_mtime > _LONGEST_SAVE_S
    except FileNotFoundError:  # its save has just ended
        return False


def _host_tag() -> str:
    return f"{zlib.crc32(platform.node().encode()):x}"


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # whose fsync stops at the drive's cache
            import fcntl

            with suppress(OSError):  # not every file system has it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
