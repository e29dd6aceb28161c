"""Tells whether findings of two runs are one fault, though lines and numbers have moved."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nnvet.model.findings import Finding

_NUMBER = re.compile(r"\d[\d,.]*")
_SAME_FAULT = 2  # one point of likeness can be chance


@dataclass(frozen=True)
class Changes:
    fixed: list[Finding]
    new: list[Finding]
    remaining: list[Finding]  # as the later run gave them


def likeness(one: Finding, other: Finding) -> int:
    """0 for findings with nothing in common but, at most, their code."""
    if one.code != other.code:
        return 0
    score = 2 * (one.message == other.message)
    score += _NUMBER.sub("", one.message) == _NUMBER.sub("", other.message)
    here, there = one.cause, other.cause
    if here and there:
        score += 2 * ((here.file, here.line) == (there.file, there.line))
        # An expression keeps its function and its columns when lines are added above it.
        score += all(
            getattr(here, trait) == getattr(there, trait)
            for trait in ("function", "column", "end_column")
        )
    elif here is there:
        score += one.evidence.get("columns") == other.evidence.get("columns")
    return score


def changes(before: Sequence[Finding], after: Sequence[Finding]) -> Changes:
    """Pairs each finding at most once, the most alike first."""
    scores = {
        (old, new): likeness(before[old], after[new])
        for old in range(len(before))
        for new in range(len(after))
    }
    pairs: dict[int, int] = {}
    for old, new in sorted(scores, key=lambda pair: -scores[pair]):
        if scores[old, new] >= _SAME_FAULT and old not in pairs and new not in pairs.values():
            pairs[old] = new
    return Changes(
        fixed=[finding for old, finding in enumerate(before) if old not in pairs],
        new=[finding for new, finding in enumerate(after) if new not in pairs.values()],
        remaining=[finding for new, finding in enumerate(after) if new in pairs.values()],
    )
