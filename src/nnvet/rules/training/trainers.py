"""A line that hands the whole loop to a library, as `trainer.train()` does, explains nothing."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from nnvet.analysis.training.statements import receiver_made_at
from nnvet.model.events import Backward
from nnvet.model.findings import Finding, Suspect
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import Answer, on
from nnvet.rules.training.ledger import Ledger

Check = Callable[[Any, Record], Answer]


@dataclass
class _Memory:
    loops: set[Span] = field(default_factory=set)


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    """The line runs both the forward and the backward pass. Keras's `fit` also takes the data."""
    span, accounts = event.site.span, record.state(Ledger).accounts
    is_library = span and not event.site.direct and span in event.loss.site.spans
    if span and is_library and any(one.holds_weights and one.built.frames for one in accounts):
        record.state(_Memory).loops.add(span)


def beyond_trainer(check: Check) -> Check:
    """Where a rule has found no better cause than that line, it gives suspects instead."""

    @functools.wraps(check)
    def checked(event: Any, record: Record) -> list[Finding]:
        answer = check(event, record)
        findings = [answer] if isinstance(answer, Finding) else list(answer or ())
        if findings and isinstance(event, Backward):
            note_pass(event, record)  # whichever rule is asked first
        return [_doubted(finding, record.state(_Memory).loops) for finding in findings]

    return checked


def _doubted(finding: Finding, loops: set[Span]) -> Finding:
    line = finding.cause
    if line is None or line not in loops:
        return finding
    suspects = [Suspect(one.span, one.text) for one in finding.labels if one.span != line]
    if built := receiver_made_at(line):
        suspects.append(Suspect(built, "gives the trainer its model, its data and its settings"))
    suspects.append(Suspect(line, "runs the library's loop, in which this was seen"))
    return replace(finding, cause=None, suspects=tuple(suspects), proposals=())
