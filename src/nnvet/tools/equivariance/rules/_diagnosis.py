"""What a pattern rule answers, and the line that the answer points to."""

from dataclasses import dataclass
from itertools import pairwise

from nnvet.engine.trace import Trace
from nnvet.model.findings import Label, Severity
from nnvet.model.graph import Component, Op
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.tools.equivariance.symmetry.walks import library_calls


@dataclass(frozen=True)
class Diagnosis:
    code: str
    message: str
    fix: str
    op: Op | None = None  # to blame instead of the one at which the symmetry is lost
    in_settings: bool = False  # whether a library's layer was built wrongly, not called wrongly
    severity: Severity = Severity.ERROR
    labels: tuple[Label, ...] = ()
    cause: Span | None = None  # if the line is none of the op's own
    is_extra: bool = False  # whether the code after the op would make sense without it
    setting: tuple[str, str] | None = None  # a keyword that would mend a PyTorch layer


def line_of(op: Op, trace: Trace, in_settings: bool) -> Span | None:
    """The user's line that wrote `op`, or that built or called the library's layer around it."""
    calls = library_calls(op)
    layer = next((call.component for call in calls if call.component.built.span), None)
    if layer is None:
        return op.site.span
    is_shared = len({call.site.span for call in trace.calls if call.component is layer}) > 1
    # The call of a container says nothing of the layers that the user put inside it.
    is_listed = any(
        inner.component.built != outer.component.built
        and set(inner.inputs.values()).isdisjoint(outer.inputs.values())
        for inner, outer in pairwise(calls)
    )
    if op.site.span is None or is_listed or (in_settings and not is_shared):
        return _chosen_at(layer, trace)
    return op.site.span


def _chosen_at(layer: Component, trace: Trace) -> Span | None:
    """Where one helper builds layers of several sorts, its caller chose this one's sort."""
    biased = {
        op.call.component
        for op in trace.ops.values()
        if op.call and op.kind is Kind.LINEAR and op.args.get("bias") is not None
    }

    def sort(one: Component) -> tuple[object, ...]:
        return one in biased, one.settings.get("padding_mode"), one.settings.get("stride")

    spans = layer.built.spans
    for other in (call.component for call in trace.calls):
        if other.type == layer.type and other.built.span == spans[0] and sort(other) != sort(layer):
            pairs = zip(spans, other.built.spans, strict=False)
            return next((own for own, theirs in pairs if own != theirs), spans[0])
    return spans[0]
