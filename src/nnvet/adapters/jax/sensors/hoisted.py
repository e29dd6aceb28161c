"""Finds the draws that a loop repeats under `grad`, which moves them out of the loop's jaxpr."""

from collections.abc import Iterator

from jax.extend.core import Var

from nnvet.adapters.jax.hooks.scopes import whole_of
from nnvet.adapters.jax.trace.values import Scope, Traced
from nnvet.analysis.lineage import ancestors
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind

# Past one of these, a draw is a fixed projection or a score, and need not be fresh.
_ABSORBING = (Kind.MATMUL, Kind.EINSUM, Kind.LINEAR, Kind.REDUCE)


def repeated_draws(scope: Scope) -> Iterator[Traced]:
    """Those whose key is the same on each turn, and whose numbers go into the carry."""
    carries = [one for one in scope.results[0][: len(whole_of(scope))] if one]
    changing = {one for one in scope.inputs.values() if one not in carries}
    carried = set(ancestors(*carries, through=lambda v: not (v.op and v.op.kind in _ABSORBING)))
    for key, draw in scope.draws:
        if draw in carried and not any(v in changing or _is_counter(v) for v in ancestors(key)):
            yield draw


def _is_counter(value: Value) -> bool:
    """An argument that the loop made up itself, as `fori_loop` does its index."""
    return value.op is None and isinstance(value, Traced) and isinstance(value.source, Var)
