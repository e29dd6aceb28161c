"""Finds the commit that brought a finding in, by `git bisect` in a second working tree."""

import json
import linecache
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nnvet.analysis.likeness import changes, likeness
from nnvet.analysis.wording import counted, listed
from nnvet.config import load_config
from nnvet.engine.sandbox import Sandbox
from nnvet.machine import git
from nnvet.model.errors import InputError
from nnvet.model.figures import Table
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.report import json_format
from nnvet.runner.script import Target
from nnvet.source.frames import is_users


@dataclass(frozen=True)
class Trial:
    """What `nnvet run` made of one commit."""

    findings: list[Finding]  # errors and warnings
    failure: str  # why the script did not end well, if it did not


def bisect(
    target: Target, good: str, bad: str, copied: Sequence[Path], announce: Callable[[str], None]
) -> Report:
    """`copied` are files that git does not hold and that each commit is given."""
    root = git.root_of(Path.cwd())
    first, last = git.commit_of(root, good), git.commit_of(root, bad)
    if not git.git(root, "rev-list", "-1", last, "--not", first, "--"):
        raise InputError(f"{bad} has no commit that {good} lacks: is --good the earlier one?")
    with git.worktree(root, last) as tree:
        bench = Bench(root, tree, target, copied, announce)
        at_bad = bench.run(last)
        if not at_bad.findings:
            failure = f"; the script failed with: {at_bad.failure}" if at_bad.failure else ""
            if "NotFoundError" in failure:
                failure += "; --copy gives it a file that git does not hold"
            raise InputError(f"{bad} shows no error or warning to look for{failure}")
        sought = at_bad.findings[0]
        bench.remember_source(sought)
        at_good = bench.run(first)
        if not any(new is sought for new in changes(at_good.findings, at_bad.findings).new):
            raise InputError(f"{good} shows {sought.code} too: give an earlier --good")
        verdicts = _search(bench, first, last, lambda trial: _judge(trial, sought, at_good))
        suspects = git.git(tree, "rev-list", "refs/bisect/bad", "--not", "--glob=refs/bisect/good*")
    if not suspects:
        raise InputError(f"the fault is older than the fork of {good} and {bad}")
    report = _report(root, sought, suspects.split(), verdicts)
    if at_good.failure:
        detail = f"{good} was taken on trust; it failed with: {at_good.failure}"
        report.checks.append(Check("good-revision", Status.NOT_CHECKED, detail))
    return report


class Bench:
    """Runs the script at any commit, in `tree`, as it would run in the checkout at `root`.

    Each run has a sandbox, which keeps it from changing anything outside `tree`.
    """

    def __init__(
        self,
        root: Path,
        tree: Path,
        target: Target,
        copied: Sequence[Path],
        announce: Callable[[str], None],
    ) -> None:
        self.root, self.tree, self._announce = root, tree, announce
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

    def run(self, commit: str) -> Trial:
        self._announce(f"running {git.describe(self.root, commit)}")
        git.git(self.tree, "checkout", "--force", "--detach", commit)
        folder, report = self._twin(Path.cwd().resolve()), self.tree.parent / "nnvet-report.json"
        folder.mkdir(parents=True, exist_ok=True)
        report.unlink(missing_ok=True)
        for path in self._copied:
            self._copy_in(path)
        options = ["--fail-on", "never", "--json", str(report)]
        entries = filter(None, (*map(str, self._import_path()), os.environ.get("PYTHONPATH")))
        with Sandbox.of(self._config, writable=[self.tree.parent]) as sandbox:
            done = sandbox.run(
                [sys.executable, "-m", "nnvet", "run", *options, *self._target.words],
                cwd=folder,
                env=git.environment() | {"PYTHONPATH": os.pathsep.join(entries)},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        # What one run saved must not reach the next.
        git.git(self.tree, "reset", "--hard")
        git.git(self.tree, "clean", "-xdff")
        return Trial(self._findings_in(report), _failure(done) if done.returncode else "")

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

    def _findings_in(self, report: Path) -> list[Finding]:
        if not report.exists():
            return []
        tree, root = (json.dumps(str(path))[1:-1] for path in (self.tree, self.root))
        document = json.loads(report.read_text(encoding="utf-8").replace(tree, root))
        findings = json_format.from_dict(document).findings
        return [finding for finding in findings if finding.severity.reaches(Severity.WARNING)]

    def remember_source(self, finding: Finding) -> None:
        """Have reports quote the commit now in the tree: the checkout's lines may differ."""
        for span in filter(None, (finding.cause, *(label.span for label in finding.labels))):
            if lines := linecache.getlines(str(self._twin(Path(span.file).resolve()))):
                linecache.cache[span.file] = (0, None, lines, span.file)


def _failure(done: subprocess.CompletedProcess[bytes]) -> str:
    """The exception that ended the script, if standard error shows one."""
    errors = re.findall(r"^[\w.]+Error\b[^\r\n]*", done.stderr.decode(errors="replace"), re.M)
    return errors[-1] if errors else f"exit status {done.returncode}"


def _judge(trial: Trial, sought: Finding, at_good: Trial) -> str:
    """The word for `git bisect`. A finding that the good commit has too counts for nothing."""
    for finding in trial.findings:
        known = max((likeness(finding, old) for old in at_good.findings), default=0)
        if likeness(finding, sought) > known:
            return "bad"
    new = changes(at_good.findings, trial.findings).new
    in_doubt = any(finding.code == sought.code for finding in new)
    return "skip" if trial.failure or in_doubt else "good"


def _search(bench: Bench, good: str, bad: str, judge: Callable[[Trial], str]) -> dict[str, str]:
    verdicts = {bad: "bad", good: "good"}
    git.git(bench.tree, "bisect", "start", bad, good, "--")
    # Git stays on a commit that has been judged once it has nothing more to ask.
    while (commit := git.commit_of(bench.tree, "HEAD")) not in verdicts:
        verdicts[commit] = judge(bench.run(commit))
        git.git(bench.tree, "bisect", verdicts[commit], check=False)
    return verdicts


def _report(root: Path, finding: Finding, suspects: list[str], verdicts: dict[str, str]) -> Report:
    names = [git.describe(root, commit) for commit in suspects]
    if len(suspects) == 1:
        verdict = f"{finding.code} came in with {names[0]}"
        finding.evidence["commit"] = suspects[0]
        finding.notes += (f"see the change with: git show {suspects[0]}",)
    else:
        verdict = (
            f"{finding.code} came in with one of {counted(len(names), 'commit')}, which skipped "
            f"commits keep from being told apart: {listed(names)}"
        )
        finding.evidence |= {"commit": None, "candidates": suspects}
    rows = [(word, git.describe(root, commit)) for commit, word in verdicts.items()]
    tried = Table("Commits tried", ("verdict", "commit"), rows)
    extras = {"commits": verdicts}
    return Report([finding], figures=[tried], extras=extras, title="nnvet bisect", verdict=verdict)
