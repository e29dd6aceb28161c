"""Tells a score that has gone wrong from one that may well be NaN or infinite."""

import math

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.origin import origin_of, writes_non_finite
from nnvet.model.events import NonFinite
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind

_LINEAR = frozenset(["add", "sub", "neg", "detach", "clone", "cast"])


def is_harmful(number: float, score: Value) -> bool:
    """A perplexity, or the least of masked scores, may well be infinite; an average may not."""
    if math.isfinite(number) or not _is_models(score):
        return False
    terms = ancestors(score, through=lambda v: not v.shape and bool(v.op and v.op.name in _LINEAR))
    return math.isnan(number) or any(
        op.kind in (Kind.LOSS, Kind.OPAQUE) or op.name in ("mean", "sum")
        for term in terms
        if (op := term.op)
    )


def is_accident(event: NonFinite) -> bool:
    """Whether arithmetic made the NaN, as opposed to one that stands for a missing value."""
    op = None if event.unverified else origin_of(event.value).op
    return op is not None and not writes_non_finite(op) and all(0 not in v.shape for v in op.inputs)


def _is_models(score: Value) -> bool:
    """Whether it is a smooth function of a model's output: not a count, nor a gradient's norm."""
    return any(
        value.is_float and (value.tracks_gradient or _is_from_model(value.op))
        for value in ancestors(score, through=lambda value: value.is_float)
    )


def _is_from_model(op: Op | None) -> bool:
    return op is not None and (op.kind is Kind.OPAQUE or op.call is not None)
