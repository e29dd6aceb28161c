"""A loss has no gradient because every weight behind it is frozen."""

import ast
from collections.abc import Iterator

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.places import sized_at
from nnvet.analysis.wording import counted
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Severity, Suspect
from nnvet.model.graph import Role, Value
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source import edits
from nnvet.source.bindings import files_used_by
from nnvet.source.text import nodes_in, span_of

_FIX = "leave the weights that are to learn trainable, and freeze only the others"


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    if "does not require grad" not in str(crash.error):
        return None
    given = (value for frame in crash.frames for value in frame.inputs.values())
    loss = next((value for value in given if not value.tracks_gradient), None)
    behind = ancestors(loss) if loss else ()
    weights = [value for value in behind if value.role is Role.PARAMETER]
    if not weights or any(weight.tracks_gradient for weight in weights):
        return None
    files = [span.file for site in (crash.site, *map(sized_at, weights)) for span in site.spans]
    freezes = [span for file in files_used_by(files) for span in _freezes(file)][::-1]
    finding = Finding(
        "no-gradient",
        Severity.ERROR,
        f"the loss has no gradient: it rests on {counted(len(weights), 'weight')}, all frozen",
        symptom=crash.site.span,
        fix=_FIX,
        suspects=tuple(Suspect(span, "freezes weights") for span in freezes),
        proposals=tuple(
            one for span in freezes for one in edits.propose("it freezes them", edits.delete(span))
        ),
    )
    if not freezes and (built := _latest_built(weights)):
        finding.suspects = (Suspect(built, "gives frozen weights, and no line thaws them"),)
        finding.fix = "ask for trainable weights here, as with is_trainable=True for an adapter"
    elif len(freezes) > 1 and (built := _latest_built(weights)):
        # Freezing a base model is usual. The adapter that is added to it comes later.
        later = [one for one in finding.suspects if _follows(one.span, built)]
        finding.suspects = tuple(later) or finding.suspects
    if len(finding.suspects) == 1:
        finding.cause = finding.suspects[0].span
        finding.labels = (Label(finding.cause, finding.suspects[0].why),)
    return finding


def _freezes(file: str) -> Iterator[Span]:
    """Setting the flag is no op, so the record does not have these lines."""
    for node in nodes_in(file):
        match node:
            case ast.Assign([ast.Attribute(_, "requires_grad")], flag) | ast.Expr(
                ast.Call(ast.Attribute(_, "requires_grad_"), [flag])
            ) if not (isinstance(flag, ast.Constant) and flag.value):
                yield span_of(node, Span(file, 0))


def _latest_built(weights: list[Value]) -> Span | None:
    """By the outermost frames, which run from the top of a file down."""
    stacks = [spans for weight in weights if (spans := sized_at(weight).spans)]
    return max(stacks, key=lambda spans: [one.line for one in spans[::-1]])[0] if stacks else None


def _follows(span: Span, other: Span) -> bool:
    return span.file == other.file and span.line > other.line
