"""Weights have a part in the loss, but an op on the way lets no gradient back to them."""

from dataclasses import dataclass, field, replace

from nnvet.analysis.lineage import enclosing_calls, ops_after
from nnvet.analysis.shapes.places import layer_around
from nnvet.analysis.training import cuts, remedies
from nnvet.analysis.training.comparisons import MOVING, is_logarithm
from nnvet.analysis.training.stages import SETTLING_STEPS
from nnvet.analysis.training.statements import gradient_switch
from nnvet.analysis.training.terms import is_live
from nnvet.analysis.wording import listed
from nnvet.model.events import Backward, Crash, End, Review
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.training.history import History
from nnvet.rules.training.trainers import beyond_trainer

MOST_SEARCHES = 12  # each walks the whole pass, in the script's own time
ENOUGH_STEPS = 10  # of a run that was cut short
_PREPARING = (*MOVING, Kind.ALONG, Kind.ELEMENTWISE, Kind.REDUCE, Kind.GATHER)


@dataclass(frozen=True)
class _Cut:
    """Kept without its op, which the record will let go of."""

    name: str
    cause: Span | None
    fix: str
    may_freeze: bool  # whether this is also how people freeze a part on purpose
    symptom: Span | None = field(compare=False)
    # The lines from the cut to the loss; none if they do not show when the cut is made.
    way: tuple[Site, ...] = field(default=(), compare=False)
    is_summand: bool = False  # whether its result is only added to one that learns
    proposals: remedies.Proposals = field(default=(), compare=False)


@dataclass
class _Memory:
    starved: dict[Value, _Cut] = field(default_factory=dict)
    trained: set[Value] = field(default_factory=set)
    unrecorded: set[Value] = field(default_factory=set)  # whose layers ran with gradients off
    searches: int = 0


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    if event.gradients:
        record.passed("gradient-flow")
    memory = record.state(_Memory)
    memory.trained.update(weight for weight, norm in event.gradients.items() if norm)
    hungry = event.gradients.keys() - memory.trained
    if not hungry or memory.searches >= MOST_SEARCHES:
        return
    memory.searches += 1
    trips = cuts.Trips(record)
    ops = trips.ops_behind(event.loss)
    memory.trained |= _replaced(hungry, ops)
    if numbers := trips.numbers_behind(ops):
        read = trips.ops_behind(event.loss, *(export.inputs[0] for export in numbers))
        ops = sorted({*read, *numbers}, key=lambda op: op.number)
    for op, weights in _first_cuts(ops, hungry - memory.starved.keys(), event.loss).items():
        if not _is_deliberate(op, ops):
            way = (op.site, event.loss.site) if cuts.is_for_good(op) else ()
            cut = replace(_describe(op, ops, event.site.span), way=way)
            memory.starved.update(dict.fromkeys(weights, cut))
            memory.unrecorded.update(weights if _is_unrecorded_layer(op) else ())


def _replaced(weights: set[Value], ops: list[Op]) -> set[Value]:
    """Those whose layer now uses a newer one, as a codebook that follows an average may."""
    used = {(one.owner, one.name): one for op in ops for one in op.inputs if one.owner}
    return {one for one in weights if one.owner and used.get((one.owner, one.name), one) != one}


@on(Review, End)
@beyond_trainer
def check_run(event: Review | End, record: Record) -> list[Finding]:
    memory, history = record.state(_Memory), record.state(History)
    fewest = SETTLING_STEPS if isinstance(event, Review) else 0 if event.completed else ENOUGH_STEPS
    if record.step < fewest:
        return []
    by_cut: dict[_Cut, list[Value]] = {}
    for weight, cut in memory.starved.items():
        is_frozen = cut.may_freeze and history.is_given(weight)
        is_frozen |= weight in memory.unrecorded and not history.is_untouched(weight)
        if not (is_frozen or weight in memory.trained or weight in history.trained):
            by_cut.setdefault(cut, []).append(weight)
    return [
        _finding(cut, weights)
        for cut, weights in by_cut.items()
        if isinstance(event, End) or (cut.way and not history.may_change(*cut.way))
    ]


@on(Crash)
def check_crash(event: Crash, record: Record) -> Finding | None:
    """PyTorch refuses to differentiate a loss that is cut off from every weight."""
    if "does not require grad and does not have a grad_fn" not in str(event.error):
        return None
    given = (value for frame in event.frames for value in frame.inputs.values())
    loss = next((value for value in given if not value.tracks_gradient), None)
    if loss is None:
        return None
    ops = cuts.Trips(record).ops_behind(loss)
    weights = {v for op in ops for v in op.inputs if v.role is Role.PARAMETER and v.tracks_gradient}
    found = _first_cuts(ops, weights, loss)
    if not found:
        return None
    op = max(found, key=lambda op: len(found[op]))
    return _finding(_describe(op, ops, event.site.span), found[op])


def _first_cuts(ops: list[Op], weights: set[Value], loss: Value) -> dict[Op, list[Value]]:
    """For each of `weights` that cannot reach `loss`, the last op at which its gradient ends."""
    reach: dict[Value, frozenset[Value]] = {weight: frozenset([weight]) for weight in weights}
    ends: dict[Value, Op] = {}
    for op in ops:
        behind = frozenset().union(*(reach.get(value, ()) for value in op.inputs))
        if not behind:
            continue
        # A max or a sort does both: its values have a gradient, and its indices have none.
        if cuts.cuts(op) or cuts.is_discrete(op):
            ends.update(dict.fromkeys(behind, op))
        if not cuts.cuts(op):
            reach.update((value, behind) for value in op.outputs if value.is_inexact)
    found: dict[Op, list[Value]] = {}
    for weight in sorted(ends.keys() - reach.get(loss, ()), key=lambda value: value.full_name):
        found.setdefault(ends[weight], []).append(weight)
    return found


def _is_deliberate(cut: Op, ops: list[Op]) -> bool:
    """Whether the weights behind `cut` are a frozen part, or a teacher."""
    maker = cut.inputs[0].op
    if _is_unrecorded_layer(cut):
        maker, layer = cut, layer_around(cut.call)
        if layer and any(value.tracks_gradient for value in layer.outputs.values()):
            return True  # a library's model has frozen a part of itself
        if _is_frozen_in_forward(cut) or not _feeds_weights(cut, ops):
            return True
    if not cuts.is_discrete(cut) and maker and maker.call and maker.call.training is False:
        return True
    return _only_sets_target(cut, ops)


def _is_unrecorded_layer(cut: Op) -> bool:
    """Whether gradients were off before the weights were used, and not only on the way on."""
    weights = [value for value in cut.inputs if value.role is Role.PARAMETER]
    is_fed = any(is_live(value) for value in cut.inputs if value not in weights)
    return cuts.name_of(cut) == cuts.UNRECORDED and bool(weights) and not is_fed


def _is_frozen_in_forward(cut: Op) -> bool:
    """Whether a model's own code turns gradients off for one part, and leaves the rest to learn."""
    for call in enclosing_calls(cut.call):
        own_line = cut.site.spans[::-1][len(call.site.spans) :][:1]
        learns = any(value.tracks_gradient for value in call.outputs.values())
        if call.component.is_users and learns and any(map(gradient_switch, own_line)):
            return True
    return False


def _feeds_weights(cut: Op, ops: list[Op]) -> bool:
    """Whether a layer that learns comes after `cut`, as none does after a teacher."""
    live = (op for op in ops_after(cut.outputs, ops) if any(map(is_live, op.outputs)))
    return any(one.role is Role.PARAMETER and is_live(one) for op in live for one in op.inputs)


def _only_sets_target(cut: Op, ops: list[Op]) -> bool:
    later = list(ops_after(cut.outputs, ops, through=lambda op: not _compares(op)))
    others = [op for op in later if not _compares(op)]
    only_prepare = all(op.kind in _PREPARING and not any(map(is_live, op.outputs)) for op in others)
    return only_prepare and any(map(_compares, later))


def _compares(op: Op) -> bool:
    compares = op.kind is Kind.LOSS or op.name in ("sub", "cosine_similarity")
    compares |= op.name == "mul" and any(map(is_logarithm, filter(is_live, op.inputs)))
    return compares and any(map(is_live, op.inputs))


def _is_summand(cut: Op, ops: list[Op]) -> bool:
    """Whether it first meets a gradient in a sum, as a fixed random prior meets its network."""
    first = next((op for op in ops_after(cut.outputs, ops) if any(map(is_live, op.outputs))), None)
    return first is not None and first.name in ("add", "sub") and bool(first.outputs[0].shape)


def _describe(cut: Op, ops: list[Op], symptom: Span | None) -> _Cut:
    shown = cuts.outermost_cut(cut, ops)
    name = cuts.name_of(shown)
    may_freeze = name in ("detach", cuts.UNRECORDED)
    is_summand = may_freeze and _is_summand(cut, ops) and not _feeds_weights(cut, ops)
    line, fix = cuts.line_of(cut), cuts.remedy(shown)
    return _Cut(name, line, fix, may_freeze, symptom, (), is_summand, remedies.uncut(shown))


def _finding(cut: _Cut, weights: list[Value]) -> Finding:
    names = [_name(weight) for weight in weights]
    freeze = "; to freeze this part, keep it out of the optimizer" if cut.may_freeze else ""
    severity = Severity.WARNING if cut.may_freeze else Severity.ERROR
    return Finding(
        "no-gradient",
        Severity.NOTE if cut.is_summand else severity,
        f"no gradient reaches {listed(dict.fromkeys(names), most=4)}: "
        f"{cut.name} cuts the graph on the way to the loss",
        cut.cause,
        cut.symptom,
        cut.fix + freeze,
        evidence={"cut": cut.name, "parameters": names},
        labels=labelled((cut.cause, "the gradient ends here")),
        proposals=cut.proposals,
    )


def _name(weight: Value) -> str:
    """A layer that is its own model has no path, and so goes by its type."""
    owner = weight.owner
    if owner and owner.path.isdigit():
        return f"{owner.type} {weight.full_name}"
    return f"{owner.type}.{weight.name}" if owner and not owner.path else weight.full_name
