"""Follows a reason back to the line that decided it: a length limit, a config line, a flag."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nnvet.analysis.decisions import Source, decision_of
from nnvet.analysis.lineage import enclosing_calls
from nnvet.model.findings import Finding, Label, Proposal, Severity, Suspect
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.rules.numerics.operands import written
from nnvet.rules.numerics.reasons import Reason
from nnvet.rules.numerics.remedies import remedies_for, set_to
from nnvet.source.bindings import files_used_by, function_at
from nnvet.source.frames import is_users
from nnvet.source.text import node_at, nodes_in, span_of

EPSILON_KEYWORDS = ("eps", "epsilon")
_LIMIT_KEYWORDS = ("max_length", "model_max_length", "max_seq_length", "maxlen")  # of tokenizers


@dataclass(frozen=True)
class Blame:
    key: str  # for programs: `evidence.reason`
    words: str
    fix: str
    cause: Span | None
    labels: tuple[Label, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    proposals: tuple[Proposal, ...] = ()
    source: Source | None = None  # of the learning rate

    def decided_by(self, source: Source | None) -> "Blame":
        """The cause is where the number was set, unless that is a plain constant of its file."""
        if source is None or source.kind == "computed" or self.cause is None:
            return self
        span, use = source.span, self.cause
        if (span.file, span.line) == (use.file, use.line):
            return self
        labels = (*self.labels, Label(span, str(source) if source.kind == "flag" else "set here"))
        if span.file == use.file and not source.name:
            return replace(self, labels=labels)
        if all(label.span != use for label in labels):
            labels += (Label(use, "used here"),)
        return replace(self, words=f"{self.words} ({source})", cause=span, labels=labels)

    def finding(self, code: str, headline: str, *labels: Label, **evidence: Any) -> Finding:
        return Finding(
            code,
            Severity.ERROR,
            f"{headline}: {self.words}",
            cause=self.cause,
            fix=self.fix,
            evidence={**evidence, "reason": self.key},
            labels=tuple({label.span: label for label in (*self.labels, *labels)}.values()),
            suspects=self.suspects,
            proposals=self.proposals,
        )


def blame_for(reason: Reason, noticed: Site) -> Blame:
    op = reason.culprit
    blame = Blame(reason.key, reason.words, reason.fix, reason.cause, (*reason.labels(),))
    if reason.key == "all-labels-ignored" and reason.operand:
        blame = _cut_off(blame, reason.operand)
    elif reason.number is not None:
        source = _number_behind(reason)
        proposals = set_to(source, reason.better, reason.fix) if reason.better else ()
        blame = replace(blame, proposals=proposals).decided_by(source)
    else:
        blame = replace(blame, proposals=remedies_for(reason))
    if blame.cause == op.site.span and is_whole_loop(op.site, noticed):
        return replace(blame, cause=None, suspects=blame.suspects or _builders(op), proposals=())
    return blame


def is_whole_loop(site: Site, noticed: Site) -> bool:
    """Whether `site` is a call such as `fit`, within which a library runs all of the training."""
    return not site.direct and site.span == noticed.span


def _builders(op: Op) -> tuple[Suspect, ...]:
    layers = (call.component for call in enclosing_calls(op.call))
    built = {span: layer for layer in layers if (span := layer.built.span) not in op.site.spans}
    return tuple(
        Suspect(span, f"builds the {layer.type} in which {op.name} ran")
        for span, layer in built.items()
        if span
    )


def _number_behind(reason: Reason) -> Source | None:
    op = reason.culprit
    layers = [call.component for call in enclosing_calls(op.call)]
    if reason.cause != op.site.span:  # a library's layer
        return keyword_behind(layers[0].built, EPSILON_KEYWORDS)
    if isinstance(reason.number, str):
        return decision_of(op.site.spans, reason.number, layers)
    span = written(op, reason.number)
    node = span and node_at(span)
    return decision_of(op.site.spans, node, layers) if isinstance(node, ast.expr) else None


def keyword_behind(site: Site, keywords: Sequence[str]) -> Source | None:
    return next(filter(None, (decision_of(site.spans, keyword) for keyword in keywords)), None)


def number_in(source: Source | None) -> float | None:
    with suppress(ValueError):
        return float(source.text) if source else None
    return None


def project_nodes(site: Site) -> Iterator[tuple[ast.AST, Span]]:
    """All the code of the user's that is at `site` or that the script imports, with its file."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    files = [*(span.file for span in site.spans), *filter(is_users, [script] if script else [])]
    for file in files_used_by(files):
        yield from ((node, Span(file, 0)) for node in nodes_in(file))


def _cut_off(blame: Blame, labels: Value) -> Blame:
    """Labels that came with none left, or that a prompt covers, may have lost them to a limit."""
    length, op = labels.shape[-1] if labels.shape else 0, labels.op
    if op and op.kind is not Kind.IMPORT and not _covers(op, length):
        return blame
    limits = _limits(labels.site, length)
    near = {span: source for span, source in limits.items() if _is_beside(span, labels.site.span)}
    chosen = near or limits
    if len({source.span for source in chosen.values()}) != 1:
        why = f"cuts sequences to {length}, which is the length of these rows"
        return replace(blame, suspects=tuple(Suspect(span, why) for span in chosen))
    # The inputs are cut to the same limit, often on a line of their own.
    line = labels.site.span.line if labels.site.span else 0
    use = min(chosen, key=lambda span: abs(span.line - line))
    source = chosen[use]
    return replace(
        blame,
        words=f"{blame.words}; the rows are cut to a length of {length}",
        fix="raise the limit, or cut from the left, so that the answers are kept",
        cause=use,
        labels=(*blame.labels, Label(use, f"cuts to {length}")),
        proposals=set_to(source, 2 * length, "keep longer rows"),
    ).decided_by(source)


def _covers(op: Op, length: int) -> bool:
    """Whether it is a slice that ends at `length`, or a write to a slice that reaches past it."""
    index = op.args.get("index", ()) if op.kind in (Kind.INDEX, Kind.ASSIGN) else ()
    ends = (part.stop for part in index if isinstance(part, slice))
    return any(isinstance(end, int) and end >= length for end in ends)


def _limits(site: Site, length: int) -> dict[Span, Source]:
    """The upper ends of slices, and the tokenizers' limits, that are set to `length`."""
    found = {}
    for node, file in project_nodes(site):
        match node:
            case ast.Slice(None, ast.expr() as limit, None):
                pass
            case ast.keyword(name, limit) if name in _LIMIT_KEYWORDS:
                pass
            case _:
                continue
        span = span_of(limit, file)
        stack = (
            (span_of(limit, site.spans[0]), *site.spans[1:]) if _is_beside(span, site.span) else ()
        )
        source = decision_of(stack or (span,), limit)
        if source and number_in(source) == length:
            found[span] = source
    return found


def _is_beside(span: Span, other: Span | None) -> bool:
    """Whether both lie in one function."""
    return bool(other and span.file == other.file and function_at(span) is function_at(other))
