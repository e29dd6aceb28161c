"""The loss is finite, but the backward pass made a NaN or an infinity."""

from dataclasses import replace

from nnvet.analysis.origin import is_bad, origin_of
from nnvet.model.events import NonFinite
from nnvet.model.findings import Finding, labelled
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.numerics.blame import blame_for
from nnvet.rules.numerics.context import moment_of, state_of, with_context
from nnvet.rules.numerics.operands import count_where, operand, zeros_in
from nnvet.rules.numerics.reasons import Reason, lost_epsilon, reason_for
from nnvet.rules.registry import Grounds, on

_ROOTS = ("sqrt", "norm", "std", "hypot", "cdist", "pdist", "pairwise_distance", "rsqrt")
_DECOMPOSITIONS = ("eigh", "eig", "svd", "symeig")


@on(NonFinite, grounds=Grounds.HISTORY)
def check(event: NonFinite, record: Record) -> Finding | None:
    if event.phase not in ("forward", "backward") or event.unverified or not is_bad(event.value):
        return None
    origin = origin_of(event.value)
    # A forward pass may take a derivative of its own, such as a force.
    if origin.op is None or (event.phase == "forward" and origin.op.forward is None):
        return None
    forward = origin.op.forward
    if written := origin.op.args.get("written"):  # the op of a custom `backward`
        reason = reason_for(written, written.outputs[0])
    elif forward is None and origin.op.kind is Kind.GRADIENT:  # likewise, in JAX
        reason = reason_for(origin.op, origin.value)
    elif forward is None:
        reason = _discarded_branch(origin.op, origin.value)
    else:
        reason = _hidden_by_mask(forward) or _steep(forward) or _otherwise(forward, origin.value)
    headline = f"a gradient is {state_of(event.value)}{moment_of(event, record)}"
    labels = labelled((reason.culprit.site.span, "its gradient is not finite"))
    blame = blame_for(reason, event.site)
    finding = blame.finding("non-finite-gradient", headline, *labels, op=reason.culprit.name)
    finding.trail = (origin.op, event.value.op or origin.op)
    return with_context(finding, event, origin.value)


def _hidden_by_mask(forward: Op) -> Reason | None:
    """The forward pass had the bad value already, and a later selection hid it from the loss."""
    bad = next(filter(is_bad, (*forward.outputs, *forward.inputs)), None)
    if bad is None:
        return None
    origin = origin_of(bad)
    if origin.op is not None and not origin.is_written_out:
        reason = _discarded_branch(origin.op, origin.value)
        if reason.key != "written-out":
            return reason
    words = f"{forward.name} runs on elements that are {state_of(bad)}, which are masked only after"
    fix = "replace or drop those elements before this op: a zero gradient times NaN is still NaN"
    return Reason("masked-too-late", words, fix, forward, bad, f"is {state_of(bad)} in places")


def _discarded_branch(op: Op, value: Value) -> Reason:
    reason = reason_for(op, value)
    words = f"{reason.words}; the loss leaves those elements out, but their gradient is 0 * inf"
    fix = f"make the operand of {op.name} safe first, with a `where` or a clamp of its own"
    return replace(reason, words=words, fix=fix)


def _steep(forward: Op) -> Reason | None:
    name, given = forward.name, operand(forward, 0)
    if given is None:
        return None
    exponent = forward.operands[1] if name == "pow" and len(forward.operands) > 1 else None
    is_root = name in _ROOTS or (isinstance(exponent, float) and exponent < 1)
    if is_root and any(map(zeros_in, forward.outputs)):
        words = f"the slope of {name} at 0 is infinite"
        fix = "add a small epsilon under the root, as in sqrt(x + 1e-12), or leave out the zeros"
        at_zero = "is 0 in places" if zeros_in(given) else ""
        return lost_epsilon(forward, given) or Reason(
            "root-of-zero", words, fix, forward, given, at_zero
        )
    if name in ("acos", "asin", "acosh") and count_where(given, lambda x: abs(x) == 1):
        words = f"the slope of {name} at 1 and -1 is infinite"
        fix = "clamp the operand short of the ends, as to (-1 + 1e-6, 1 - 1e-6)"
        return Reason("edge-of-domain", words, fix, forward, given, "reaches 1 or -1")
    if name in ("atan2", "angle") and zeros_in(given):
        fix = "move the zero vectors off the origin with a small epsilon, or leave them out"
        return Reason("edge-of-domain", f"{name} has no slope at (0, 0)", fix, forward)
    if name in _DECOMPOSITIONS:
        words = f"the gradient of {name} divides by the gaps between values, and two are equal"
        fix = "add a little noise to the matrix, or use only its values and not its vectors"
        return Reason("repeated-eigenvalues", words, fix, forward)
    return None


def _otherwise(forward: Op, gradient: Value) -> Reason:
    if gradient.dtype == "float16":
        fix = "scale the loss with a gradient scaler, or do this step in float32"
        return Reason("overflow", f"the gradient of {forward.name} overflows float16", fix, forward)
    fix = f"keep the operands of {forward.name} away from the points where its slope is infinite"
    return Reason("unknown", f"the gradient of {forward.name} is not finite here", fix, forward)
