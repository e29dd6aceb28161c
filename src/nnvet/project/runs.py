"""A run is one script with its arguments. Each has a folder of its own for checkpoints."""

import difflib
import hashlib
import json
import os
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from nnvet.analysis.wording import listed
from nnvet.config import find_root
from nnvet.model.errors import InputError
from nnvet.report.masking import masked

VERSION = 1
_RECORD = "run.json"
# A launcher gives each rank of one run its own.
_RANK = re.compile(r" --local[-_]rank[= ]\d+")


@dataclass(frozen=True)
class Run:
    command: str
    folder: Path

    def record(self) -> None:
        """Make the folder, with a note by which people and other scripts can tell whose it is."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if _recorded_in(self.folder) is None:
            note = json.dumps({"version": VERSION, "command": self.command})
            (self.folder / _RECORD).write_text(note + "\n", encoding="utf-8")


def this_run(home: Path) -> Run:
    """It is the same under `python` and `nnvet run`, and after the project has been moved."""
    script, arguments = _script_and_arguments()
    name, project = "interactive", ""
    if script:
        root = find_root(script.parent) or script.parent
        name = script.relative_to(root).as_posix()
        # Several projects may share one folder for their outputs.
        project = "" if home.resolve().is_relative_to(root) else root.name
    command = _RANK.sub("", shlex.join([name, *arguments]))
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        command += f" (task {task})"
    digest = hashlib.sha256(os.fsencode(f"{project}\0{command}")).hexdigest()
    return Run(masked(command), home / f"{Path(name).stem[:60]}-{digest[:10]}")


def recorded(home: Path) -> list[Run]:
    return [run for folder in sorted(home.glob("*/")) if (run := _recorded_in(folder))]


def named(name: str, home: Path) -> Run:
    """By its folder's name, its command, or as much of the command's start as tells it apart."""
    runs, wanted = recorded(home), masked(name)
    exact = [run for run in runs if wanted in (run.command, run.folder.name)]
    found = exact or [run for run in runs if run.command.startswith(f"{wanted} ")]
    if len(found) == 1:
        return found[0]
    choices = listed(f"`{run.command}` ({run.folder.name})" for run in found or runs)
    problem = "names several runs" if found else "names no run that has saved a checkpoint"
    raise InputError(f"`{wanted}` {problem}; {home} holds {choices or 'none'}")


def nearest(run: Run, others: list[Run]) -> Run:
    return max(
        others, key=lambda one: difflib.SequenceMatcher(a=run.command, b=one.command).ratio()
    )


def _recorded_in(folder: Path) -> Run | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return Run(str(json.loads((folder / _RECORD).read_bytes())["command"]), folder)
    return None


def _script_and_arguments() -> tuple[Path | None, list[str]]:
    main = vars(sys.modules["__main__"])
    if not (file := main.get("__file__")):
        # A kernel's own arguments change at each start.
        notebook = main.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
        return (Path(notebook).resolve() if Path(notebook).is_file() else None), []
    module = getattr(main.get("__spec__"), "name", "").removesuffix(".__main__")
    # Not `sys.argv` if it can be helped: scripts and argument parsers change that.
    for position, (before, word) in enumerate(pairwise(sys.orig_argv), 2):
        if Path(word).name == Path(file).name or (before, word) == ("-m", module):
            return Path(file).resolve(), sys.orig_argv[position:]
    return Path(file).resolve(), sys.argv[1:]
