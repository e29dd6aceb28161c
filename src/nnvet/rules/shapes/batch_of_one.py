"""Batch normalisation, in training, was given the one sample that a loader had left over."""

from nnvet.analysis.axes import Axis
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory
from nnvet.analysis.shapes.places import made_at
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.model.training_events import Drawn
from nnvet.rules.registry import on
from nnvet.rules.shapes._remedies import with_keyword


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    failure, op = ShapeCrash(crash, record), crash.op
    if not op or op.kind is not Kind.NORM or "more than 1 value per channel" not in failure.text:
        return None
    batch = AxisHistory(Axis(op.inputs[0], 0))
    loaded = next((axis.value for axis in batch.axes if axis.value.role is Role.BATCH), None)
    setter = (batch.changes[-1].axis if batch.changes else batch.origin).value
    cause = (loaded and _loader_of(loaded, record)) or made_at(loaded or setter)
    fix = "call eval() on the model before predicting; in training, give it two samples or more"
    if batch.is_batch:
        fix = "leave out a short last batch in training, as with drop_last=True; "
        fix += "call eval() on the model before predicting"
    return failure.finding(
        "batch-of-one",
        f"{failure.refuser} is in training mode, and a batch of one sample has no variance",
        cause,
        fix,
        [(cause, "gives a batch of 1")],
        lineages=[batch],
        proposals=with_keyword(cause, "drop_last", "True") if loaded else (),
    )


class _Loaders(dict[Site, Site]):
    """Where the loader was built that each of the script's lines last drew a batch from."""


@on(Drawn)
def note_loader(event: Drawn, record: Record) -> None:
    record.state(_Loaders)[event.site] = event.loader


def _loader_of(batch: Value, record: Record) -> Span | None:
    """A batch's site is the line that drew it, under any frames of its data set."""
    loaders, frames = record.state(_Loaders), batch.site.frames
    sites = (Site(frames[start:]) for start in range(len(frames)))
    return next((loaders[site].span for site in sites if site in loaders), None)
