"""Weights get gradients, but are in no optimizer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.places import shared_depth
from nnvet.analysis.training import remedies
from nnvet.analysis.training.comparisons import Pass, unmoved
from nnvet.analysis.training.modes import model_call
from nnvet.analysis.training.stages import SETTLING_STEPS, has_sequel, may_adopt_weights
from nnvet.analysis.training.statements import (
    assignment_in_class,
    assignment_to,
    freezing_lines,
    last_argument_set_at,
)
from nnvet.analysis.wording import counted, listed
from nnvet.model.events import Backward, End
from nnvet.model.findings import Finding, Severity, Suspect, labelled
from nnvet.model.graph import Call, Role, Value
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.model.training_events import Untrained
from nnvet.rules.registry import on
from nnvet.rules.training.history import History
from nnvet.rules.training.ledger import Ledger
from nnvet.rules.training.trainers import beyond_trainer
from nnvet.source.edits import move, propose

MOST_PASSES = 16  # that bring new weights
FEWEST_STEPS = 4  # several optimizers may take turns
_AFTERWARDS = "build the optimizer after the model has its last layer, or use add_param_group"


@dataclass
class _Memory:
    passes: int = 0
    seen: set[Value] = field(default_factory=set)
    # For the weights of a model, those that made its input; for a bare parameter, all in its loss.
    before: dict[Value, set[Value]] = field(default_factory=dict)
    read_data: set[Value] = field(default_factory=set)  # in a call that no weight came before
    predicting: set[Value] = field(default_factory=set)  # behind a prediction of given targets
    # The last matrix before each such prediction: the weights before it, and the pass that asked
    # for other gradients than its own.
    heads: dict[Value, tuple[set[Value], Site | None]] = field(default_factory=dict)


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    memory = record.state(_Memory)
    is_new = record.step < MOST_PASSES or not memory.seen.issuperset(event.gradients)
    if not is_new or memory.passes >= MOST_PASSES:
        return
    memory.passes += 1
    memory.seen.update(event.gradients)
    walk = Pass(event.loss)
    predictions = [pair.prediction for pair in walk.comparisons() if not _is_made_up(pair.target)]
    for layer in {one.op for one in ancestors(*predictions, through=lambda one: not _matrix(one))}:
        if layer and layer.outputs and (head := _matrix(layer.outputs[0])):
            before = event.gradients.keys() & ancestors(*layer.inputs)
            memory.heads.setdefault(head, (before, None if head in before else event.site))
    memory.predicting |= event.gradients.keys() & ancestors(*predictions)
    by_call: dict[Call | None, set[Value]] = {None: set(event.gradients)}
    for op in walk.ops:
        call = model_call(op)
        if call is not None and call not in by_call:
            by_call[call] = event.gradients.keys() & ancestors(*call.inputs.values())
        for weight in op.inputs:
            if weight.role is Role.PARAMETER and (call or not weight.owner):
                memory.before.setdefault(weight, by_call[call])
                if call and not by_call[call]:
                    memory.read_data.add(weight)


def _matrix(value: Value) -> Value | None:
    """The trainable weight of the layer that made `value`, if one did."""
    inputs = map(unmoved, value.op.inputs if value.op and value.role is Role.COMPUTED else ())
    weights = (one for one in inputs if one.role is Role.PARAMETER and one.tracks_gradient)
    return next((one for one in weights if len(one.shape) > 1), None)


@on(End)
def check_heads(event: End, record: Record) -> Iterator[Finding]:
    """Where weights are handed over at each update, a random head that is not among them."""
    history, accounts = record.state(History), record.state(Ledger).accounts
    changed = history.updated | history.trained
    if not (event.completed and history.updated) or record.step < FEWEST_STEPS:
        return
    for head, (before, asked) in record.state(_Memory).heads.items():
        # A bare variable before a model's layers is an input that is being optimised.
        is_fed = any(bool(one.owner) == bool(head.owner) for one in before & history.updated)
        if is_fed and head not in changed and not history.is_given(head):
            site = asked or next((one.update for one in accounts if one.updates), head.site)
            cause = site.span and (last_argument_set_at(site.span) or site.span)
            handed = "the gradients' sources" if asked else "the updated weights"
            yield Finding(
                "untrained-weights",
                Severity.WARNING,
                f"no step changes the last layer, {_name(head)}: it is not among {handed}",
                cause,
                site.span,
                "list the weights of every layer, once all are built; or freeze this one",
                evidence={"reason": "omitted", "parameters": [head.full_name]},
                labels=labelled((head.site.span, "is made here"), (cause, "leaves it out")),
            )


def _is_made_up(target: Value) -> bool:
    """A fixed judge is asked for one answer throughout, such as "real"."""
    return target.stats is not None and target.stats.low == target.stats.high


@on(Untrained)
@beyond_trainer
def check(event: Untrained, record: Record) -> Finding | None:
    memory, history = record.state(_Memory), record.state(History)
    if not (event.is_final or _is_settled(event, record)):
        return None
    if event.reason == "omitted":
        return _omitted(event, memory, history)
    is_fitted = all(one in history.trained or one in history.loaded for one in event.parameters)
    # Models that are ready can be kept in a plain list on purpose, as an ensemble's members are.
    if is_fitted and event.reason in ("unregistered", "unsorted"):
        return None
    finding = _explain(event)
    # A copy that predicts nothing may be a target network, which is kept beside its original.
    is_aside = (memory.seen - memory.predicting).issuperset(event.parameters)
    if event.reason == "added" and is_aside and all(map(history.is_given, event.parameters)):
        finding.severity, finding.explains = Severity.NOTE, ()
    return finding


def _is_settled(event: Untrained, record: Record) -> bool:
    """Weights may be waiting for a later optimizer, and a copy for its next renewal."""
    if event.reason == "rebuilt":
        return True
    history = record.state(History)
    if record.step < SETTLING_STEPS or any(map(history.is_given, event.parameters)):
        return False
    built = {span for step in record.recent_steps for span in step.optimizer.spans}
    stacks = {*built, *event.update.spans}
    ran = {span for step in record.recent_steps for span in step.site.spans} | built
    return not (may_adopt_weights(built, stacks) or has_sequel(built, ran))


def _omitted(event: Untrained, memory: _Memory, history: History) -> Finding | None:
    """A model that is given plain data is taken for a backbone, a teacher or a fixed yardstick."""
    weights = [
        one
        for one in event.parameters
        if one not in memory.read_data and history.is_untouched(one)
        if not history.trained.isdisjoint(memory.before.get(one, ()))
    ]
    if not weights:
        return None
    # Anywhere but at the very end, a random network may be a projection, a teacher or a judge.
    inner = {w for one in history.trained if one.owner for w in memory.before.get(one, ())}
    heads = [one for one in weights if not one.owner or one in memory.predicting - inner]
    finding = _explain(replace(event, parameters=weights))
    if not heads:
        finding.severity, finding.explains = Severity.NOTE, ()
    return finding


def _explain(event: Untrained) -> Finding:
    first, built = event.parameters[0], event.optimizer.span
    made = _made_at(first, event)
    names = listed(dict.fromkeys(map(_name, event.parameters)), most=4)
    cause = made if event.came_late else built
    match event.reason:
        case "unregistered":
            return _unregistered(event)
        case "rebuilt":
            message = "a layer is built anew in every forward pass, so it is never trained"
            cause, fix = first.site.span, "build the layer once, in the constructor"
            made = cause
        case "frozen":
            return _frozen(event, names)
        case "unused":
            message = f"no step changes {names}: the optimizer holds only layers that are not used"
            cause, fix = built, "give the optimizer the parameters of the layers that are run"
        case "elsewhere":
            age = "an older" if event.are_newer else "another"
            message = f"the optimizer holds the weights of {age} model, so no step changes {names}"
            fix = "build the optimizer from the parameters of the model that computes the loss"
        case "added":
            message = (
                f"no step changes {names}, which joined the model after the optimizer was built"
            )
            fix = _AFTERWARDS
        case "unfrozen":
            message = f"no step changes {names}, which were frozen when the optimizer was built"
            cause, fix = built, "give them to the optimizer with add_param_group as you unfreeze"
        case "doubled":
            message = f"no step changes {names}: this optimizer holds the same weights as another"
            cause, fix = built, "build each optimizer from the parameters of its own model"
        case "unsorted":
            message = f"no step changes {names}: one of the optimizer's groups is empty"
            fix = "put each weight into a group; named_parameters() can be read only once"
        case "omitted":
            message = f"no step changes {names}: the optimizer was never given them"
            cause, fix = built, "give them to the optimizer, or freeze them with requires_grad_"
    finding = _finding(event, message, cause, fix, (made, "these weights are made here"))
    if event.are_newer and not event.came_late:
        finding.proposals = propose("build the optimizer last", *move(built, after=made))
    return finding


def _frozen(event: Untrained, names: str) -> Finding:
    built = event.optimizer.span
    lines = list(freezing_lines(built)) if built else []
    cause = lines[0] if len(lines) == 1 else None
    message = f"all that the optimizer holds is frozen, and no step changes {names}"
    fix = "freeze only the layers that are to stay as they are, and give the optimizer the rest"
    finding = _finding(event, message, cause, fix, (cause, "freezes what the optimizer holds"))
    if built and cause is None:
        frozen = (Suspect(line, "freezes weights") for line in lines)
        finding.suspects = (*frozen, Suspect(built, "is given only frozen weights"))
    return finding


def _made_at(weight: Value, event: Untrained) -> Span | None:
    """The line that builds the layer, seen from the function that builds the optimizer."""
    site, is_lazy = weight.site, event.reason == "added"
    return site.span if is_lazy else site.span_at(shared_depth(site, event.optimizer))


def _unregistered(event: Untrained) -> Finding:
    assert event.holder is not None
    first = event.parameters[0]
    name, owner, spans = event.attribute, event.holder.type, first.site.spans
    own = (assignment_in_class(name, owner, span) for span in spans)
    inherited = (assignment_to(name, span) for span in spans)
    cause = next(filter(None, chain(own, inherited)), first.site.span)
    message = (
        f"{event.holder.type}.{event.attribute} keeps {counted(len(event.parameters), 'weight')} "
        "where parameters() does not look, so the optimizer never trains them"
    )
    fix = (
        "keep layers in an nn.ModuleList or nn.ModuleDict, and tensors as an nn.Parameter "
        "(converted before it is wrapped) or in an nn.ParameterList"
    )
    finding = _finding(event, message, cause, fix, (cause, "is not registered with the module"))
    finding.proposals = remedies.registered(cause)
    return finding


def _name(weight: Value) -> str:
    owner = weight.owner
    if owner is None:
        return "the weights"
    return f"{owner.type} {owner.path}" if owner.path[:1].isdigit() else owner.path or owner.type


def _finding(
    event: Untrained, message: str, cause: Span | None, fix: str, label: tuple[Span | None, str]
) -> Finding:
    return Finding(
        "untrained-weights",
        Severity.WARNING if event.reason == "omitted" else Severity.ERROR,
        message,
        cause,
        event.update.span,
        fix,
        evidence={"reason": event.reason, "parameters": [p.full_name for p in event.parameters]},
        labels=labelled((event.optimizer.span, "does not hold them"), label),
        explains=("no-gradient", "no-update", "stale-gradients"),
    )
