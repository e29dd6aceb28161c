"""Two ranks no longer issue the same collectives."""

import ast
from collections.abc import Iterator
from itertools import takewhile

from nnvet.analysis.training.statements import names_read
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.model.replica import END, Issued, Parted
from nnvet.rules.registry import on
from nnvet.source.bindings import own_nodes
from nnvet.source.text import nodes_around, span_of, where

CODE = "collective-mismatch"


@on(Parted)
def check(event: Parted, record: Record) -> Finding:
    # Collectives of one size answer each other, so the ranks may have been out of step for a while.
    aligned = list(takewhile(lambda pair: _is_aligned(*pair), event.pairs[:-1]))
    first = event.pairs[len(aligned)]
    routine = [one.stack for one, other in aligned if one.stack == other.stack]

    def claim_to_be_extra(pair: tuple[Issued, Issued]) -> tuple[bool, ...]:
        one, other = pair
        is_guarded, is_routine = bool(_branches(one, other)), one.stack in routine
        is_ahead = one.passes > other.passes
        return other.name == END, is_guarded and not is_routine, is_guarded, is_ahead, is_routine

    extra, other = max(first, first[::-1], key=claim_to_be_extra)
    cause, labels = _blame(extra, other, extra.stack in routine)
    return Finding(
        CODE,
        Severity.ERROR,
        f"the ranks have parted: rank {extra.rank} {_does(extra)}, but rank {other.rank} "
        f"{_does(other)}",
        cause=cause,
        fix="issue the same collectives on all ranks; all-reduce what a branch or loop depends on",
        evidence={"parted": [extra.rank, other.rank], "step": extra.step},
        labels=tuple(labels),
        notes=(f"at step {extra.step:,} of rank {extra.rank}",),
        explains=("known-error",),
    )


def _does(call: Issued) -> str:
    place = f" at {where(call.spans[0])}" if call.stack else ""
    return "has ended" if call.name == END else f"issues {call.name}{place}"


def _is_aligned(one: Issued, other: Issued) -> bool:
    """Ranks meet on purpose from different lines at a barrier, or in the arms of one test."""
    if one.stack == other.stack or one.name == "barrier":
        return True
    return not set(_branches(one, other)).isdisjoint(_branches(other, one))


def _blame(extra: Issued, other: Issued, is_routine: bool) -> tuple[Span | None, list[Label]]:
    """A call that one rank alone makes is the cause. If it is routine, what left it out is."""
    branches = _branches(extra, other)
    if is_routine and (other.passes < extra.passes or not branches):
        branches += [head for head in _loops(extra) if head not in _loops(other)][:1]
    labels = [Label(head, "the ranks may go different ways here") for head in branches[:3]]
    if is_routine and len(branches) == 1:
        return branches[0], [Label(branches[0], "the ranks go different ways here")]
    guarded = (one for one in extra.spans[::-1] if any(g[0] in branches for g in _guards(one)))
    call = next(guarded, next(iter(extra.spans), None))
    return call, [Label(call, f"rank {extra.rank} gets here"), *labels] if call else labels


def _branches(call: Issued, other: Issued) -> list[Span]:
    """The tests that `call` depends on, and `other` does not, or with another outcome."""
    theirs = {guard for span in other.spans for guard in _guards(span)}
    own = (guard for span in call.spans for guard in _guards(span) if guard not in theirs)
    return list(dict.fromkeys(test for test, _ in own))


def _guards(span: Span) -> Iterator[tuple[Span, bool]]:
    """Each test that lets the code get to `span`, with the outcome that does."""
    around = _in_function(span)
    for node in around:
        if isinstance(node, ast.If) and "__name__" not in ast.unparse(node.test):
            yield span_of(node.test, span), any(one in around for one in node.body)
    for other in own_nodes(around[-1]) if around else ():
        if isinstance(other, ast.If) and other not in around and _jumps_past(other, span):
            yield span_of(other.test, span), False


def _jumps_past(branch: ast.If, span: Span) -> bool:
    """Whether `branch` ends in a `continue`, `break` or `return` that leaves `span` out."""
    jump, holders = branch.body[-1], _in_function(span_of(branch, span))
    loop = next((node for node in holders if isinstance(node, ast.For | ast.While)), None)
    comes_first = branch.lineno < span.line
    if loop not in _in_function(span):
        return comes_first and isinstance(jump, ast.Return)
    return isinstance(jump, ast.Break | ast.Return) or (
        comes_first and isinstance(jump, ast.Continue)
    )


def _loops(call: Issued) -> list[Span]:
    """The heads of those around `call`, innermost first, but for any of a fixed length."""
    nodes = ((node, span) for span in call.spans for node in _in_function(span))
    loops = ((node, span) for node, span in nodes if isinstance(node, ast.For | ast.While))
    heads = ((node.iter if isinstance(node, ast.For) else node.test, span) for node, span in loops)
    return [span_of(head, span) for head, span in heads if names_read(head) - {"range"}]


def _in_function(span: Span) -> list[ast.expr | ast.stmt]:
    """The nodes that hold `span`, out to its function if it has one."""
    around = nodes_around(span)
    inside = list(takewhile(lambda node: not isinstance(node, ast.FunctionDef), around))
    return around[: len(inside) + 1]
