"""The graphs of earlier passes stay alive, so memory grows with every step."""

from itertools import chain

from nnvet.analysis.shapes.places import shared_depth
from nnvet.analysis.training import remedies
from nnvet.analysis.training.statements import store_in_hook, store_of
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.model.training_events import GraphsKept
from nnvet.rules.registry import on
from nnvet.rules.training.trainers import beyond_trainer


@on(GraphsKept)
@beyond_trainer
def check(event: GraphsKept, record: Record) -> Finding:
    cause = _keeper(event)
    fix = "keep a number (.item()) or a detached tensor (.detach()) in place of the tensor itself"
    if event.evaluating:
        fix += ", and evaluate under no_grad"
    elif cause is None:
        fix = "detach any state that goes on to the next step, and drop retain_graph"
    passes = "evaluation passes" if event.evaluating else "steps"
    return Finding(
        "retained-graphs",
        Severity.WARNING,
        f"memory grows as the run goes on: the graphs of at least {event.graphs} {passes} "
        "were alive at once",
        cause or event.site.span,
        event.site.span,
        fix,
        evidence={"graphs": event.graphs},
        labels=labelled((cause, "keeps the whole graph of this pass")),
        explains=("out-of-memory",),
        proposals=remedies.stored_detached(cause),
    )


def _keeper(event: GraphsKept) -> Span | None:
    sites = [*(value.site for value in event.kept), event.site]
    stores = (store_of(span) for site in sites if event.kept for span in site.spans)
    # A helper that adds up what it is given is not at fault: its caller is.
    carried = (site.span_at(shared_depth(event.site, site)) for site in event.carriers)
    return next(filter(None, chain(stores, carried, map(store_in_hook, event.hooks))), None)
