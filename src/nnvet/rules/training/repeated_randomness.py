"""A loader's workers draw the same random numbers, or hand in the same batches."""

from nnvet.analysis.training.statements import assignment_to, call_of
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.model.training_events import WorkersRepeat
from nnvet.rules.registry import on
from nnvet.rules.training.trainers import beyond_trainer

_RESEED = "seed it in each worker from get_worker_info().seed, which differs by worker and by epoch"


@on(WorkersRepeat)
@beyond_trainer
def check(event: WorkersRepeat, record: Record) -> Finding:
    source = event.generator if event.is_global else f"the generator `{event.generator}`"
    workers, fix = f"the loader's {event.workers} workers", _RESEED
    if event.across_epochs:
        message = f"every epoch draws the same random numbers, as {source} starts afresh in each"
    elif event.generator:
        message = f"{workers} draw the same random numbers: each has {source} in the same state"
    else:
        message = f"{workers} hand in the same batches, so every sample comes {event.workers} times"
        fix = "give each worker a share of its own, or a seed of its own, from get_worker_info()"
    seeded = _seeded_at(event) if event.generator else None
    return Finding(
        "repeated-randomness",
        # Each worker's numbers are its own, and a fixed set of samples may be what is wanted.
        Severity.NOTE if event.across_epochs else Severity.ERROR,
        message,
        seeded or event.loader.span,
        event.loader.span,
        fix,
        evidence={"workers": event.workers, "generator": event.generator},
        labels=labelled(
            (event.loader.span, "starts the workers"), (seeded, "sets the state that all share")
        ),
    )


def _seeded_at(event: WorkersRepeat) -> Span | None:
    if event.is_global:
        found = (call_of(".*seed.*", span) for span in event.code)
    else:
        found = (assignment_to(event.generator, span) for span in event.code)
    return next(filter(None, found), None)
