"""Predictions and targets, or training and validation data, are in different units."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from nnvet.analysis.shapes.places import place_of
from nnvet.analysis.training.comparisons import DISTANCES, Comparison, Pass, unmoved
from nnvet.analysis.training.modes import model_call
from nnvet.analysis.training.scales import (
    Scale,
    baseline_of,
    first_layers,
    moves_with,
    scale_of,
)
from nnvet.model.events import Backward, End, Measured, Review
from nnvet.model.findings import Finding, Label, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.model.training_events import ReadOut
from nnvet.rules.registry import on
from nnvet.rules.training.history import Score

# Data may drift this far by itself. A step that only one side has makes a smaller gap telling.
FAR = 8.0
FAR_IF_EXPLAINED = 2.5
FAR_IF_UNSCORED = 20.0
FEWEST_ROWS = 8
MOST_PASSES = 12
MOST_SCORES = 60
_RANGES = {"sigmoid": (0.0, 1.0), "softmax": (0.0, 1.0), "tanh": (-1.0, 1.0)}


@dataclass
class _Memory:
    # What training saw: by first layer, its inputs; by last layer, predictions and targets.
    inputs: dict[Hashable, list[Scale]] = field(default_factory=dict)
    outputs: dict[Hashable, list[tuple[Scale, Scale]]] = field(default_factory=dict)
    # By score. A line that is also seen to score data of the usual size is probing on purpose.
    verdicts: dict[Site, list[Finding | None]] = field(default_factory=dict)
    first: dict[Site, Score] = field(default_factory=dict)
    lines: set[Span] = field(default_factory=set)  # that training went through
    passes: int = 0
    scores: int = 0


@on(Backward)
def note_training(event: Backward, record: Record) -> Iterator[Finding]:
    memory = record.state(_Memory)
    memory.passes += 1
    walk = Pass(event.loss)
    for value in walk.users:
        memory.verdicts.pop(value.site, None)
    memory.verdicts.pop(event.loss.site, None)
    if memory.passes > MOST_PASSES:
        return
    for op, data in first_layers(walk):
        if scale := scale_of(data):
            memory.inputs.setdefault(_layer(op), []).append(scale)
            memory.lines.update(op.site.spans)
    for pair in walk.comparisons():
        made, wanted = scale_of(pair.prediction), scale_of(pair.target)
        if made and wanted and pair.op.name in DISTANCES:
            memory.outputs.setdefault(_last_layer(pair), []).append((made, wanted))
        if wanted and pair.op.name in (*DISTANCES, "binary_cross_entropy"):
            record.passed("scales")
        if wanted and (finding := _out_of_reach(pair, wanted) or _wrong_baseline(pair, wanted)):
            yield finding


@on(Review, End)
def check_run(event: Review | End, record: Record) -> list[Finding]:
    memory = record.state(_Memory)
    sure = (
        found[-1]
        for site, found in memory.verdicts.items()
        if all(found) and (isinstance(event, End) or memory.first[site].is_only_read(record))
    )
    return list(filter(None, sure))[:1]


@on(Measured, ReadOut)
def note_score(event: Measured | ReadOut, record: Record) -> None:
    memory, score = record.state(_Memory), event.value
    is_training = score.tracks_gradient and record.step < MOST_PASSES
    if not (memory.inputs or memory.outputs) or is_training or memory.scores >= MOST_SCORES:
        return
    walk = Pass(score)
    if pairs := walk.comparisons():
        inputs = (_inputs(op, data, pairs[0].op, memory) for op, data in first_layers(walk))
        targets = (_targets(pair, memory) for pair in pairs if pair.op.name in DISTANCES)
        finding = next(filter(None, (*inputs, *targets)), None)
    elif score.op and score.shape and score.shape[0] >= FEWEST_ROWS and not _is_made_up(walk):
        # Predictions that are read out whole, to be scored by other means.
        found = (_inputs(op, data, score.op, memory) for op, data in first_layers(walk)[:1])
        sure = (one for one in found if one and one.evidence["factor"] >= FAR_IF_UNSCORED)
        finding = next(sure, None)
    else:
        return
    if first_layers(walk):
        record.passed("scales")
    memory.scores += 1
    memory.first.setdefault(score.site, Score.of(score, record))
    memory.verdicts.setdefault(score.site, []).append(finding)


def _is_made_up(walk: Pass) -> bool:
    """Whether the inputs are a grid or noise, which may lie anywhere."""
    return any(op.kind is Kind.CREATE and op.step and not op.call for op in walk.ops)


def _layer(op: Op) -> Hashable:
    """What tells a layer from others, though JAX makes new weights for every call."""
    weight = next((value for value in op.inputs if value.role is Role.PARAMETER), None)
    if weight and weight.owner:
        return weight.owner
    return op.site.span, op.inputs[-1].shape[1:]


def _last_layer(pair: Comparison) -> Hashable:
    ops = reversed(Pass(pair.prediction).ops)
    layers = (Kind.LINEAR, Kind.CONV, Kind.MATMUL, Kind.EINSUM)
    last = next((op for op in ops if op.kind in layers), None)
    return last and _layer(last)


def _gap(now: Scale, trained: list[Scale]) -> tuple[float, Span | None] | None:
    """How many times larger than in training, and the step that made it so if `now` has one."""
    sizes = [scale.size for scale in trained]
    nearest = min(max(now.size, min(sizes)), max(sizes))
    usual = trained[-1]
    spread, gain = now.spread / usual.spread, now.gain / usual.gain
    if _apart(gain) >= FAR_IF_EXPLAINED and _apart(spread / gain) < 1.5:
        if len(now.steps) < len(usual.steps):
            return gain, None
        if _apart(gain) >= FAR:
            return gain, next((span for span, k in now.steps if _apart(k / gain) < 1.1), None)
    return (now.size / nearest, None) if _apart(now.size / nearest) >= FAR else None


def _apart(ratio: float) -> float:
    return max(ratio, 1 / ratio)


def _inputs(op: Op, data: Value, score: Op, memory: _Memory) -> Finding | None:
    now, trained = scale_of(data), memory.inputs.get(_layer(op))
    gap = _gap(now, trained) if now and trained else None
    if gap is None or trained is None:
        return None
    ratio, step = gap
    site = (model_call(op) or score).site
    # A function that training shares is not at fault, but the line that hands it other data.
    given = next((span for span in site.spans if span not in memory.lines), site.span)
    message = (
        f"the model is evaluated on inputs {_times(ratio)} those it was trained on: "
        f"{now} against {trained[-1]}"
    )
    fix = "prepare the evaluation data exactly as the training data, with the training's statistics"
    return _finding(message, step or given, score, fix, ratio, trained[-1])


def _targets(pair: Comparison, memory: _Memory) -> Finding | None:
    made, wanted = scale_of(pair.prediction), scale_of(pair.target)
    trained = memory.outputs.get(_last_layer(pair))
    if not (made and wanted and trained):
        return None
    usual_made, usual = trained[-1]
    target_gap = _gap(wanted, [scale for _, scale in trained])
    ratio = (target_gap[0] if target_gap else 1.0) / (made.gain / usual_made.gain)
    # The predictions must show it too: a model may well follow its targets out of their range.
    seen = math.log(wanted.size / made.size), math.log(wanted.spread / made.spread)
    expected = math.log(ratio)
    if _apart(ratio) < FAR_IF_EXPLAINED or max(one / expected for one in seen) < 0.7:
        return None
    message = f"the targets are {_times(ratio)} the predictions' scale: {wanted} against {made}"
    message += _effect(pair, ratio)
    fix = "bring predictions and targets into the same unit before they are compared"
    return _finding(message, pair.op.site.span, pair.op, fix, ratio, usual)


def _out_of_reach(pair: Comparison, wanted: Scale) -> Finding | None:
    """The last activation, or the loss itself, cannot give numbers as large as the targets."""
    last = unmoved(pair.prediction).op
    is_binary = pair.op.name == "binary_cross_entropy"
    if pair.op.name not in DISTANCES and not is_binary:
        return None
    bounds = (0.0, 1.0) if is_binary else _RANGES.get(last.name if last else "")
    elements = pair.target.contents.array if pair.target.contents else None
    if bounds is None or elements is None:
        return None
    low, high = bounds
    outside = float(((elements < low - 0.25) | (elements > high + 0.25)).mean())
    if outside < (0.01 if is_binary else 0.35):
        return None
    ratio = (max(wanted.high, high) - min(wanted.low, low)) / (high - low)
    limit = f"{pair.op.name} takes" if is_binary or not last else f"{last.name} can only give"
    message = (
        f"the targets run from {wanted}, but {limit} {low:g} to {high:g}: "
        f"a range {_rounded(ratio)} times narrower"
    )
    fix = f"scale the targets into {low:g} to {high:g}" + ", or drop the activation" * (
        not is_binary
    )
    finding = _finding(message, pair.op.site.span, pair.op, fix, ratio, None)
    if last and not is_binary:
        finding.labels += labelled((place_of(last), f"gives {low:g} to {high:g}"))
    return finding


def _wrong_baseline(pair: Comparison, wanted: Scale) -> Finding | None:
    """The model corrects a first guess, such as the last position, that is in another unit."""
    guess = baseline_of(pair.prediction) if pair.op.name in DISTANCES else None
    given = scale_of(guess) if guess else None
    if guess is None or given is None or not moves_with(guess, pair.target):
        return None
    ratio = wanted.spread / given.spread
    if _apart(ratio) < FAR:
        return None
    message = f"the targets are {_times(ratio)} the predictions' scale: {wanted} against {given}"
    fix = "bring the inputs that the prediction starts from and the targets into the same unit"
    return _finding(message + _effect(pair, ratio), pair.op.site.span, pair.op, fix, ratio, None)


def _effect(pair: Comparison, ratio: float) -> str:
    squared = _rounded(_apart(ratio) ** 2)
    return f", so the MSE is off by a factor of up to {squared}" if pair.op.name == "mse" else ""


def _rounded(factor: float) -> str:
    return f"{float(f'{factor:.3g}'):,g}"


def _times(ratio: float) -> str:
    return f"{_rounded(ratio)} times" if ratio > 1 else f"1/{_rounded(1 / ratio)} of"


def _finding(
    message: str, cause: Span | None, score: Op, fix: str, ratio: float, trained: Scale | None
) -> Finding:
    steps = trained.steps if trained else ()
    missing = [span for span, factor in steps if span and _apart(factor * ratio) < 1.1]
    return Finding(
        "scale-mismatch",
        Severity.WARNING,
        message,
        cause,
        score.site.span,
        fix,
        evidence={"factor": _apart(ratio)},
        labels=tuple(Label(span, "the training data is rescaled here") for span in missing[:1]),
        explains=("unnormalised-input",),
    )
