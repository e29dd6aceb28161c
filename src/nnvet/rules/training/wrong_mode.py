"""A model is scored in training mode, or goes on being trained in evaluation mode."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nnvet.analysis.lineage import ancestors, enclosing_calls
from nnvet.analysis.shapes.places import built_at
from nnvet.analysis.training import modes, remedies
from nnvet.analysis.training.comparisons import MOVING, Comparison, Pass
from nnvet.analysis.training.stages import SETTLING_STEPS
from nnvet.analysis.wording import listed
from nnvet.model.events import Backward, End, Measured, Review
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Call, Component, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.model.training_events import Called, LayerRan, ModelUpdated, ModeSet, ReadOut
from nnvet.rules.registry import on
from nnvet.rules.training.history import History, Score
from nnvet.rules.training.trainers import beyond_trainer
from nnvet.source.edits import propose, set_keyword

MOST_SCORES = 80  # each walks a pass, in the script's own time
MOST_REMEMBERED = 2000  # switches, calls and layers: those of a few passes of a large model
FEWEST_UPDATES = 3  # a step or two in that mode may be a test
FEWEST_ROWS = 8  # of predictions that are read out; an agent that acts reads fewer


@dataclass
class _Switch:
    """A switch to evaluation mode."""

    is_repeated: bool  # whether that line had run before
    is_before_training: bool
    first_call: Site | None = None  # of a model, afterwards
    updates: int = 0


@dataclass
class _Memory:
    switches: dict[ModeSet, _Switch] = field(default_factory=dict)
    switch: ModeSet | None = None  # the latest, unless it has been undone
    trained_at: set[tuple[Component, Site]] = field(default_factory=set)  # calls in training mode
    learners: set[Component] = field(default_factory=set)  # that made such calls with gradients on
    layers: dict[Value, LayerRan] = field(default_factory=dict)  # by output
    # By the weight that a layer follows: the passes that had it in training mode, and one at rest.
    active_in: dict[Value, set[Site]] = field(default_factory=dict)
    at_rest: dict[Value, Finding] = field(default_factory=dict)
    reached: set[Value] = field(default_factory=set)  # by a gradient, with or without an optimizer
    effects: dict[Component, set[str]] = field(default_factory=dict)  # seen in training mode
    supervised: set[str] = field(default_factory=set)  # types of model that are fitted to targets
    asked_in: int = -1  # the latest step in which the script asked for training mode
    # By the place from which a model is called.
    suspects: dict[Site, tuple[Finding, Score]] = field(default_factory=dict)
    cleared: set[Site] = field(default_factory=set)
    second_looks: set[Site] = field(default_factory=set)
    latest: dict[Site, tuple[int, Call]] = field(default_factory=dict)
    scores: int = 0


@on(Backward)
def note_pass(event: Backward, record: Record) -> Finding | None:
    memory, walk = record.state(_Memory), Pass(event.loss)
    memory.reached.update(weight for weight, norm in event.gradients.items() if norm)
    calls = modes.model_calls(walk.ops)
    memory.cleared.update(call.site for call in calls)
    for op in filter(modes.is_training, walk.ops):
        if call := modes.model_call(op):
            memory.effects.setdefault(call.component, set()).add(modes.effect_of(op))
    if len(calls) == 1 and _scored(walk):
        memory.supervised.add(calls[0].component.type)
    return _check_layers(event, memory) if memory.layers else None


@on(Called)
def note_call(event: Called, record: Record) -> None:
    memory = record.state(_Memory)
    if not event.training:
        _note_evaluation(event.site, memory)
        return
    if event.batch == "repeated":
        memory.cleared.add(event.site)
    elif event.batch == "trained" and event.model in memory.learners:
        memory.second_looks.add(event.site)
    if len(memory.trained_at) < MOST_REMEMBERED:
        memory.trained_at.add((event.model, event.site))
        memory.learners.update([event.model] * event.has_gradients)


def _note_evaluation(site: Site, memory: _Memory) -> None:
    for switch in reversed(memory.switches.values()):
        if switch.first_call:
            break
        switch.first_call = site


@on(ModeSet)
def note_switch(event: ModeSet, record: Record) -> None:
    memory = record.state(_Memory)
    memory.switch = None if event.training else event
    if event.training:
        memory.asked_in = record.step
        return
    is_repeated = any(earlier.site == event.site for earlier in memory.switches)
    memory.switches[event] = _Switch(is_repeated, event.is_scripts and not record.step)
    if len(memory.switches) > MOST_REMEMBERED:
        del memory.switches[next(iter(memory.switches))]


@on(LayerRan)
def note_layer(event: LayerRan, record: Record) -> None:
    memory = record.state(_Memory)
    memory.layers[event.output] = event
    if len(memory.layers) > MOST_REMEMBERED:
        del memory.layers[next(iter(memory.layers))]
    if not (event.training or event.output.tracks_gradient):
        _note_evaluation(event.call.site, memory)


@on(ModelUpdated)
def check_update(event: ModelUpdated, record: Record) -> Finding | None:
    memory = record.state(_Memory)
    switch = memory.switches.get(event.switch)
    if switch is None or not _is_mistake(event, switch, memory):
        return None
    switch.updates += 1
    event.wants_next = switch.updates < FEWEST_UPDATES
    effects = sorted({*event.effects, *memory.effects.get(event.model, ())})
    if not effects or event.wants_next:
        return None
    finding = _trained_at_rest(event.model.type, effects, event.call.span, event.switch)
    finding.proposals = remedies.switched(event.call.span, training=True) * event.call.direct
    if event.is_part:
        finding.proposals = remedies.left_out(event.switch.site.span, "leave it in train mode")
    return finding


def _is_mistake(event: ModelUpdated, switch: _Switch, memory: _Memory) -> bool:
    """Training in evaluation mode is meant, unless the switch served something else."""
    if event.share == 1 and not event.has_statistics:
        return True  # there is nothing to freeze
    switched, first, called = event.switch.site.span, switch.first_call, event.call
    if event.is_part or first is None or first == called or switched is None:
        return False
    was_training = (event.model, called) in memory.trained_at
    if event.share < 1:  # that is also how a backbone is frozen
        return was_training and switch.is_repeated
    if was_training or switch.is_repeated or switch.is_before_training:
        return True
    is_apart = all(span.function != switched.function for span in called.spans)
    return is_apart and any(span.function == switched.function for span in first.spans)


def _check_layers(event: Backward, memory: _Memory) -> Finding | None:
    """Where layers tell their own mode. One that is at rest beside active ones is frozen."""
    ran = [memory.layers[value] for value in ancestors(event.loss) if value in memory.layers]
    pairs = [(w, one) for one in ran if (w := _weight_before(one)) and event.gradients.get(w)]
    active, trained = [weight for weight, layer in pairs if layer.training], dict(pairs)
    for weight in active:
        memory.active_in.setdefault(weight, set()).add(event.site)
    if active or not trained:
        return None
    effects = sorted({layer.effect for layer in trained.values()})
    model, line = _model_of(next(iter(trained.values())).call)
    finding = _trained_at_rest(model, effects, line, memory.switch)
    remedy = remedies.switched if memory.switch else remedies.flag_turned
    finding.proposals = remedy(line, True)
    memory.at_rest.update(dict.fromkeys(trained.keys() - memory.at_rest.keys(), finding))
    # A switch that no evaluation follows is meant, as for the last epochs of some recipes.
    has_served = memory.switch and memory.switches[memory.switch].first_call
    was_active = any(event.site in memory.active_in.get(weight, ()) for weight in trained)
    return finding if has_served and was_active else None


def _weight_before(layer: LayerRan) -> Value | None:
    """It stands for the layer, which JAX's libraries build anew for each trace."""
    return next((one for one in ancestors(layer.output) if one.role is Role.PARAMETER), None)


def _model_of(call: Call) -> tuple[str, Span | None]:
    """The name of the model around a layer's call, and the line that decides on its mode."""
    *_, model = enclosing_calls(call)
    # NNX's and Equinox's calls are known only for the library's own layers.
    spans = [span for span in model.site.spans if not span.function.endswith("__call__")]
    line = next(filter(remedies.mode_flag, spans), next(iter(spans), model.site.span))
    return "the model" if model is call else model.component.type, line


def _trained_at_rest(
    model: str, effects: list[str], call: Span | None, switch: ModeSet | None
) -> Finding:
    message = f"{model} is trained in eval mode, with its {listed(effects)} at rest"
    fix = "have this call run it in train mode: training=True, or the model's own flag"
    switched = switch.site.span if switch else None
    if switch:
        message += ": eval() was called, and train() not afterwards"
        fix = "call train() after each evaluation, or at the start of each epoch"
    return Finding(
        "wrong-mode",
        Severity.WARNING,
        message,
        switched if switch else call,
        call,
        fix,
        evidence={"mode": "eval", "layers": effects},
        labels=labelled((switched, "is never undone"), (call, "trains")),
    )


@on(Review, End)
@beyond_trainer
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    memory = record.state(_Memory)
    for site, (finding, score) in memory.suspects.items():
        if site not in memory.cleared and (isinstance(event, End) or score.is_only_read(record)):
            yield finding
    history = record.state(History)
    is_settled = record.step >= SETTLING_STEPS and memory.at_rest and not history.may_change()
    if record.step >= FEWEST_UPDATES and (isinstance(event, End) or is_settled):
        # Loaded weights are often tuned with their layers at rest.
        never = memory.at_rest.keys() - memory.active_in.keys() - history.loaded
        yield from (memory.at_rest[weight] for weight in never if weight.owner)


@on(Measured, ReadOut)
def note_score(event: Measured | ReadOut, record: Record) -> None:
    score = event.value
    memory, history = record.state(_Memory), record.state(History)
    fitted = (memory.reached, history.trained, history.loaded)
    if not any(fitted) or memory.scores >= MOST_SCORES:
        return
    walk = Pass(score)
    calls = [call for call in modes.model_calls(walk.ops) if call.site not in memory.cleared]
    if not calls:
        return
    memory.scores += 1
    record.passed("train-eval-mode")
    layers = [memory.layers[one] for one in walk.users if one in memory.layers]
    for call in calls:
        step, earlier = memory.latest.get(call.site, (-1, call))
        memory.latest[call.site] = (record.step, call)
        is_repeat = step == record.step and earlier is not call and _same_input(call, earlier)
        is_repeat = is_repeat or _is_drawn_again(call, walk)
        if is_repeat or _is_tiled(call) or (call.training and memory.asked_in == record.step):
            memory.cleared.add(call.site)  # many draws for one input, as in Monte Carlo dropout
        active = [op for op in walk.ops if modes.is_training(op) and modes.model_call(op) is call]
        if not call.training:
            active = list(filter(modes.ignores_mode, active))
        told = [one for one in layers if one.training and call in enclosing_calls(one.call)]
        is_fitted = call.component.copy_of or any(some & walk.users.keys() for some in fitted)
        if (active or told) and is_fitted and _is_evaluation(call, walk, memory):
            finding = _finding(call, active, told, score)
            memory.suspects.setdefault(call.site, (finding, Score.of(score, record)))


def _is_drawn_again(call: Call, walk: Pass) -> bool:
    """A later call of a compiled function is one op, which reads the first's result and its own."""
    given = set(ancestors(*call.inputs.values()))
    batches = {value for value in given if value.role is not Role.PARAMETER and value.shape[1:]}
    return any(op.kind is Kind.COPY and not batches.isdisjoint(op.inputs[1:]) for op in walk.ops)


def _same_input(one: Call, other: Call) -> bool:
    def are_equal(first: Value, second: Value) -> bool:
        return first is second or (first.stats is not None and first.stats == second.stats)

    return all(map(are_equal, one.inputs.values(), other.inputs.values()))


def _is_tiled(call: Call) -> bool:
    given = list(call.inputs.values())[:1]
    near = ancestors(*given, through=lambda value: bool(value.op and value.op.kind in MOVING))
    return any(value.op and value.op.kind in (Kind.REPEAT, Kind.EXPAND) for value in near)


def _is_evaluation(call: Call, walk: Pass, memory: _Memory) -> bool:
    scored = _scored(walk)
    if not call.inputs:
        return False
    if call.site in memory.second_looks:
        # On a graph, the nodes that are held out go through the model with the others.
        rows = next(iter(call.inputs.values())).shape[:1]
        return any(pair.prediction.shape[:1] < rows for pair in scored)
    # Predictions that are read out whole are scored by other means, such as scikit-learn's.
    is_read_out = bool(walk.score.shape) and walk.score.shape[0] >= FEWEST_ROWS
    return bool(scored) or (is_read_out and call.component.type in memory.supervised)


def _scored(walk: Pass) -> list[Comparison]:
    """Where each sample's prediction meets a target of its own."""
    return [pair for pair in walk.comparisons() if _varies(pair.target) and not _is_pooled(pair)]


def _varies(target: Value) -> bool:
    return not (target.is_float and target.stats and target.stats.low == target.stats.high)


def _is_pooled(pair: Comparison) -> bool:
    near = ancestors(pair.prediction, through=lambda value: not (value.op and value.op.call))
    pools = (value.op for value in near if value.op and not value.op.call)
    return any(op.kind is Kind.REDUCE and op.args.get("axis") in (0, None) for op in pools)


def _finding(call: Call, active: list[Op], told: list[LayerRan], score: Value) -> Finding:
    effects = sorted({*map(modes.effect_of, active), *(layer.effect for layer in told)})
    model, cause = _model_of(told[0].call) if told else (call.component.type, call.site.span)
    message = f"{model} is evaluated in train mode, with its {listed(effects)} at work"
    fix = "call eval() on the model before this, and train() when training goes on"
    proposals = remedies.switched(cause, training=False) * (call.site.direct or bool(told))
    if told and (call is not told[0].call or (cause and remedies.mode_flag(cause))):
        fix = "have this call run it in eval mode: training=False, or the model's own flag"
        proposals = remedies.flag_turned(cause, training=False)
    elif not (told or call.training):
        cause = built_at(active[0])
        message = f"{model} is in eval mode, but its {listed(effects)} takes no notice"
        fix = "make the layer an attribute of the model, or pass training=self.training"
        proposals = propose("follow the mode", set_keyword(cause, "training", "self.training"))
        if active[0].name == "attention":
            fix, proposals = "pass dropout_p=0 unless self.training", ()
    return Finding(
        "wrong-mode",
        Severity.WARNING,
        f"{message}, so the score is not that of the trained model",
        cause,
        score.site.span,
        fix,
        evidence={"mode": "train", "layers": effects},
        labels=labelled((score.site.span, "is only read"), (cause, "runs as in training")),
        proposals=proposals,
    )
