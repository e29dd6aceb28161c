"""The function given to `grad` ignores its argument, and takes the weights from outside."""

from nnvet.analysis.lineage import ops_behind
from nnvet.analysis.shapes.places import shared_depth
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.jax_events import Bypassed
from nnvet.model.record import Record
from nnvet.rules.registry import on


@on(Bypassed)
def check(event: Bypassed, record: Record) -> Finding | None:
    weights = set(event.weights)
    reader = next((op for op in ops_behind(event.loss) if weights.intersection(op.inputs)), None)
    if reader is None or not reader.site.frames:
        return None
    depth = shared_depth(reader.site, event.site)
    cause = reader.site.span_at(depth)
    if depth < len(event.site.frames):
        fault = "the prediction was computed before grad was called"
        fix = "call the model inside the function that is differentiated, on its argument"
    else:
        fault = "the function that is differentiated takes the weights from outside"
        fix = "use the function's own argument here: grad follows nothing else"
    labels = {event.site.span: "every gradient is 0", cause: "grad does not see this use"}
    return Finding(
        "bypassed-argument",
        Severity.ERROR,
        f"every gradient is zero: {fault}",
        cause,
        event.site.span,
        fix,
        evidence={"parameters": [weight.full_name for weight in event.weights]},
        labels=labelled(*labels.items()),
        explains=("no-gradient", "detached-term"),
    )
