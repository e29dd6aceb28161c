"""Training goes on, but the weights that are scored are those of an earlier step."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nnvet.analysis.shapes.places import shared_depth
from nnvet.analysis.training.comparisons import Pass
from nnvet.model.events import Backward, End, Measured, Review
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Shape, Value
from nnvet.model.location import NOWHERE, Site, Span
from nnvet.model.record import Record
from nnvet.model.training_events import WeightsRead
from nnvet.rules.registry import on

FEWEST_STEPS = 8  # that the weights lag by; fewer may be a step's own input, scored after it
MOST_PLACES = 64  # more than a script has lines that evaluate


@dataclass
class _Reader:
    """One line's readings of weights."""

    latest: WeightsRead
    old_in: set[int] = field(default_factory=set)  # steps in which it had seen nothing newer
    used: Site = NOWHERE  # where a weight goes into a score
    score: Site = NOWHERE


@dataclass
class _Memory:
    readers: dict[Site, _Reader] = field(default_factory=dict)
    latest: WeightsRead | None = None
    newest: int = -1  # the step of the newest weights that were read
    shapes: set[Shape] = field(default_factory=set)  # of the weights that are trained
    references: set[Value] = field(default_factory=set)  # that also set what a loss aims at
    training: Site = NOWHERE


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    memory = record.state(_Memory)
    memory.shapes.update(weight.shape for weight, norm in event.gradients.items() if norm)
    memory.training = event.site
    if memory.latest:
        fixed = (
            op for op in Pass(event.loss).ops if not any(v.tracks_gradient for v in op.outputs)
        )
        weights = set(memory.latest.weights)
        memory.references.update(one for op in fixed for one in op.inputs if one in weights)


@on(WeightsRead)
def note_reading(event: WeightsRead, record: Record) -> None:
    memory = record.state(_Memory)
    memory.latest, memory.newest = event, max(memory.newest, event.written)
    if event.site in memory.readers or len(memory.readers) < MOST_PLACES:
        reader = memory.readers.setdefault(event.site, _Reader(event))
        reader.latest = event
        if event.written == memory.newest <= event.step - FEWEST_STEPS:
            reader.old_in.add(event.step)


@on(Measured)
def note_score(event: Measured, record: Record) -> None:
    memory = record.state(_Memory)
    reader = memory.latest and memory.readers.get(memory.latest.site)
    if event.training or not reader or reader.score.frames:
        return
    walk = Pass(event.value)
    uses = [op for weight in reader.latest.weights for op in walk.users.get(weight, ())]
    if uses and walk.comparisons():
        record.passed("scored-weights")
        reader.used, reader.score = max(uses, key=lambda op: op.number).site, event.value.site


@on(Review, End)
def check_run(event: Review | End, record: Record) -> Iterator[Finding]:
    memory = record.state(_Memory)
    for reader in memory.readers.values():
        read = reader.latest
        # The first weights are also scored as a baseline, but then the trained ones are too.
        is_over = isinstance(event, End) and event.completed and read.sees_all
        is_never_renewed = is_over and reader.old_in and not memory.newest
        is_trained = memory.shapes.issuperset(one.shape for one in read.weights)
        is_scored = reader.score.frames and memory.references.isdisjoint(read.weights)
        if is_trained and is_scored and (is_never_renewed or len(reader.old_in) > 1):
            yield _finding(reader, _naming_line(reader, memory.training))


def _naming_line(reader: _Reader, training: Site) -> Span | None:
    """A jitted function names what it captures. Otherwise the evaluation's caller hands it over."""
    read = reader.latest
    depth = len(read.site.frames) if read.is_captured else shared_depth(reader.used, training)
    return reader.used.span_at(depth)


def _finding(reader: _Reader, cause: Span | None) -> Finding:
    read = reader.latest
    age = f"of step {read.written:,}" if read.written else "from before training"
    why, fix = "", "score the weights that the latest update made, or renew this copy from them"
    if read.is_captured:
        why = ": the jitted function captured them when it was traced"
        fix = "pass the current weights to the jitted function as an argument, and use that"
    return Finding(
        "stale-weights",
        Severity.WARNING,
        f"the score at step {max(reader.old_in):,} is that of the weights {age}{why}",
        cause,
        reader.score.span,
        fix,
        evidence={"written": read.written, "scored": sorted(reader.old_in)},
        labels=labelled((reader.score.span, "shows no training"), (cause, "reads the old weights")),
    )
