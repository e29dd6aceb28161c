"""A term is added to the loss after it was cut off from the weights, so it trains nothing."""

import math
from dataclasses import dataclass, field

from nnvet.analysis.lineage import ancestors, ops_after, parents
from nnvet.analysis.shapes.places import place_of, shared_depth
from nnvet.analysis.training import cuts, remedies
from nnvet.analysis.training.stages import SETTLING_STEPS
from nnvet.analysis.training.statements import may_flow
from nnvet.analysis.training.terms import Term, is_live, terms_of
from nnvet.model.events import Backward, End, Review
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.training.history import History
from nnvet.rules.training.trainers import beyond_trainer

MOST_SEARCHES = 40  # each walks the whole pass, in the script's own time

_Slot = tuple[Span | None, int]  # an operand of one addition


@dataclass
class _Memory:
    found: dict[_Slot, Finding] = field(default_factory=dict)
    ways: dict[_Slot, list[Site]] = field(default_factory=dict)  # the lines of its cut and its sum
    # The most terms that each slot had with a gradient, and without, in one pass. A slot in a
    # loop holds several, and an objective that is minimised in turns has each live in some pass.
    live: dict[_Slot, int] = field(default_factory=dict)
    filled: dict[_Slot, int] = field(default_factory=dict)
    # Of the first pass to add plain numbers there: what the script had read out before, by line.
    # One line may add several, such as the constants of two densities, so each has its own turn.
    numbers: dict[tuple[_Slot, int], tuple[float, dict[Span | None, float]]] = field(
        default_factory=dict
    )
    # The weights behind a term, if its loss has no other way to any of them.
    apart: dict[_Slot, set[Value]] = field(default_factory=dict)
    searches: int = 0


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    memory = record.state(_Memory)
    terms = terms_of(event.loss)
    by_slot: dict[_Slot, list[Term]] = {}
    for term in terms:
        if term.join and term.part != 0:
            by_slot.setdefault((term.join.site.span, term.position), []).append(term)
    useful = _useful_values(event)
    for slot, held in by_slot.items():
        dead = [one for one in held if one.part not in useful]
        memory.live[slot] = max(memory.live.get(slot, 0), len(held) - len(dead))
        memory.filled[slot] = max(memory.filled.get(slot, 0), len(held))
        for term in filter(_is_score, dead):
            if slot not in memory.found and memory.searches < MOST_SEARCHES:
                memory.searches += 1
                if finding := _judge(term, slot, terms, event, record):
                    memory.found[slot] = finding
                    memory.ways[slot] = _way(term, finding)


@on(Review, End)
@beyond_trainer
def check_run(event: Review | End, record: Record) -> list[Finding]:
    memory, history = record.state(_Memory), record.state(History)
    if isinstance(event, Review) and record.step < SETTLING_STEPS:
        return []
    # As in the dual step of a Lagrangian: another loss trains them, and this one is not meant to.
    held_still = {slot for slot, weights in memory.apart.items() if weights <= history.trained}
    return [
        finding
        for slot, finding in memory.found.items()
        if memory.live[slot] < memory.filled[slot] and slot not in held_still
        if isinstance(event, End) or not history.may_change(*memory.ways[slot])
    ]


def _way(term: Term, finding: Finding) -> list[Site]:
    assert term.join is not None
    return [term.join.site, Site(tuple(label.span for label in finding.labels))]


def _useful_values(event: Backward) -> set[Value]:
    """Those with a gradient that goes on to a weight, and not just to an input such as a grid."""
    near = [value for value in ancestors(event.loss, through=is_live) if value.tracks_gradient]
    useful = {one for one in near if one.role is Role.PARAMETER or _has_unseen_graph(one, event)}
    live = {*filter(is_live, near), *useful}
    for op in sorted({value.op for value in live if value.op}, key=lambda op: op.number):
        if op.kind is Kind.OPAQUE or not useful.isdisjoint(op.inputs):
            useful.update(live.intersection(op.outputs))
    return useful if event.loss in useful else live


def _has_unseen_graph(value: Value, event: Backward) -> bool:
    """As the result of a custom autograd function has, whose own ops run without one."""
    is_leaf = value in event.gradients or (value.op is not None and value.op.name == "detach")
    return not is_leaf and not any(map(is_live, parents(value)))


def _is_score(term: Term) -> bool:
    """A scalar, or a sum for each sample. Other arrays without a gradient are targets."""
    assert term.join is not None
    part = term.part
    if not isinstance(part, Value):
        return math.prod(term.join.outputs[0].shape) == 1
    if math.prod(part.shape) == 1:
        return math.prod(term.join.outputs[0].shape) == 1 or term.join.kind is not Kind.ELEMENTWISE
    near = ancestors(part, through=lambda value: value.shape == part.shape)
    is_summed = any(v.op and (v.op.kind is Kind.LOSS or v.op.name in ("sum", "mean")) for v in near)
    return term.join.name == "add" and len(part.shape) == 1 and is_summed


def _judge(
    term: Term, slot: _Slot, terms: list[Term], event: Backward, record: Record
) -> Finding | None:
    trips, part = cuts.Trips(record), term.part
    if not isinstance(part, Value):
        return _judge_number(term, part, slot, terms, trips, record)
    ops = [op for op in trips.ops_behind(part) if op.step == record.step]
    if part.stats and part.stats.low == part.stats.high == 0 and _is_switched_off(part):
        return None
    if export := next((op for op in reversed(ops) if op.kind is Kind.EXPORT), None):
        if part.tracks_gradient:  # it was asked for, so the term is not meant as a constant
            return _finding(term, export, export.site.span)
        stats = part.stats
        return _judge_number(term, stats.mean, slot, terms, trips, record) if stats else None
    found = [op for op in ops if cuts.cuts(op) and _cuts_weights(op, event)]
    # A derivative without a graph cuts off all that lies behind it, masks and comparisons included.
    found = [op for op in found if op.name == "grad"] or found
    if not found or _has_purpose(part, found, ops, terms):
        return None
    weights = {value for value in ancestors(part) if value in event.gradients}
    if weights and weights.isdisjoint(ancestors(event.loss, through=is_live)):
        record.state(_Memory).apart[slot] = weights
    # Of several, the one on the term's main path is the one that would have had a gradient.
    cut = min(found, key=lambda op: (cuts.is_discrete(op), op.number))
    return _finding(term, cut, cuts.line_of(cut))


def _is_switched_off(part: Value) -> bool:
    return part.op is not None and part.op.name == "mul" and 0 in part.op.operands


def _cuts_weights(cut: Op, event: Backward) -> bool:
    behind = ancestors(*filter(is_live, cut.inputs), through=is_live)
    return any(one in event.gradients or (one.op and one.op.kind is Kind.OPAQUE) for one in behind)


def _has_purpose(part: Value, found: list[Op], ops: list[Op], terms: list[Term]) -> bool:
    """Whether the constant makes the value come out right while other terms give the gradient."""
    summed = {term.part for term in terms}
    before = (value for cut in found for value in cut.inputs if is_live(value))
    if any(term.part in summed for value in before for term in terms_of(value)):
        return True  # x - x.detach()
    held = {value for cut in found for value in cut.outputs}
    held |= {value for op in ops_after(held, ops) for value in op.outputs}
    loss = terms[0].part
    assert isinstance(loss, Value)
    # A target's own entropy, or the maximum that a log-sum-exp took out.
    others = ancestors(loss, through=lambda value: value is not part)
    users = {value.op for value in others if value.op and value is not part}
    joins = {term.join for term in terms if term.part is part}
    return any(not held.isdisjoint(op.inputs) for op in users - joins)


def _judge_number(
    term: Term, number: float, slot: _Slot, terms: list[Term], trips: cuts.Trips, record: Record
) -> Finding | None:
    """A number that changes from pass to pass, and follows a read-out, is no mere constant."""
    assert term.join is not None
    exports = {op.site.span: op for op in trips.exports if op.number < term.join.number}
    read: dict[Span | None, float] = dict.fromkeys(exports, 0.0)
    for op in trips.exports:
        if op.number < term.join.number:
            read[op.site.span] += op.args.get("result", math.nan)
    memory = record.state(_Memory)
    alike = (one for one in terms if one.join and (one.join.site.span, one.position) == slot)
    turn = sum(one.join is not None and one.join.number < term.join.number for one in alike)
    old_number, old_read = memory.numbers.setdefault((slot, turn), (number, read))
    if number == old_number or not exports:
        return None
    for span, op in reversed(exports.items()):
        if math.isclose(
            number * old_read.get(span, math.nan), old_number * read[span], rel_tol=1e-4
        ):
            return _finding(term, op, span)
    if not term.join.site.direct:
        return None  # a library's own constant, which may change with a size
    # A number that follows a term with a gradient is a baseline, such as that term's running mean.
    live = {one.part for one in terms if isinstance(one.part, Value) and is_live(one.part)}
    others = (op for op in exports.values() if live.isdisjoint(op.inputs))
    sources = [op for op in others if _may_lead_to(op, term.join)]
    cause = sources[0].site.span if len(sources) == 1 else term.join.site.span
    return _finding(term, sources[-1], cause) if sources else None


def _may_lead_to(export: Op, join: Op) -> bool:
    """Python's own arithmetic is not recorded, so the source has to show the way."""
    depth = shared_depth(export.site, join.site)
    ends = [op.site.spans[::-1][depth : depth + 1] for op in (export, join)]
    return not all(ends) or may_flow(ends[0][0], ends[1][0])


def _finding(term: Term, cut: Op, cause: Span | None) -> Finding:
    assert term.join is not None
    added, name = term.join.site.span, cuts.name_of(cut)
    return Finding(
        "detached-term",
        Severity.ERROR,
        f"a term of the loss has no gradient, so it trains nothing: {name} cut it off",
        cause,
        added,
        cuts.remedy(cut),
        evidence={"cut": name},
        labels=labelled(
            (added, "added here, as a constant"), (place_of(cut), "the gradient ends here")
        ),
        explains=("no-gradient",),
        proposals=remedies.uncut(cut),
    )
