"""A TensorFlow tape found no gradient at all, and the script failed on that."""

import ast
import re
from dataclasses import dataclass
from itertools import pairwise

from nnvet.analysis.lineage import ancestors, ops_after, ops_behind
from nnvet.analysis.shapes.places import place_of, same_line
from nnvet.analysis.training import cuts
from nnvet.analysis.training.statements import names_read
from nnvet.analysis.wording import listed
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.keras_events import NoGradients
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source.text import nodes_around, span_of

# An optimizer says so itself; an update by hand trips over the None.
_SAYS_NONE = re.compile(r"No gradients provided|NoneType|None values|value \(None\)")


@dataclass(frozen=True)
class _Reason:
    key: str
    words: str
    cause: Span | None
    label: str
    fix: str


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    event = next((trap for trap in crash.traps if isinstance(trap, NoGradients)), None)
    if event is None or not _SAYS_NONE.search(str(crash.error)):
        return None
    ops = cuts.Trips(record).ops_behind(event.loss)
    reason = _unwatched(event) or _stopped(event, ops)
    reason = reason or _assigned(event, record) or _left_unseen(event, record)
    reason = reason or _unconnected(event)
    if reason is None:
        return None
    return Finding(
        "no-gradients-provided",
        Severity.ERROR,
        f"no gradient reaches any variable: {reason.words}",
        reason.cause,
        crash.site.span,
        reason.fix,
        evidence={"reason": reason.key, "variables": [one.full_name for one in event.sources]},
        labels=labelled((event.site.span, "gives None"), (reason.cause, reason.label)),
        explains=("no-gradient", "detached-term"),
    )


def _unwatched(event: NoGradients) -> _Reason | None:
    if any(source.tracks_gradient for source in event.sources):
        return None
    source = event.sources[0]
    if source.role is Role.BUFFER:
        words = "the variables are not trainable, so the tape does not watch them"
        fix = "make them with trainable=True, or call tape.watch on them"
        return _Reason("not-trainable", words, source.site.span, "is not trainable", fix)
    before = source.op.inputs if source.op and source.op.name in ("add", "sub") else ()
    if any(value.role is Role.PARAMETER for value in before):
        words = "an update replaced the variable by a plain tensor, which no tape watches"
        fix = "update the variable in place, with assign_sub or assign_add"
        return _Reason("rebound", words, source.site.span, "makes a tensor", fix)
    words = "the gradient is asked for a plain tensor, which the tape does not watch"
    fix = "call tape.watch on it before it is used, or make it a tf.Variable"
    return _Reason("not-watched", words, event.site.span, "is given a plain tensor", fix)


def _stopped(event: NoGradients, ops: list[Op]) -> _Reason | None:
    """The op at which the gradient ends, if the loss was computed from the variables."""

    def ends(op: Op) -> bool:
        return op in event.untaped or cuts.cuts(op)

    stops = list(filter(ends, ops_after(event.sources, ops, through=lambda op: not ends(op))))
    if not stops:
        return None
    # A target is held still on purpose, with `stop_gradient` or before the tape starts.
    stop = max(stops, key=lambda op: (op not in event.untaped, op.name != "detach", op.number))
    if stop in event.untaped:
        first = next(op for op in stops if _line_in(op, event.site) == _line_in(stop, event.site))
        words = f"{first.name} ran outside the tape, which so has no path back from the loss"
        fix = "move all the work from the variables to the loss inside the tape's `with` block"
        return _Reason("outside-tape", words, _line_in(stop, event.site), "is not recorded", fix)
    shown = cuts.outermost_cut(stop, ops)
    name, fix = cuts.name_of(shown), cuts.remedy(shown)
    if name == "detach":
        name, fix = "stop_gradient", "drop the stop_gradient"
    elif name == cuts.UNRECORDED and stop.kind is Kind.OPAQUE:
        name, fix = "a call that no tape follows", "call the model as model(x), and not by predict"
    elif name == cuts.UNRECORDED:
        name, fix = f"{stop.name}, which has no gradient,", "do this work with ops that have one"
    words = f"{name} cuts the graph on the way to the loss"
    return _Reason("cut", words, place_of(stop), "the gradient ends here", fix)


def _line_in(op: Op, site: Site) -> Span | None:
    """The line that ran `op` in the function of `site`, or in the nearest of its callers."""
    for outer in site.spans:
        for span in reversed(op.site.spans):
            if (span.file, span.function) == (outer.file, outer.function):
                return span
    return op.site.span


def _assigned(event: NoGradients, record: Record) -> _Reason | None:
    """The model's result was written into a variable, and the loss reads that."""
    if not any(value.role is Role.BUFFER for value in ancestors(event.loss)):
        return None
    for op in reversed(cuts.ops_of_step(record)):
        if op.name == "assign" and op.site.direct and any(v.tracks_gradient for v in op.inputs):
            words = "assign cuts the graph on the way to the loss"
            fix = "compute the loss from the tensor itself, and not from the variable"
            return _Reason("cut", words, op.site.span, "the gradient ends here", fix)
    return None


def _left_unseen(event: NoGradients, record: Record) -> _Reason | None:
    """NumPy reads a tensor's memory unseen: the taped work ends, and NumPy's data comes in."""
    taped = (op for op in cuts.ops_of_step(record) if any(v.tracks_gradient for v in op.outputs))
    *_, last = None, *ops_after(event.sources, taped)
    made = last and _line_in(last, event.site)
    if not (last and made):
        return None
    later = (op for op in ops_behind(event.loss) if op.number > last.number)
    entry = next((op for op in later if op.kind is Kind.IMPORT), None)
    if entry is None:
        return None
    cause = _use_in_helper(_next_use(made), entry.site)
    words = "the result leaves TensorFlow for NumPy, which the tape cannot follow"
    fix = "do this work with TensorFlow's own ops"
    return _Reason("cut", words, cause, "the gradient ends here", fix)


def _next_use(made: Span) -> Span:
    """The statement that first reads what the expression at `made` gave."""
    nodes = nodes_around(made)
    statement, *outer = (node for node in nodes if isinstance(node, ast.stmt))
    if not isinstance(statement, ast.Assign) or statement.value is not nodes[0]:
        return made
    names = {ast.unparse(target) for target in statement.targets}
    for later in getattr(outer[0], "body", ()) if outer else ():
        if later.lineno > statement.lineno and names & names_read(later):
            return span_of(later, made)
    return made


def _use_in_helper(use: Span, entry: Site) -> Span:
    """If NumPy's data comes in within a helper that `use` calls: its first call on an argument."""
    inner = next((one for one, outer in pairwise(entry.spans) if same_line(outer, use)), None)
    helpers = [n for n in nodes_around(inner) if isinstance(n, ast.FunctionDef)] if inner else []
    if not (inner and helpers):
        return use
    names = {argument.arg for argument in helpers[0].args.args}
    calls = (node for node in ast.walk(helpers[0]) if isinstance(node, ast.Call))
    fed = (call for call in calls if any(getattr(one, "id", "") in names for one in call.args))
    spans = (span_of(call, inner) for call in fed if call.lineno <= inner.line)
    return min(spans, key=lambda span: span.line, default=inner)


def _unconnected(event: NoGradients) -> _Reason | None:
    sources = list(ancestors(event.loss))
    if used := [value for value in sources if value.role is Role.PARAMETER]:
        words = f"the loss was computed from other variables: {_names(used)}"
        fix = "ask for the gradients of the model that made the loss"
        return _Reason("other-variables", words, event.site.span, "names other variables", fix)
    ops = ops_behind(event.loss)
    stored = (op for op in ops if any(value.role is Role.BUFFER for value in op.inputs))
    if reader := next(stored, None):
        words = "the loss is read from a variable, as a metric's result is"
        fix = "use a loss function in place of the metric or the stored value"
        return _Reason("stored", words, _line_in(reader, event.site), "reads a variable", fix)
    if any(op.kind is Kind.OPAQUE for op in ops):
        return None
    words = "none of them had a part in the loss"
    fix = "compute the loss from the model's output, inside the tape, with TensorFlow's ops"
    return _Reason("unconnected", words, event.loss.site.span, "uses no variable", fix)


def _names(weights: list[Value]) -> str:
    return listed(dict.fromkeys(weight.full_name for weight in weights), most=4)
