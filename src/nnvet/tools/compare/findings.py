"""Puts a difference into words."""

from dataclasses import replace
from typing import Any

from nnvet.analysis.wording import counted, shape_text
from nnvet.model.findings import SHOWN_SUSPECTS, Finding, Label, Severity, Suspect
from nnvet.source.text import text_of, where
from nnvet.tools.compare.blame.inquiry import Blame
from nnvet.tools.compare.fingerprints import distance, statistics_of
from nnvet.tools.compare.graph import UNSEEDED
from nnvet.tools.compare.listings import LISTING
from nnvet.tools.compare.parting import Parting
from nnvet.tools.compare.recording import Node, Recording, Role
from nnvet.tools.compare.series import Printed
from nnvet.tools.compare.statements import SET_ORDER

DIFFERS, UNREPEATABLE = "runs-differ", "unrepeatable-run"

_REASONS = {
    UNSEEDED: "this draws from a global generator that has no seed by then",
    "new generator": "this generator has no seed",
    "generator": "this generator gets another seed each time",
    SET_ORDER: "the order of a set of strings changes with each start of Python",
    LISTING: "the order in which a folder lists its files is up to the file system",
}


def of_blame(found: Blame, parting: Parting, printed: Printed | None) -> Finding:
    node, twin, result = found.node, found.twin, parting.result
    place = next(iter(node.stack), None)
    notes = [f"{side}: {_summary(one)}" for side, one in (("old", twin), ("new", node)) if one]
    evidence: dict[str, Any] = {"step": result.step, "result": result.word, "op": node.name}
    if twin and twin.stack:
        evidence["old"] = where(twin.stack[0])
    if node.numbers and twin and twin.numbers and node.role is not Role.GENERATOR:
        evidence["difference"] = apart = distance(node.numbers, twin.numbers)
        notes += [f"they differ by {apart:.1e} of their size"] if 0 < apart < 1 else []
    if printed:
        notes.append(f"{where(printed.new.span)} prints {printed.words[1]}, not {printed.words[0]}")
    elif result.word != "output":
        notes.append(f"it first shows in the {result.word} of step {result.step:,}")
    finding = Finding(DIFFERS, Severity.ERROR, found.words, found.cause, place, evidence=evidence)
    if place and found.cause and place.line != found.cause.line:
        finding.labels = (Label(place, "the first value that differs"),)
    others = () if found.cause else found.others[:SHOWN_SUSPECTS]
    finding.suspects = tuple(Suspect(one, "the value passes through here") for one in others)
    return replace(finding, notes=tuple(notes))


def of_repeat(old: Recording, new: Recording, parting: Parting, printed: Printed | None) -> Finding:
    node = new.nodes[parting.first]
    twin = None if parting.twin is None else old.nodes[parting.twin]
    words = _REASONS.get(node.name, "this gives another value each time, from the same inputs")
    is_known = node.stack and not (node.role is Role.CARRIED and node.inputs)
    cause = (node.maker or node).stack[0] if is_known else None
    finding = of_blame(Blame(words, cause, node, twin, node.stack), parting, printed)
    finding.fix = "give each generator a fixed seed, before its first draw"
    if node.name in (SET_ORDER, LISTING):
        finding.fix = "take it through `sorted`"
    return finding


def of_digests(old: Recording, new: Recording, step: int, rate_step: int | None) -> Finding:
    """For a step that was not traced."""
    words = f"the runs agree before step {step:,}, and differ from there"
    if rate_step is not None and rate_step <= step:
        now, before = new.digests[rate_step].rate, old.digests[rate_step].rate
        words = f"the rate differs from step {rate_step:,}: it is {now:.6g}, and was {before:.6g}"
    notes = ("that step was not traced, so no line is named",)
    return Finding(DIFFERS, Severity.ERROR, words, evidence={"step": step}, notes=notes)


def of_output(old: Recording, new: Recording, printed: Printed, is_traced: bool) -> Finding:
    """No value on the way to it could be singled out."""
    words, span = f"this prints {printed.words[1]}, not {printed.words[0]}", printed.new.span
    finding = Finding(DIFFERS, Severity.ERROR, words, None, span, evidence={"result": "output"})
    if old.steps != new.steps:
        finding.notes = (f"it has taken {counted(new.steps, 'step')}, not {old.steps:,}",)
        finding.suspects = tuple(Suspect(one, "the steps are taken here") for one in new.loop)
    elif is_traced:
        finding.cause = span
    return finding


def _summary(node: Node) -> str:
    place = f"{where(node.stack[0])}: {text_of(node.stack[0])[:80]}" if node.stack else node.name
    if node.numbers is None or node.role is Role.GENERATOR or node.name in _REASONS:
        return place
    mean, _, rms, *_ = statistics_of(node.numbers)
    if not node.numbers.shape:
        return f"{place} gives {mean:.7g}"
    return f"{place} gives {shape_text(node.numbers.shape)}, mean {mean:.6g}, rms {rms:.6g}"
