"""The edits that need no search: those that rules propose, and those that undo a recent change."""

import difflib
import linecache
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nnvet.machine import git
from nnvet.model.changes import EditSource
from nnvet.model.errors import InputError
from nnvet.model.findings import Finding
from nnvet.model.location import Span
from nnvet.source.edits import source_of
from nnvet.source.frames import is_users
from nnvet.tools.fix.verdict import Candidate

# Costs are as in `slips`. A rule has seen the values, so it is trusted more than any slip.
_PROPOSED, _UNDONE, _UNDONE_FAR_AWAY = 1.0, 2.0, 4.0
_DOUBTED = 1.2  # more for a rule's edit, for each thing that speaks against it
_NEAR = 5  # lines from a suspect; a line that was deleted is no suspect itself
_MOST_LINES = 3  # to undo more would throw away the user's work
_MOST_UNDONE = 30  # more changes than these are a rewrite
_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml")


def places_of(finding: Finding) -> list[Span]:
    """Best first."""
    return [*filter(None, [finding.cause]), *(suspect.span for suspect in finding.suspects)]


def proposed(finding: Finding) -> Iterator[Candidate]:
    for proposal in finding.proposals:
        if all(is_users(edit.span.file) for edit in proposal.edits):
            place = proposal.cause or finding.cause or proposal.edits[0].span
            is_outranked = proposal.cause not in (None, finding.cause)
            # A size that was worked out is seldom meant to be a number.
            is_frozen = any(
                edit.text.isdigit() and not source_of(edit.span).isdigit()
                for edit in proposal.edits
            )
            cost = _PROPOSED + _DOUBTED * (is_outranked + is_frozen)
            yield Candidate(proposal.edits, place, cost, proposal.why)


def undone(folder: Path, places: Sequence[Span], is_anywhere: bool) -> list[Candidate]:
    """Small changes since the last commit, or in it if there are none."""
    found = []
    with suppress(InputError):  # there is no git, no repository or no such commit
        root = git.root_of(folder)
        revision = "HEAD" if git.changed_files(root) else "HEAD~1"
        commit = git.commit_of(root, revision)
        why = f"it has changed since {git.describe(root, commit)}"
        names = git.git(root, "diff", "--name-only", "-z", "--diff-filter=M", commit, "--")
        for name in names.split("\0"):
            if name.endswith(_SUFFIXES) and is_users(file := str(root / name)):
                earlier = git.git(root, "cat-file", "blob", f"{commit}:{name}")
                for edit in _reversals(file, earlier.replace("\r\n", "\n").split("\n")):
                    is_near = any(_is_near(edit.span, place) for place in places)
                    if is_near or is_anywhere:
                        cost = _UNDONE if is_near else _UNDONE_FAR_AWAY
                        found.append(Candidate((edit,), Span(file, edit.span.line), cost, why))
    return sorted(found, key=lambda candidate: candidate.cost)[:_MOST_UNDONE]


def _is_near(span: Span, place: Span) -> bool:
    is_in_file = Path(place.file).resolve() == Path(span.file)
    return is_in_file and abs(place.line - span.line) <= _NEAR


def _reversals(file: str, earlier: list[str]) -> Iterator[EditSource]:
    now = [line.removesuffix("\n") for line in linecache.getlines(file)]
    for kind, start, end, first, last in difflib.SequenceMatcher(None, now, earlier).get_opcodes():
        if kind == "equal":
            continue
        stretches = [(start, end, earlier[first:last])]
        if end - start == last - first > 1:  # lines that were changed one by one
            stretches[:0] = [(n, n + 1, [earlier[first + n - start]]) for n in range(start, end)]
        for begin, stop, lines in stretches:
            if max(stop - begin, len(lines)) <= _MOST_LINES:
                text = "".join(f"{line}\n" for line in lines)
                yield EditSource(Span(file, begin + 1, stop + 1, 0, 0), text)
