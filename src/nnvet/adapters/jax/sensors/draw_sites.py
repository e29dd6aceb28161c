"""What is remembered of a place that draws random numbers, and where its key went stale."""

import ast
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice
from typing import Any

from jax.extend.core import Var

from nnvet.adapters.jax.hooks.scopes import whole_of
from nnvet.adapters.jax.sensors.key_collisions import Use
from nnvet.adapters.jax.trace.tape import Tape
from nnvet.adapters.jax.trace.values import Scope, Traced, Values
from nnvet.analysis.lineage import ancestors
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site, Span
from nnvet.source.text import nodes_around

MOST_KEY_OPS = 50  # a key is a few splits and folds from where it was made
# Past one of these, a draw is a fixed projection or a score, and need not be fresh.
_ABSORBING = (Kind.MATMUL, Kind.EINSUM, Kind.LINEAR, Kind.REDUCE)


@dataclass(eq=False)
class DrawSite:
    turns: int = 0
    key: object = None  # of the latest turn
    use: Use | None = None
    is_repeat: bool = False
    last_op: int = 0  # the number of the op before the latest turn
    feeds: bool = False  # whether its numbers go into training
    repeats: int = 0  # training steps in a row with one key
    picks: int = 0  # turns in a row with one key, and no training step between
    step: int = -1  # of the latest turn
    run: int = -1  # the training run of the latest of those
    first: tuple[bytes, int] | None = None  # the first key, with its training run
    origin: Site = NOWHERE  # where the first key's chain starts, if that is in a loop
    batch: Any = None  # of the latest step, if that may have been picked by this place
    waiting: list[Any] = field(default_factory=list)  # keys that are yet to be read


class Training:
    """Tells one training run from the next, which may start from the same seed on purpose."""

    def __init__(self, values: Values, tape: Tape) -> None:
        self.run = 0
        self._values = values
        self._tape = tape
        self._weights: dict[Value, weakref.ref[Any]] = {}

    def step(self, arrays: Sequence[Any]) -> None:
        self.run += not (self._are_results(arrays) or self._have_moved(arrays))

    def _are_results(self, arrays: Sequence[Any]) -> bool:
        given = set(map(id, arrays))
        return any(
            id(run.outputs[position]) in given
            for run in self._tape.last_calls()
            if run.program
            for position in run.program.weights or run.program.learned
        )

    def _have_moved(self, arrays: Sequence[Any]) -> bool:
        has_moved = False
        for array in arrays:
            value = self._values.known(array)
            if value and value.role is Role.PARAMETER:
                has_moved |= value in self._weights and self._weights[value]() is not array
                self._weights[value] = weakref.ref(array)
        return has_moved


def stale_since(op_number: int, keys: Iterable[Value], site: Site) -> Site:
    """The first op of this turn to work on the key, or else the loop's line that hands it over."""
    ops = [op for op in _ops_behind(keys) if op.number > op_number]
    if ops:
        return ops[0].site
    frames = list(dropwhile(lambda span: not _is_in_loop(span), site.spans))
    return Site(tuple(frames)) if frames else site


def first_in_loop(keys: Iterable[Value]) -> Site:
    """Where a chain of keys starts afresh: the outermost line in a loop, of its first op in one."""
    for op in _ops_behind(keys):
        if looping := list(filter(_is_in_loop, op.site.spans)):
            return Site((looping[-1],))
    return NOWHERE


def outside_layers(site: Site) -> Site:
    """A library's layer draws from a key that the caller of the model gave."""
    inside = [n for n, span in enumerate(site.spans) if span.function.endswith(".__call__")]
    outside = site.frames[inside[-1] + 1 :] if inside and not site.direct else ()
    return Site(outside) if outside else site


def repeated_draws(scope: Scope) -> Iterator[Traced]:
    """Those whose key is the same on each turn, and whose numbers go into the carry.

    Under `grad` they are moved out of the loop's jaxpr.
    """
    carries = [one for one in scope.results[0][: len(whole_of(scope))] if one]
    changing = {one for one in scope.inputs.values() if one not in carries}
    carried = set(ancestors(*carries, through=lambda v: not (v.op and v.op.kind in _ABSORBING)))
    for key, draw in scope.draws:
        if draw in carried and not any(v in changing or _is_counter(v) for v in ancestors(key)):
            yield draw


def _is_counter(value: Value) -> bool:
    """An argument that the loop made up itself, as `fori_loop` does its index."""
    return value.op is None and isinstance(value, Traced) and isinstance(value.source, Var)


def _ops_behind(keys: Iterable[Value]) -> list[Op]:
    values = islice(ancestors(*keys, through=lambda value: not value.is_float), MOST_KEY_OPS)
    return sorted({one.op for one in values if one.op}, key=lambda op: op.number)


def _is_in_loop(span: Span) -> bool:
    for node in nodes_around(span):
        if isinstance(node, ast.For | ast.While | ast.ListComp | ast.GeneratorExp):
            return True
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            break
    return False
