"""Puts what the trials established into a finding."""

from collections import Counter
from dataclasses import replace

from nnvet.analysis.shapes.messages import own_words
from nnvet.analysis.wording import counted, listed
from nnvet.model.findings import Finding, Suspect
from nnvet.model.location import Span
from nnvet.runner.trials.orders import ScriptOutcome
from nnvet.source.edits import statement_at
from nnvet.source.text import where
from nnvet.tools.fix.behaviour import BATCH, INDEPENDENT, LENGTH
from nnvet.tools.fix.patches import patches_of
from nnvet.tools.fix.verdict import MOST_APPLIED, Survivor, Tally

_MOST_SHOWN = 4  # rival edits; more than these is no choice that a person can make
# The lead in cost at which a line is named, though no edit of it is singled out.
_NAMING_MARGIN = 0.3


def proved(finding: Finding, tally: Tally, outcome: ScriptOutcome, error: str) -> Finding:
    """`outcome` is the watched run with the best edit. `error` is the crash that it ends."""
    best = tally.standing[0]
    finding = _blaming(finding, best, error)
    return replace(
        finding,
        proof=f"{best.candidate.why}; with this edit {_shown_by(best, outcome)}",
        edits=patches_of(best.candidate.edits),
        notes=(*filter(None, [finding.proof]), *finding.notes, _tried(tally)),
    )


def unproved(finding: Finding, tally: Tally, error: str) -> Finding:
    contenders = tally.contenders
    if not contenders:
        is_cut_short = tally.waiting or tally.is_cut_short
        verdict = "the search was cut short" if is_cut_short else "no small edit was proved"
        if tally.is_blind:
            verdict = "the line fails in a child process or a graph, where no search can be made"
        tried = _tried(tally) if tally.tried else "no rule has an edit for this fault"
        # The new finding may be of another fault, which this one had hidden.
        refused = [_offered(one) for one in tally.survivors if one.objection][:1]
        return replace(finding, notes=(*finding.notes, f"not repaired: {verdict}", tried, *refused))
    best = contenders[0]
    others = (
        one for one in contenders if not _share_a_line(one.candidate.place, best.candidate.place)
    )
    if not error or (finding.cause and best.cost > MOST_APPLIED):
        pass  # the cause was known before any trial, and an unlikely edit does not clear it
    elif all(one.cost >= best.cost + _NAMING_MARGIN for one in others):
        finding = _blaming(finding, best, error)
    else:
        ends = (Suspect(one.candidate.place, "an edit here ends the crash") for one in contenders)
        lines = {(one.span.file, one.span.line): one for one in ends}
        rest = (one for one in finding.suspects if (one.span.file, one.span.line) not in lines)
        finding = replace(finding, cause=None, suspects=(*lines.values(), *rest))
    ends_it = "an edit ends" if len(contenders) == 1 else f"{len(contenders)} edits end"
    notes = [f"not repaired: {ends_it} the fault, but {tally.doubt}"]
    notes += map(_offered, contenders[:_MOST_SHOWN])
    return replace(finding, notes=(*finding.notes, *notes, _tried(tally)))


def _blaming(finding: Finding, survivor: Survivor, error: str) -> Finding:
    place = survivor.candidate.place
    if finding.cause is None:
        return replace(finding, cause=place)
    if not error or _share_a_line(finding.cause, place):
        return finding
    # The rule's words are about a line that the trials have cleared.
    message = own_words(error).partition("\n")[0]
    return replace(finding, cause=place, message=message, labels=(), notes=(), fix="")


def _share_a_line(one: Span, other: Span) -> bool:
    one, other = statement_at(one) or one, statement_at(other) or other
    return (one.file, one.line) == (other.file, other.line)


def _shown_by(survivor: Survivor, outcome: ScriptOutcome) -> str:
    behaviour = survivor.behaviour
    passed = {name for (name, _), holds in behaviour.holds.items() if holds}
    facts = ["the script runs to its end, and nothing new is found"]
    if outcome.is_timed_out or outcome.is_stopped:
        facts = ["the script runs past the fault until its time is up, and nothing new is found"]
    varied = [
        words for name, words in ((BATCH, "batch sizes"), (LENGTH, "lengths")) if name in passed
    ]
    if varied:
        facts.append(f"the model takes other {listed(varied)}")
    if behaviour.holds.get((INDEPENDENT, 0)):
        facts.append("samples stay independent")
    if behaviour.unused == 0:
        facts.append("every parameter gets a gradient")
    facts += (f"but the model {words}, as with any edit tried" for words in survivor.failings)
    return "; ".join(facts)


def _tried(tally: Tally) -> str:
    objections = Counter(filter(None, map(tally.objection_to, tally.survivors)))
    parts = [f"tried {counted(tally.tried, 'edit')} on {counted(len(tally.lines), 'line')}"]
    parts += (f"{count} ended the fault, but {words}" for words, count in objections.most_common())
    return "; ".join(parts)


def _offered(survivor: Survivor) -> str:
    candidate = survivor.candidate
    diffs = (patch.diff.splitlines()[2:] for patch in patches_of(candidate.edits))
    changed = [
        f"  {line[0]} {line[1:].strip()}" for diff in diffs for line in diff if line[0] in "+-"
    ]
    return "\n".join([f"{where(candidate.place)}: {candidate.why}", *changed])
