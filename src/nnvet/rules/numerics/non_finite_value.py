"""A NaN or an infinity from the forward pass reached a loss."""

from collections.abc import Iterator

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.non_finite import is_unasked
from nnvet.analysis.origin import Origin, has_nan, is_bad, origin_of
from nnvet.model.events import Crash, NonFinite
from nnvet.model.findings import Finding, Label, Severity, labelled
from nnvet.model.float_warnings import FloatWarnings
from nnvet.model.graph import Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.model.record import Record
from nnvet.rules.numerics.blame import blame_for
from nnvet.rules.numerics.context import moment_of, state_of, with_context
from nnvet.rules.numerics.reasons import reason_for
from nnvet.rules.numerics.warned import may_reach
from nnvet.rules.registry import Grounds, on
from nnvet.source.text import where

CODE = "non-finite-value"


@on(NonFinite, grounds=Grounds.SYMPTOM)
def check(event: NonFinite, record: Record) -> Finding:
    subject = event.subject or ("the loss" if event.phase == "forward" else "a gradient")
    state = state_of(event.value) if event.phase == "forward" else "not finite"
    headline = f"{subject} is {state}{moment_of(event, record)}"
    if event.from_elsewhere and record.rank is not None:
        message = f"{headline}; this rank's own share is finite, so it came from another"
        fix = "watch every rank, with a folder that all hosts share (the setting ranks-dir)"
        return with_context(_unexplained(event, message, fix, "other-rank"), event)
    origin = _origin_in_sight(event.value) if is_bad(event.value) else None
    if origin is None or _is_out_of_sight(origin) or (event.unverified and origin.op is None):
        earliest = origin.value if origin and not event.unverified else None
        event.unverified = event.unverified or "it arose in code that could not be traced"
        message = f"{headline}, and the step could not be replayed: {event.unverified}"
        fix = "add --rerun: nnvet then runs the script again, and traces this step as it happens"
        finding = _unexplained(event, message, fix, "untraced")
        if earliest and (span := earliest.site.span):
            finding.labels = (Label(span, f"{state_of(earliest)} here at the latest"),)
        return with_context(finding, event)
    finding = _explained(origin, headline, event.value, event.site, record)
    return with_context(finding, event, origin.value)


@on(Crash)
def check_test(crash: Crash, record: Record) -> Finding | None:
    """An `assert`, or a distribution's check of its arguments, met a NaN or an infinity."""
    if crash.verdict is None:
        return None
    tested = ancestors(crash.verdict, through=lambda value: not value.is_float)
    return _refused(crash, "a check", filter(is_unasked, tested), record)


@on(Crash, grounds=Grounds.SYMPTOM)
def check_op(crash: Crash, record: Record) -> Finding | None:
    """Sampling, and losses that check their range, refuse a NaN before any loss is made of it."""
    op = crash.op
    return _refused(crash, op.name, filter(is_unasked, op.inputs), record) if op else None


def _refused(
    crash: Crash, refuser: str, suspects: Iterator[Value], record: Record
) -> Finding | None:
    bad = next(suspects, None)
    if bad is None or _is_out_of_sight(origin := origin_of(bad)):
        return None
    headline = f"{refuser} refused a value that is {state_of(bad)}"
    finding = _explained(origin, headline, bad, NOWHERE, record)
    if origin.op and origin.op.forward:  # the reasons are those of forward ops
        finding.message = f"{headline}, from the gradient of {origin.op.forward.name}"
    finding.symptom = crash.site.span
    finding.notes += (f"fails at {where(finding.symptom)}",) if finding.symptom else ()
    return finding


def _explained(
    origin: Origin, headline: str, symptom: Value, noticed: Site, record: Record
) -> Finding:
    if origin.op is None:
        return _with_warnings(_came_in(origin.value, headline, record), origin.value, record)
    reason = reason_for(origin.op, origin.value)
    labels = labelled((origin.op.site.span, f"{state_of(origin.value)} from here on"))
    finding = blame_for(reason, noticed).finding(CODE, headline, *labels, op=origin.op.name)
    finding.trail = (reason.culprit, symptom.op or origin.op)
    return finding


def _origin_in_sight(value: Value) -> Origin:
    """A NaN that a loop carries from turn to turn may have been seen before the trace's gap."""
    origin = origin_of(value)
    if not _is_out_of_sight(origin):
        return origin
    earlier = ancestors(origin.value, through=lambda v: v.is_float and (not v.stats or is_bad(v)))
    origins = map(origin_of, filter(has_nan, earlier))
    return next((one for one in origins if not _is_out_of_sight(one)), origin)


def _is_out_of_sight(origin: Origin) -> bool:
    """Whether the walk ended at computed data, whose making was not traced."""
    value = origin.value
    if origin.op is not None or value.role in (Role.PARAMETER, Role.BUFFER, Role.BATCH):
        return False
    if value.op is None:
        return value.tracks_gradient
    return value.op.kind not in (Kind.CREATE, Kind.LIKE, Kind.IMPORT)


def _with_warnings(finding: Finding, value: Value, record: Record) -> Finding:
    """NumPy is not traced, but it warns when it makes a NaN. Of two lines, neither is sure."""
    if value.role in (Role.PARAMETER, Role.BUFFER):
        return finding
    warned = record.state(FloatWarnings).lines
    linked = [span for span in warned if may_reach(span, value.site.spans)]
    if len(linked) != 1:
        finding.notes += tuple(f'NumPy warned at {where(at)}: "{warned[at]}"' for at in warned)
        return finding
    span, words = linked[0], warned[linked[0]]
    finding.message += f', and NumPy had warned here of "{words}"'
    finding.cause, finding.labels = span, (Label(span, words), *finding.labels)
    finding.fix = "keep this line's operands in its domain, as with an epsilon in a denominator"
    return finding


def _came_in(value: Value, headline: str, record: Record) -> Finding:
    state, span = state_of(value), value.site.span
    if value.role in (Role.PARAMETER, Role.BUFFER):
        owner = f"{value.owner.path or value.owner.type}." if value.owner else ""
        words = f"the {value.role} {owner}{value.name} was already {state}".replace("  ", " ")
        fix = "check how it is initialised, loaded and updated"
        # Its constructor is to blame only if that left it uninitialised.
        made = value.op.inputs[0].op if value.op and value.op.inputs else None
        is_unset = made and "empty" in made.name and made.site.direct and not record.step
        span = span if is_unset or (made and is_bad(made.outputs[0])) else None
        key = "bad-weight"
    else:
        words = f"the data is already {state} where it comes in"
        fix = "drop or fill in the missing values before they reach the model or the loss"
        key = "bad-data"
    labels = labelled((span, f"holds {'NaN' if has_nan(value) else 'inf'}"))
    message = f"{headline}: {words}"
    return Finding(CODE, Severity.ERROR, message, span, None, fix, {"reason": key}, labels)


def _unexplained(event: NonFinite, message: str, fix: str, reason: str) -> Finding:
    code = CODE if event.phase == "forward" else "non-finite-gradient"
    return Finding(code, Severity.ERROR, message, fix=fix, evidence={"reason": reason})
