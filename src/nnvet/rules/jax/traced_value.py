"""Python asked for the value of an array that JAX was only tracing."""

import ast
import re
from collections.abc import Sequence

from nnvet.analysis.wording import listed
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source.text import nodes_around

_ERRORS = {
    "TracerBoolConversionError": "truth",
    "TracerIntegerConversionError": "integer",
    "TracerArrayConversionError": "numpy",
    "NonConcreteBooleanIndexError": "mask",
    "ConcretizationTypeError": "number",
}
# JAX raises a plain TypeError or IndexError for these.
_PHRASES = {
    r"Shapes must be 1D sequences of concrete values.*Trace": "size",
    r"slice indices must have static|Slice entries must be static": "slice",
    r"size argument of \S+ must be statically|must be statically specified": "size",
}
_ARGUMENTS = re.compile(r"depends on the values? of the arguments? (.+?)\.(?:\n|$)")
_TRANSFORMATION = re.compile(r"while tracing the function (\S+) at .* for (\w+)|(BatchTracer)")

# What Python did, and what to do in its place.
_ADVICE = {
    "branch": (
        "Python branches on a traced value",
        "compute both sides and choose with jnp.where, or use jax.lax.cond",
    ),
    "while": ("a Python while loop tests a traced value", "use jax.lax.while_loop"),
    "assert": (
        "an assert tests a traced value",
        "return the value and test it outside, or use jax.experimental.checkify",
    ),
    "truth": (
        "Python asks whether a traced value is true",
        "use &, | and ~ for and, or and not, and jnp.maximum and jnp.minimum for max and min",
    ),
    "range": (
        "a Python loop takes its length from a traced value",
        "use jax.lax.fori_loop, or scan over a fixed length with a mask",
    ),
    "integer": (
        "a traced value is used as a Python integer",
        "index a JAX array with it, as in jnp.asarray(table)[i], or use jax.lax.switch",
    ),
    "numpy": (
        "NumPy is given a traced value",
        "use jax.numpy here; to index a NumPy array, make it a JAX array first",
    ),
    "mask": (
        "a traced mask selects elements, so the result has no fixed shape",
        "keep the shape: jnp.where(mask, x, 0), then divide a sum by mask.sum()",
    ),
    "number": (
        "a traced value is turned into a Python number",
        "keep it as an array; return it to read it outside, or show it with jax.debug.print",
    ),
    "size": (
        "a shape depends on a traced value",
        "work the size out from shapes and Python numbers, or fix it and mask what is spare",
    ),
    "slice": (
        "the bounds of a slice are traced values",
        "use jax.lax.dynamic_slice with a fixed size, or mask with jnp.arange(n) < stop",
    ),
}


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    text, span = str(crash.error), crash.site.span
    phrases = (use for phrase, use in _PHRASES.items() if re.search(phrase, text, re.DOTALL))
    use = next(phrases, None) or _ERRORS.get(type(crash.error).__name__)
    if use is None or span is None:
        return None
    use = _refined(use, nodes_around(span), crash.site.direct)
    words, fix = _ADVICE[use]
    arguments = _arguments(text)
    if settings := _settings(crash, arguments):
        fix = f"if {listed(settings)} takes few values, name it in static_argnames; or else {fix}"
    source = f", which depends on {listed(arguments, most=4)}" if arguments else ""
    return Finding(
        "traced-value",
        Severity.ERROR,
        f"{words}{source}",
        span,
        span,
        fix,
        evidence={"use": use, "arguments": arguments},
        labels=(Label(span, "needs the value now"),),
        notes=_notes(text),
    )


def _refined(use: str, nodes: Sequence[ast.AST], is_direct: bool) -> str:
    if use == "integer" and nodes and ast.unparse(nodes[0]).startswith("range("):
        return "range"
    if use != "truth":
        return use
    if not is_direct or not nodes:
        return "branch"
    holders = (node for node in nodes if isinstance(node, ast.stmt | ast.IfExp | ast.Call))
    uses = {ast.If: "branch", ast.IfExp: "branch", ast.While: "while", ast.Assert: "assert"}
    return uses.get(type(next(holders, None)), use)


def _arguments(text: str) -> list[str]:
    found = _ARGUMENTS.search(text)
    return re.split(r", and |, | and ", found[1]) if found else []


def _settings(crash: Crash, arguments: list[str]) -> list[str]:
    """The arguments, if all are single flags or counts, as those that a caller fixes are."""
    given = {name: value for call in crash.frames for name, value in call.inputs.items()}
    values = [given.get(name) for name in arguments]
    is_jit = " for jit" in str(crash.error)
    are_plain = all(value and not value.shape and not value.is_float for value in values)
    return arguments if is_jit and are_plain else []


def _notes(text: str) -> tuple[str, ...]:
    found = _TRANSFORMATION.search(text)
    if found is None:
        return ()
    if found[3]:
        return ("under vmap it stands for a whole batch of values",)
    return (f"{found[2]} traces {found[1]} with shapes only, before any value exists",)
