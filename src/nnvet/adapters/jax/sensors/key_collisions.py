"""Follows draws that had one key through the ops after them, to see whether they do harm.

A key may well be used twice: to compare two methods, or to crop an image and its mask alike. What
is wrong is to combine the two draws as if they were independent.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from nnvet.adapters.jax.trace.arrays import is_readable, to_numpy
from nnvet.adapters.jax.trace.values import Traced
from nnvet.analysis.lineage import ancestors
from nnvet.model.graph import Op, Role, Value
from nnvet.model.jax_events import Draw, KeyReused, KeyShared
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.model.record import Record

TURNS = 3  # of a loop that must add up; two may be a comparison
MOST_MARKED = 20_000  # bounds memory; keys that collide are made close together
_CHOOSERS = ("permutation", "choice", "randint", "categorical")
_MIXING = ("add", "mul", "div", "where", "stack", "concat")
_COMPARING = ("sub", "eq", "ne", "isclose", "allclose", "array_equal")
_JOINING = (Kind.STACK, Kind.CONCAT)
_PLAIN = (Kind.ELEMENTWISE, Kind.CAST, Kind.COPY, Kind.EXPAND, Kind.RESHAPE, Kind.CREATE)


@dataclass(frozen=True, eq=False)
class Use(Draw):
    """One time that a key was drawn from."""

    key: object
    values: Sequence[Value]  # the numbers; of a jitted call, the results that they went into
    stale: Site = NOWHERE  # where a fresh key was due, if this is a turn of a loop
    trace: object = None  # the compiled function that it is a part of
    is_call: bool = False
    is_unmapped: bool = False  # whether all the examples of a `vmap` share it


Marks = frozenset[Use]


class KeyCollisions:
    def __init__(self, record: Record) -> None:
        self.marks: dict[Value, Marks] = {}
        self._record = record
        self._told: set[object] = set()  # keys and sites

    def follow(self, *uses: Use) -> None:
        """Mark the numbers of `uses`, and all that has been made of them so far."""
        fresh = [use for use in uses if not all(use in self.of([one]) for one in use.values)]
        for use in fresh:
            for value in use.values:
                self.marks[value] = self.of([value]) | {use}
        start = min((one.op.number for use in fresh for one in use.values if one.op), default=0)
        for op in self._record.all_ops() if start else ():
            if op.number >= start:
                self.ran(op)

    def of(self, values: Iterable[Value]) -> Marks:
        return frozenset().union(*(self.marks.get(value, ()) for value in values))

    def ran(self, op: Op) -> None:
        if not self.marks or not (marks := self.of(op.inputs)):
            return
        if len(self.marks) > MOST_MARKED:
            self.marks.clear()
            return
        by_key: dict[object, list[Use]] = defaultdict(list)
        for use in marks | self.of(op.outputs):
            by_key[use.key].append(use)
            if use.is_unmapped and self._meets_examples(use, op):
                self._tell(KeyReused(use, "examples", use.stale), use)
        for uses in by_key.values():
            self._judge(sorted(uses, key=_order), op)
        # A score may be added up or compared, whatever went into it.
        if op.kind not in (Kind.REDUCE, Kind.LOSS, Kind.LIKE, Kind.GRADIENT):
            for value in op.outputs:
                self.marks[value] = self.of([value]) | marks

    def trained(self, weights: Iterable[Value], site: Site) -> None:
        """Two matrices that start alike by accident may stay alike."""
        seen: dict[tuple[object, ...], Use] = {}
        for weight in weights:
            for use in self.of([weight]) if len(weight.shape) > 1 else ():
                first = seen.setdefault((use.key, use.name, weight.shape), use)
                if first is not use and not use.is_call and use.values[0].shape == weight.shape:
                    earlier, later = sorted((first, use), key=_order)
                    self._share(earlier, later, site)

    def _judge(self, uses: list[Use], op: Op) -> None:
        if len(uses) < 2 or op.name in _COMPARING:
            return
        if any(self.of([value]).issuperset(uses) for value in op.inputs):
            return  # they have met before
        last = uses[-1]
        turns = [use for use in uses if use.site == last.site]
        if len(turns) >= TURNS and (op.kind not in _JOINING or _are_equal(op.inputs)):
            self._tell(KeyReused(last, "turns", last.stale), last)
        for first, second in combinations((use for use in uses if not use.is_call), 2):
            if self._is_harmful(first, second, op):
                self._share(first, second, op.site)

    def _is_harmful(self, first: Use, second: Use, op: Op) -> bool:
        one, other = first.values[0], second.values[0]
        if one.shape != other.shape and (first.trace is None or first.trace is not second.trace):
            return False  # as when data and weights come of one seed, which does no harm
        if op.name == "where" and self.of(op.inputs[:1]).isdisjoint((first, second)):
            return False  # each element takes one or the other
        if first.name != second.name:
            return op.kind is Kind.ELEMENTWISE or op.kind in _JOINING
        if op.name not in _MIXING or first.name in _CHOOSERS:
            return False
        if op.kind in _JOINING and any(map(self._is_negated, op.inputs)):
            return False  # antithetic pairs
        bare = [use for use in (first, second) if any(self._is_bare(v, use) for v in op.inputs)]
        # A helper may draw the same noise again, to take it off; not so a dropout mask.
        if first.site.span == second.site.span and first.name != "bernoulli":
            return len(bare) == 2 and first.site != second.site
        return second in bare and (len(bare) == 2 or bool(other.shape))

    def _is_bare(self, value: Value, use: Use) -> bool:
        """Whether `value` is the draw, at most scaled and shifted."""
        if self.of([value]) != {use}:
            return False
        made = islice(ancestors(value, through=lambda one: one not in use.values), 40)
        marked = [one for one in made if one in self.marks and one not in use.values]
        return all(one.op and one.op.kind in _PLAIN for one in marked)

    def _is_negated(self, value: Value) -> bool:
        made = islice(ancestors(value, through=self.marks.__contains__), 40)
        return any(
            one.op and one.op.name in ("neg", "sub") and one.op.inputs[-1] in self.marks
            for one in made
            if one.op and one.op.inputs
        )

    def _meets_examples(self, use: Use, op: Op) -> bool:
        if op.name not in _MIXING or not any(self._is_bare(one, use) for one in op.inputs):
            return False
        others = ancestors(*(one for one in op.inputs if one not in self.marks))
        return any(
            one.op and one.op.name == "vmap" and one.op.kind is Kind.SPLIT
            for one in others
            if one.role is not Role.PARAMETER
        )

    def _share(self, first: Use, second: Use, meeting: Site) -> None:
        are_equal = (first.name, first.values[0].shape) == (second.name, second.values[0].shape)
        if first.site == second.site:
            self._tell(KeyReused(second, "turns", second.stale), second)
        else:
            self._tell(KeyShared(first, second, meeting, are_equal), second)

    def _tell(self, event: KeyReused | KeyShared, use: Use) -> None:
        if use.key not in self._told and use.site not in self._told:
            self._told.update((use.key, use.site))
            self._record.emit(event)


def _order(use: Use) -> int:
    return max((value.op.number for value in use.values if value.op), default=0)


def _are_equal(values: Sequence[Value]) -> bool:
    arrays = [value.held if isinstance(value, Traced) else None for value in values]
    return all(map(is_readable, arrays)) and all(
        np.array_equal(to_numpy(arrays[0]), to_numpy(other)) for other in arrays[1:]
    )
