"""Which line made the steps of a diverging run what they were: their size, or their sign."""

import ast
import math
from collections.abc import Iterator
from dataclasses import replace

from nnvet.analysis.decisions import Source, decision_of
from nnvet.analysis.lineage import ancestors
from nnvet.model.events import Step
from nnvet.model.findings import Proposal, Suspect
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.model.updates import Updates
from nnvet.rules.numerics.blame import Blame, is_whole_loop, number_in, project_nodes
from nnvet.rules.numerics.operands import written
from nnvet.rules.numerics.remedies import set_to
from nnvet.source import edits
from nnvet.source.text import node_at, span_of

_RATE_KEYWORDS = ("lr", "learning_rate")
_DEEPEST = 16  # ops from a gradient to its update; Adam with decay and clipping takes about ten


def blame_for_steps(step: Step, rate: float | None, record: Record) -> Blame:
    """Its words go on from the sentence that says how the loss grew."""
    writes = [
        op for op in record.state(Updates).writes if _is_step(op) and _is_weight(op.inputs[0])
    ]
    updates = [*writes, *filter(_is_update, record.lasting_ops)]
    uphill = {op.site.span: op for op in updates if _direction_of(op) == 1}
    # Of two players, one may climb by design.
    if len(uphill) == 1 and all(_direction_of(op) != -1 for op in updates):
        return _uphill(*uphill.values())
    fix = "make the updates smaller: lower the learning rate tenfold"
    if rate is not None:
        fix = f"lower the learning rate, from {rate:g} to {rate / 10:g} or less"
    blame = Blame("rate", "", fix, step.optimizer.span)
    if blame.cause and is_whole_loop(step.optimizer, step.site):
        return _among(blame, dict(_given_to_library(step.site)), "sets a learning rate")
    by_hand = [op for op in updates if blame.cause in (None, op.site.span)]
    if by_hand or not blame.cause:
        factors = dict(map(_factor, by_hand))
        return _among(blame, factors, "writes to the weights")
    sources = (decision_of(step.optimizer.spans, key) for key in (*_RATE_KEYWORDS, 0, 1))
    # A schedule moves the rate away from the number that is written.
    numbered = (one for one in sources if 0 < (number_in(one) or 0) < math.inf)
    return _lowered(blame, next(numbered, None))


def _lowered(blame: Blame, source: Source | None) -> Blame:
    rate = number_in(source)
    proposals = set_to(source, float(f"{rate / 10:.3g}"), "a tenth of the rate") if rate else ()
    return replace(blame, proposals=proposals, source=source).decided_by(source)


def _among(blame: Blame, places: dict[Span | None, Source | None], why: str) -> Blame:
    found = {span: source for span, source in places.items() if span}
    if len(found) == 1 or len({source.span if source else s for s, source in found.items()}) == 1:
        span, source = next(iter(found.items()))
        return _lowered(replace(blame, cause=span), source)
    suspects = tuple(Suspect(span, why) for span in found)
    # JAX names the last of the lines that take a step.
    return replace(blame, cause=blame.cause if blame.cause in found else None, suspects=suspects)


def _given_to_library(site: Site) -> Iterator[tuple[Span | None, Source | None]]:
    """A trainer builds the optimizer itself, from settings that it was given earlier."""
    for node, file in project_nodes(site):
        for keyword in node.keywords if isinstance(node, ast.Call) else ():
            assert isinstance(node, ast.Call)
            call = (span_of(node, file),)
            if keyword.arg in _RATE_KEYWORDS:
                yield span_of(keyword.value, file), decision_of(call, keyword.arg)
            elif keyword.arg is None:
                sources = filter(None, (decision_of(call, name) for name in _RATE_KEYWORDS))
                yield from ((call[0], one) for one in sources if number_in(one))


def _is_step(op: Op) -> bool:
    return bool(op.inputs) and op.name in ("add", "sub", "assign")


def _is_weight(value: Value) -> bool:
    """Or another tensor with its memory, such as its `data`."""
    aliases = ancestors(value, through=lambda one: bool(one.op and one.op.kind is Kind.COPY))
    return any(one.role is Role.PARAMETER for one in aliases)


def _is_update(op: Op) -> bool:
    """In JAX, the new weight stays the same Value, so the op that makes it has no output."""
    return _is_step(op) and not op.outputs and any(map(_is_weight, op.inputs))


def _factor(update: Op) -> tuple[Span | None, Source | None]:
    """The line of an update by hand, and the number that scales its step."""
    for op in (one.op for one in update.inputs if one.op and one.op.name == "mul"):
        for position, given in enumerate(op.operands):
            span = written(op, position) if isinstance(given, int | float) else None
            if isinstance(node := span and node_at(span), ast.expr):
                return update.site.span, decision_of(op.site.spans, node)
    return update.site.span, None


def _uphill(update: Op) -> Blame:
    words = "; the update adds the gradient to the weights, which moves them up the slope"
    fix = "subtract the gradient, or apply the updates that the optimizer returns"
    return Blame("uphill", words, fix, update.site.span, proposals=_turned(update))


def _turned(update: Op) -> tuple[Proposal, ...]:
    span = update.site.span
    match span and node_at(span):
        case ast.BinOp(left, ast.Add(), right) if span:
            parts = (edits.source_of(span_of(part, span)) for part in (left, right))
            text = edits.filled(f"{next(parts)} - {{}}", right, next(parts))
            return edits.propose("step against the gradient", edits.replace(span, text))
    return ()


def _direction_of(op: Op, depth: int = _DEEPEST) -> int | None:
    """The sign with which a gradient is in what `op` makes: 0 if it is not, None if unknown."""
    if op.kind is Kind.GRADIENT:
        return 1
    if not depth:
        return None
    signs = [_direction(given, depth - 1) for given in op.operands]
    if not any(sign != 0 for sign in signs):
        return 0
    if None in signs[:1] or op.kind in (Kind.COPY, Kind.CAST) or op.name == "sign":
        return signs[0]
    match op.name, op.operands, signs:
        case "neg", _, [int(sign)]:
            return -sign
        case ("mul", [int(n) | float(n), _], [_, int(sign)]) | (
            "mul" | "div",
            [_, int(n) | float(n)],
            [int(sign), _],
        ):
            return sign if n > 0 else -sign
        case "div", _, [int(sign), _] if sign:
            return sign  # by a length, or by the root of a second moment
        case "add" | "sub" | "assign", _, [int(first), int(second)]:
            terms = {first, -second if op.name == "sub" else second} - {0}
            return terms.pop() if len(terms) == 1 else None
    return None


def _direction(given: object, depth: int) -> int | None:
    if not isinstance(given, Value) or given.op is None or given.role is Role.PARAMETER:
        return 0
    return _direction_of(given.op, depth)
