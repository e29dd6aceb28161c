"""A jitted function is compiled again at most of its calls."""

from nnvet.analysis.wording import listed
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.jax_events import Compiled
from nnvet.model.record import Record
from nnvet.rules.registry import on

FEWEST_COMPILES = 6  # a healthy function compiles for a few shapes and modes
# Outside training, a few shapes or settings that are each used once make a table of results.
FEWEST_OUTSIDE_TRAINING = 10
FEWEST_SHAPES = 9  # more than a set of length buckets usually has
SMALLEST_SHARE = 1 / 3  # of its calls; fewer come of buckets, which end

_ADVICE = {
    "function": (
        "each call jits a new function",
        "apply jit once, outside the loop, and pass what changes as an argument",
    ),
    "static": (
        "a static argument keeps changing",
        "pass it as an array, and take it out of static_argnums; or pass the same object each time",
    ),
    "shape": (
        "the shape of an argument keeps changing",
        "pad to one length or to a few, and mask the padding",
    ),
    "structure": (
        "the Python values inside an argument keep changing",
        "pass what changes as an array, as with jnp.asarray, and keep the rest the same object",
    ),
}


@on(Compiled)
def check(event: Compiled, record: Record) -> Finding | None:
    reason = max(event.reasons, key=event.reasons.__getitem__, default="")
    if reason not in _ADVICE:
        return None
    fewest = FEWEST_SHAPES if reason == "shape" else FEWEST_COMPILES
    if event.compiles < max(
        fewest, SMALLEST_SHARE * event.calls, 0 if event.trains else FEWEST_OUTSIDE_TRAINING
    ):
        return None
    words, fix = _ADVICE[reason]
    call, jitted = event.site.span, event.jitted.span
    changes = [f"{name} from {old} to {new}" for name, (old, new) in event.changed.items()]
    is_at_jit = reason == "function" or (reason == "static" and _are_numbers(event))
    labels = {jitted: "jit is applied", call: f"{event.compiles} compiles in {event.calls} calls"}
    return Finding(
        "recompilation",
        Severity.WARNING,
        f"{event.function} was compiled {event.compiles} times in {event.calls} calls: {words}"
        + (f" ({listed(event.changed, most=3)})" if event.changed else ""),
        (is_at_jit and jitted) or call,
        call,
        fix,
        evidence={
            "reason": reason,
            "calls": event.calls,
            "compiles": event.compiles,
            "seconds": event.seconds,
            "changed": dict(event.changed),
        },
        labels=labelled(*labels.items()),
        notes=(
            *([f"last change: {listed(changes, most=3)}"] if changes else []),
            f"the calls that compiled took {event.seconds:.1f} s",
        ),
    )


def _are_numbers(event: Compiled) -> bool:
    """A number need not have been static. Another object should have been the same one."""
    return all(new.lstrip("-")[:1].isdigit() for _, new in event.changed.values())
