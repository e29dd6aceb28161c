"""A model is scored in training mode, or goes on being trained in evaluation mode."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.places import built_at
from nnvet.analysis.training import modes
from nnvet.analysis.training.comparisons import MOVING, Comparison, Pass
from nnvet.analysis.training.labels import labelled
from nnvet.analysis.wording import listed
from nnvet.model.events import Backward, End, Measured, Review
from nnvet.model.findings import Finding, Severity
from nnvet.model.graph import Call, Component, Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.model.training_events import BatchRepeated, ModeSet, ReadOut, SecondLook, UpdatedInEval
from nnvet.rules.registry import on
from nnvet.rules.training.history import History, Score

MOST_SCORES = 80
FEWEST_UPDATES = 3
FEWEST_ROWS = 8  # of predictions that are read out; an agent that acts reads fewer


@dataclass
class _Memory:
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
def note_pass(event: Backward, record: Record) -> None:
    memory, walk = record.state(_Memory), Pass(event.loss)
    memory.reached.update(weight for weight, norm in event.gradients.items() if norm)
    calls = modes.model_calls(walk.ops)
    memory.cleared.update(call.site for call in calls)
    for op in filter(modes.is_training, walk.ops):
        if call := modes.model_call(op):
            memory.effects.setdefault(call.component, set()).add(modes.effect_of(op))
    if len(calls) == 1 and _scored(walk):
        memory.supervised.add(calls[0].component.type)


@on(BatchRepeated)
def note_draws(event: BatchRepeated, record: Record) -> None:
    record.state(_Memory).cleared.add(event.site)


@on(ModeSet)
def note_switch(event: ModeSet, record: Record) -> None:
    record.state(_Memory).asked_in = record.step


@on(SecondLook)
def note_second_look(event: SecondLook, record: Record) -> None:
    record.state(_Memory).second_looks.add(event.site)


@on(UpdatedInEval)
def check_update(event: UpdatedInEval, record: Record) -> Finding | None:
    effects = sorted({*event.effects, *record.state(_Memory).effects.get(event.model, ())})
    if not effects or event.updates < FEWEST_UPDATES:
        return None
    return Finding(
        "wrong-mode",
        Severity.WARNING,
        f"{event.model.type} is trained in eval mode, with its {listed(effects)} at rest: "
        "eval() was called, and train() not afterwards",
        event.switch.span,
        event.call.span,
        "call train() after each evaluation, or at the start of each epoch",
        evidence={"mode": "eval", "layers": effects},
        labels=labelled((event.switch.span, "is never undone"), (event.call.span, "trains")),
    )


@on(Review, End)
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    memory = record.state(_Memory)
    for site, (finding, score) in memory.suspects.items():
        if site not in memory.cleared and (isinstance(event, End) or score.is_only_read(record)):
            yield finding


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
    for call in calls:
        step, earlier = memory.latest.get(call.site, (-1, call))
        memory.latest[call.site] = (record.step, call)
        is_repeat = step == record.step and earlier is not call and _same_input(call, earlier)
        if is_repeat or _is_tiled(call) or (call.training and memory.asked_in == record.step):
            memory.cleared.add(call.site)  # many draws for one input, as in Monte Carlo dropout
        active = [op for op in walk.ops if modes.is_training(op) and modes.model_call(op) is call]
        if not call.training:
            active = list(filter(modes.ignores_mode, active))
        is_fitted = call.component.copy_of or any(some & walk.users.keys() for some in fitted)
        if active and is_fitted and _is_evaluation(call, walk, memory):
            memory.suspects.setdefault(
                call.site, (_finding(call, active, score), Score.of(score, record))
            )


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


def _finding(call: Call, active: list[Op], score: Value) -> Finding:
    effects, model = sorted(set(map(modes.effect_of, active))), call.component.type
    cause: Span | None = call.site.span
    message = f"{model} is evaluated in train mode, with its {listed(effects)} at work"
    fix = "call eval() on the model before this, and train() when training goes on"
    if not call.training:
        cause = built_at(active[0])
        message = f"{model} is in eval mode, but its {listed(effects)} takes no notice"
        fix = "make the layer an attribute of the model, or pass training=self.training"
        if active[0].name == "attention":
            fix = "pass dropout_p=0 unless self.training"
    return Finding(
        "wrong-mode",
        Severity.WARNING,
        f"{message}, so the score is not that of the trained model",
        cause,
        score.site.span,
        fix,
        evidence={"mode": "train", "layers": effects},
        labels=labelled((score.site.span, "is only read"), (cause, "runs as in training")),
    )
