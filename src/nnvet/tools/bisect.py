"""Finds the commit that brought a finding in, by `git bisect` in a second working tree."""

import json
import linecache
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nnvet.analysis.likeness import changes, likeness
from nnvet.analysis.wording import counted, listed
from nnvet.config import load_config
from nnvet.machine import git
from nnvet.model.errors import InputError
from nnvet.model.figures import Table
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.report import json_format
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import NO_LIMIT_S, ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.source.frames import is_users


@dataclass(frozen=True)
class Tried:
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
        checkout = Checkout(root, tree, target, copied, announce)
        at_bad = checkout.run(last)
        if not at_bad.findings:
            failure = f"; the script failed with: {at_bad.failure}" if at_bad.failure else ""
            if "NotFoundError" in failure:
                failure += "; --copy gives it a file that git does not hold"
            raise InputError(f"{bad} shows no error or warning to look for{failure}")
        sought = at_bad.findings[0]
        checkout.remember_source(sought)
        at_good = checkout.run(first)
        if not any(new is sought for new in changes(at_good.findings, at_bad.findings).new):
            raise InputError(f"{good} shows {sought.code} too: give an earlier --good")
        verdicts = _search(checkout, first, last, lambda tried: _judge(tried, sought, at_good))
        suspects = git.git(tree, "rev-list", "refs/bisect/bad", "--not", "--glob=refs/bisect/good*")
    if not suspects:
        raise InputError(f"the fault is older than the fork of {good} and {bad}")
    report = _report(root, sought, suspects.split(), verdicts)
    if at_good.failure:
        detail = f"{good} was taken on trust; it failed with: {at_good.failure}"
        report.checks.append(Check("good-revision", Status.NOT_CHECKED, detail))
    return report


class Checkout:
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

    def run(self, commit: str) -> Tried:
        self._announce(f"running {git.describe(self.root, commit)}")
        git.git(self.tree, "checkout", "--force", "--detach", commit)
        folder = self._twin(Path.cwd().resolve())
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._copied:
            self._copy_in(path)
        entries = filter(None, (*map(str, self._import_path()), os.environ.get("PYTHONPATH")))
        environment = git.environment() | {"PYTHONPATH": os.pathsep.join(entries)}
        settings = Settings(is_shown=True)
        with ScriptCapture(
            self._target, folder, environment, self._config, settings, NO_LIMIT_S, [self.tree]
        ) as capture:
            outcome = capture.run()
        # What one run saved must not reach the next.
        git.git(self.tree, "reset", "--hard")
        git.git(self.tree, "clean", "-xdff")
        failure = outcome.error.partition("\n")[0] if outcome.status else ""
        return Tried(self._findings_in(outcome.report or Report()), failure)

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

    def _findings_in(self, report: Report) -> list[Finding]:
        """As they would be in the user's checkout."""
        tree, root = (json.dumps(str(path))[1:-1] for path in (self.tree, self.root))
        text = json.dumps(json_format.to_dict(Report(report.findings), str))
        document = json.loads(text.replace(tree, root))
        findings = json_format.from_dict(document).findings
        return [finding for finding in findings if finding.severity.reaches(Severity.WARNING)]

    def remember_source(self, finding: Finding) -> None:
        """Have reports quote the commit now in the tree: the checkout's lines may differ."""
        shown = (*(one.span for one in finding.labels), *(one.span for one in finding.suspects))
        for span in filter(None, (finding.cause, finding.symptom, *shown)):
            if lines := linecache.getlines(str(self._twin(Path(span.file).resolve()))):
                linecache.cache[span.file] = (0, None, lines, span.file)


def _judge(tried: Tried, sought: Finding, at_good: Tried) -> str:
    """The word for `git bisect`. A finding that the good commit has too counts for nothing."""
    for finding in tried.findings:
        known = max((likeness(finding, old) for old in at_good.findings), default=0)
        if likeness(finding, sought) > known:
            return "bad"
    new = changes(at_good.findings, tried.findings).new
    in_doubt = any(finding.code == sought.code for finding in new)
    return "skip" if tried.failure or in_doubt else "good"


def _search(
    checkout: Checkout, good: str, bad: str, judge: Callable[[Tried], str]
) -> dict[str, str]:
    verdicts = {bad: "bad", good: "good"}
    git.git(checkout.tree, "bisect", "start", bad, good, "--")
    # Git stays on a commit that has been judged once it has nothing more to ask.
    while (commit := git.commit_of(checkout.tree, "HEAD")) not in verdicts:
        verdicts[commit] = judge(checkout.run(commit))
        git.git(checkout.tree, "bisect", verdicts[commit], check=False)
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
