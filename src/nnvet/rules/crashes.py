"""Makes one finding of a crash. Rules propose lines and words, and one ranking judges them."""

from collections.abc import Callable
from dataclasses import replace

from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.slices import slice_of
from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.lines import Line, Slice
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Severity, Suspect
from nnvet.model.record import Record
from nnvet.rules.errors.known_error import recognise
from nnvet.rules.registry import Grounds, answers_to
from nnvet.rules.shapes.shape_mismatch import described

# A cause must outweigh all the other lines together. docs/shapes.md has the error rate.
SURE = 0.6
# In a slice of no more lines than this, a rule's pattern is seldom there by chance.
_SHORT = 10
_IF_SURE = "correct this line, rather than resize another to fit it"
_IF_UNSURE = "find the line whose shape is not as you meant it, rather than resize another to fit"
_MANGLES = {Clue.REGROUPS, Clue.CUTS, Clue.OVERWRITES, Clue.NAMESAKE}

ChangedLines = Callable[[str], set[int]]


def explain(crash: Crash, record: Record, changed_lines: ChangedLines) -> list[Finding]:
    answers: list[tuple[Grounds, Finding]] = []
    for grounds, findings in answers_to(crash, record):
        if grounds is Grounds.FAULT:
            return findings
        answers.append((grounds, findings[0]))
    # Only a finding about sizes has the lineages that the slice follows.
    about_sizes = [answer for answer in answers if "lineages" in answer[1].evidence]
    for answer in answers:
        if answer[0] is answers[0][0] and answer not in about_sizes:
            return [answer[1]]
    with record.shield("slice"):
        failure = ShapeCrash(crash, record)
        if about_sizes:
            return [judged(failure, about_sizes, changed_lines)]
        known = recognise(f"{type(crash.error).__name__}: {crash.error}", {})[:1]
        return [replace(one, severity=Severity.ERROR, symptom=failure.symptom) for one in known]
    return [replace(finding, cause=None) for _, finding in answers[:1]]


def judged(
    failure: ShapeCrash, answers: list[tuple[Grounds, Finding]], changed_lines: ChangedLines
) -> Finding:
    found = slice_of(failure)
    words = _note_rules(found, answers)
    _note_changes(found, changed_lines)
    ranked = found.ranked()
    if not ranked:
        return answers[0][1]
    best, share = ranked[0]
    finding = words.get(best) or described(failure)
    if share <= SURE:
        # A remedy is for one line, and would bend the wrong side if that is not the one.
        finding = replace(finding, cause=None, fix=_IF_UNSURE, labels=(), trail=None)
    elif best not in words:
        labels = (Label(best.span, best.why),)
        finding = replace(finding, cause=best.span, fix=_IF_SURE, labels=labels)
    proposals = (replace(one, cause=by.cause) for _, by in answers for one in by.proposals)
    return replace(
        finding,
        suspects=tuple(Suspect(line.span, line.why, part) for line, part in ranked),
        proposals=tuple(dict.fromkeys(proposals)),
    )


def _note_rules(found: Slice, answers: list[tuple[Grounds, Finding]]) -> dict[Line, Finding]:
    """For each line that a rule names, the finding of the one on the firmest grounds."""
    words: dict[Line, Finding] = {}
    firmest, brevity = answers[0][0], min(1, _SHORT / max(len(found.lines), 1))
    # A layer is not to be resized for an array or a size that was mangled on its way there.
    marks = (one.clues.get(clue) for one in found.lines.values() for clue in _MANGLES)
    if firmest is Grounds.SIZE and 1 in marks:
        brevity = 0
    for grounds, finding in answers:
        if finding.cause:
            line = found.at(finding.cause)
            if line not in words:
                words[line], line.span = finding, finding.cause
            if grounds is firmest:
                line.note(Clue.RULE, finding.message)
                line.note(Clue.RULE_MENDS, amount=Clue.MENDS in line.clues)
                line.note(Clue.SHORT, amount=brevity)
                line.note(Clue.VERY_SHORT, amount=brevity**2)
            else:
                line.note(Clue.RULE_OUTRANKED, finding.message)
    return words


def _note_changes(found: Slice, changed_lines: ChangedLines) -> None:
    changed = {file: changed_lines(file) for file in {file for file, _ in found.lines}}
    lines = [line for line in found.lines.values() if changed[line.span.file] & set(line.numbers)]
    for line in lines:
        # After a rewrite, that a line has changed says little.
        line.note(Clue.CHANGED, "has changed since the last commit", len(lines) ** -0.5)
