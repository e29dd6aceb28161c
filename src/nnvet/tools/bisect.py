"""Finds the commit that brought a finding or a difference in, by `git bisect` in a second tree."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nnvet.analysis.likeness import changes, likeness
from nnvet.analysis.wording import counted, listed
from nnvet.machine import git
from nnvet.model.errors import InputError
from nnvet.model.figures import Table
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import NO_LIMIT_S, ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.tools.compare.checkout import Checkout
from nnvet.tools.compare.runs import ALIKE, trials_of
from nnvet.tools.compare.verdict import Run, compare


@dataclass(frozen=True)
class Tried:
    """What `nnvet run`, or the comparison with the good commit, made of one commit."""

    findings: list[Finding]  # errors and warnings
    failure: str  # why the script did not end well, if it did not


def bisect(
    target: Target,
    good: str,
    bad: str,
    copied: Sequence[Path],
    announce: Callable[[str], None],
    by_difference: bool = False,
) -> Report:
    """`copied` are files that git does not hold and that each commit is given."""
    root = git.root_of(Path.cwd())
    first, last = git.commit_of(root, good), git.commit_of(root, bad)
    if not git.git(root, "rev-list", "-1", last, "--not", first, "--"):
        raise InputError(f"{bad} has no commit that {good} lacks: is --good the earlier one?")
    with git.worktree(root, last) as tree, ExitStack() as stack:
        checkout = Checkout(root, tree, target, copied)
        test, tried = partial(_by_findings, checkout), {}

        def run(commit: str) -> Tried:
            announce(f"running {git.describe(root, commit)}")
            tried[commit] = test(commit)
            checkout.remember_source(tried[commit].findings if commit == last else [])
            return tried[commit]

        at_bad = Tried([], "") if by_difference else run(last)
        if by_difference := not (at_bad.findings or at_bad.failure):
            announce(f"comparing each commit with {git.describe(root, first)}")
            other = Checkout(root, stack.enter_context(git.worktree(root, first)), target, copied)
            reference = stack.enter_context(
                trials_of(ALIKE, **stack.enter_context(other.at(first)))
            )
            if failure := reference.recording.failure:
                raise InputError(f"there is nothing to compare with: {good} failed with: {failure}")
            test = partial(_by_difference, checkout, reference)
            at_bad = run(last)
        if not at_bad.findings:
            raise InputError(_nothing_to_seek(good, bad, at_bad.failure))
        sought, at_good = at_bad.findings[0], Tried([], "") if by_difference else run(first)
        if not any(new is sought for new in changes(at_good.findings, at_bad.findings).new):
            raise InputError(f"{good} shows {sought.code} too: give an earlier --good")
        judge = _differs if by_difference else partial(_judge, sought=sought, at_good=at_good)
        verdicts = _search(tree, first, last, lambda commit: judge(run(commit)))
        suspects = git.git(tree, "rev-list", "refs/bisect/bad", "--not", "--glob=refs/bisect/good*")
        if by_difference and suspects:  # the first difference may not be the one that shows last
            sought = tried[culprit := suspects.split()[0]].findings[0]
            git.git(tree, "checkout", "--force", "--detach", culprit)
            checkout.remember_source([sought])
            other.name_by(good, Report([sought]))
    if not suspects:
        raise InputError(f"the fault is older than the fork of {good} and {bad}")
    report = _report(root, sought, suspects.split(), verdicts)
    if at_good.failure:
        detail = f"{good} was taken on trust; it failed with: {at_good.failure}"
        report.checks.append(Check("good-revision", Status.NOT_CHECKED, detail))
    return report


def _by_findings(checkout: Checkout, commit: str) -> Tried:
    settings = Settings(is_shown=True)
    with (
        checkout.at(commit) as place,
        ScriptCapture(
            **place, settings=settings, seconds=NO_LIMIT_S, writable=[checkout.tree]
        ) as run,
    ):
        outcome = run.run()
    findings = checkout.findings_in(outcome.report or Report())
    failure = outcome.error.partition("\n")[0] if outcome.status else ""
    return Tried([one for one in findings if one.severity.reaches(Severity.WARNING)], failure)


def _by_difference(checkout: Checkout, good: Run, commit: str) -> Tried:
    with checkout.at(commit) as place, trials_of(ALIKE, **place) as run:
        return Tried(checkout.findings_in(compare(good, run)), run.recording.failure)


def _judge(tried: Tried, sought: Finding, at_good: Tried) -> str:
    """The word for `git bisect`. A finding that the good commit has too counts for nothing."""
    for finding in tried.findings:
        known = max((likeness(finding, old) for old in at_good.findings), default=0)
        if likeness(finding, sought) > known:
            return "bad"
    new = changes(at_good.findings, tried.findings).new
    in_doubt = any(finding.code == sought.code for finding in new)
    return "skip" if tried.failure or in_doubt else "good"


def _differs(tried: Tried) -> str:
    return "bad" if tried.findings else "skip" if tried.failure else "good"


def _nothing_to_seek(good: str, bad: str, failure: str) -> str:
    words = (
        f"; the script failed with: {failure}" if failure else f", and computes what {good} does"
    )
    if "NotFoundError" in failure:
        words += "; --copy gives it a file that git does not hold"
    return f"{bad} shows no error or warning to look for{words}"


def _search(tree: Path, good: str, bad: str, judge: Callable[[str], str]) -> dict[str, str]:
    verdicts = {bad: "bad", good: "good"}
    git.git(tree, "bisect", "start", bad, good, "--")
    # Git stays on a commit that has been judged once it has nothing more to ask.
    while (commit := git.commit_of(tree, "HEAD")) not in verdicts:
        verdicts[commit] = judge(commit)
        git.git(tree, "bisect", verdicts[commit], check=False)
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
