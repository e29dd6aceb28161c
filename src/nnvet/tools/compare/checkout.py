"""Runs a script as it is at a commit, in a second working tree."""

import json
import linecache
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnvet.config import load_config
from nnvet.machine import git
from nnvet.model.errors import InputError
from nnvet.model.findings import Finding, Report
from nnvet.report import json_format
from nnvet.runner.script import Target
from nnvet.source.frames import is_users


class Checkout:
    """`tree` stands for the checkout at `root`. `copied` are files that git does not hold."""

    def __init__(self, root: Path, tree: Path, target: Target, copied: Sequence[Path] = ()) -> None:
        self.root, self.tree = root, tree
        self._config = load_config(target.folder)
        self._copied = [path.parent.resolve() / path.name for path in copied]
        for path in self._copied:
            if not path.is_relative_to(root):
                raise InputError(f"cannot copy {path}: it lies outside the repository {root}")
        if not target.is_module:
            script = Path(target.name).resolve()
            target = replace(target, name=str(self._twin(script)))
            if not Path(target.name).exists():
                self._copied.append(script)  # written to show the fault, and never committed
        self._target = target

    def _twin(self, path: Path) -> Path:
        return self.tree / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    @contextmanager
    def at(self, commit: str) -> Iterator[dict[str, Any]]:
        """Gives the arguments of a `ScriptCapture`."""
        git.git(self.tree, "checkout", "--force", "--detach", commit)
        linecache.checkcache()
        folder = self._twin(Path.cwd().resolve())
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._copied:
            self._copy_in(path)
        entries = filter(None, (*map(str, self._import_path()), os.environ.get("PYTHONPATH")))
        environment = git.environment() | {"PYTHONPATH": os.pathsep.join(entries)}
        place = {"folder": folder, "environment": environment, "config": self._config}
        yield {"target": self._target, **place}
        # What one run saved must not reach the next.
        git.git(self.tree, "reset", "--hard")
        git.git(self.tree, "clean", "-xdff")

    def link_untracked(self) -> None:
        """Such as the data. A sandbox lets no write through a link."""
        names = git.git(self.root, "ls-files", "-z", "--others", "--directory").split("\0")
        for path in (self.root / name for name in names if name and "__pycache__" not in name):
            twin = self._twin(path)
            if twin.parent.resolve().is_relative_to(self.tree) and not os.path.lexists(twin):
                twin.parent.mkdir(parents=True, exist_ok=True)
                twin.symlink_to(path)

    def _copy_in(self, path: Path) -> None:
        twin = self._twin(path)
        # A committed link in the way would lead the copy out of the tree, onto the user's files.
        for place in (*reversed(twin.parents), twin, *twin.rglob("*")):
            if place.is_symlink() and place.parent.resolve().is_relative_to(self.tree):
                place.unlink()
        try:
            twin.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, twin, dirs_exist_ok=True)
            else:
                shutil.copy(path, twin)
        except OSError as error:
            raise InputError(f"cannot copy {path}: {error}") from error

    def _import_path(self) -> list[Path]:
        """An editable install points at the checkout, so the tree's own folders must go first."""
        own = [Path(entry).resolve() for entry in sys.path if is_users(entry)]
        folders = [path for path in own if path.is_relative_to(self.root)]
        return [self._twin(path) for path in (*folders, self.root, self.root / "src")]

    def findings_in(self, report: Report) -> list[Finding]:
        """As they would be in the user's checkout."""
        tree, root = (json.dumps(str(path))[1:-1] for path in (self.tree, self.root))
        text = json.dumps(json_format.to_dict(Report(report.findings), str))
        document = json.loads(text.replace(tree, root))
        return json_format.from_dict(document).findings

    def remember_source(self, findings: Sequence[Finding]) -> None:
        """Have reports quote the commit now in the tree: the checkout's lines may differ."""
        for finding in findings[:1]:
            shown = (*(one.span for one in finding.labels), *(one.span for one in finding.suspects))
            for span in filter(None, (finding.cause, finding.symptom, *shown)):
                twin = str(self._twin(Path(span.file).resolve()))
                linecache.cache.pop(twin, None)
                if lines := linecache.getlines(twin):
                    linecache.cache[span.file] = (0, None, lines, span.file)

    def name_by(self, revision: str, report: Report) -> None:
        """The old run's lines are then `REVISION:train.py:12`."""
        for finding in report.findings:
            finding.notes = tuple(
                one.replace(f"{self.tree}/", f"{revision}:") for one in finding.notes
            )
            if "old" in finding.evidence:
                finding.evidence["old"] = finding.evidence["old"].replace(
                    f"{self.tree}/", f"{revision}:"
                )
