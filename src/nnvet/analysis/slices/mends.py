"""Asks of each op on the way: could it have given a shape with which all that follows fits?

Nothing runs. The shape is carried forward through the record, to the op that failed.
"""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import combinations, permutations
from math import prod

from nnvet.analysis.axes import Axis, Relation, axes_of, descent
from nnvet.analysis.shapes.history import is_held
from nnvet.analysis.shapes.inference import MISFITS, fits, shapes_from, supposing, with_axis
from nnvet.analysis.shapes.places import is_users_op
from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.context import Context
from nnvet.analysis.slices.lines import Line
from nnvet.analysis.wording import shape_text
from nnvet.model.graph import Op, Shape, Value
from nnvet.model.kinds import Kind

MOST_STEPS = 20_000  # ops worked out for one crash, in under a second
_MOST_AXES = 6  # the shapes to try grow with the square of the rank
_JOINS = (Kind.CONCAT, Kind.STACK)
_CHOSEN = (Relation.NEW, Relation.SLICED, Relation.REPEATED)


class Mends:
    def __init__(self, context: Context) -> None:
        self._context, self._failure = context, context.failure
        self._steps, self._seen = 0, set[tuple[Line, Value]]()
        self._readers = context.readers
        op = self._failure.op
        # The op that failed, if the shapes alone show why it did.
        self._refuser = op if op and op.inputs and not fits(op, op) else None

    def note_failure(self, line: Line) -> None:
        """The op that refused may itself have the wrong setting, or lack a transposition."""
        if (op := self._refuser) is None:
            return
        if is_users_op(op) and any(fits(other, op) for other in _variants(op)):
            line.note(Clue.OWN_SETTING, f"{op.name} would fit with its axes chosen otherwise")
            line.is_misordered = "shape" in op.args
        for value in (one for one in op.inputs if not is_held(one)):
            for shape in _moves(value.shape):
                if not self._spoils(value, shape) and self.fits({value: shape}):
                    line.note(Clue.OWN_ORDER, f"takes {_instead(value, shape)}")

    def note(self, line: Line, value: Value) -> None:
        """`line` made `value`."""
        self._try(line, value, self._others(value))

    def note_layer(self, line: Line, value: Value) -> None:
        """`line` built the layer that made `value`, with weights that the record does not show."""
        self._try(line, value, (one for axis in axes_of(value) for one in self._resized(axis)))

    def _try(self, line: Line, value: Value, others: Iterator[tuple[Clue, Shape]]) -> None:
        if (line, value) in self._seen or len(value.shape) > _MOST_AXES:
            return
        self._seen.add((line, value))
        for clue, shape in others:
            with suppress(*MISFITS):
                if not self._spoils(value, shape):
                    changed = self.carry(value, shape, self._readers.get(value, ()))
                    if self.fits(changed):
                        self._note_mend(line, clue, value, changed)

    def _note_mend(self, line: Line, clue: Clue, value: Value, new: dict[Value, Shape]) -> None:
        op, shape = value.op, new[value]
        reason = f"gives {_instead(value, shape)}"
        line.note(clue, reason)
        line.note(Clue.MENDS, reason)
        for old, size in zip(value.shape, shape, strict=True) if clue is Clue.SIZE else ():
            line.note(Clue.KNOWN_SIZE, amount=size != old and size in self._context.known)
            line.note(Clue.NEXT_SIZE, amount=abs(size - old) == 1)
        operands = [one for one in self._failure.operands if one.shape and not is_held(one)]
        before, after = ({len(some.get(v, v.shape)) for v in operands} for some in ({}, new))
        line.note(Clue.EVENS_RANKS, amount=len(before) > 1 == len(after))
        if op and op.inputs:
            line.is_misordered |= clue is Clue.SETTING and "shape" in op.args
            parts = (one for one in self._readers.get(op.inputs[0], ()) if one.name == op.name)
            line.note(Clue.LIKE_OTHER_PART, amount=any(p.outputs[0].shape == shape for p in parts))

    def _others(self, value: Value) -> Iterator[tuple[Clue, Shape]]:
        op, shape = value.op, value.shape
        is_own = op is None or not op.inputs or is_users_op(op)
        for other in _variants(op) if op and op.inputs and is_own else ():
            with suppress(*MISFITS):
                yield Clue.SETTING, shapes_from(other, op or other)[0]
        if not is_held(value):
            yield from ((Clue.ORDER, one) for one in _moves(shape))
            yield from ((Clue.UNIT, with_axis(shape, n, 1)) for n in range(len(shape) + 1))
            yield Clue.UNIT, (*shape, 1, 1)
        # A library's layer is given its sizes where it is built, not where it is called.
        is_layers = op and op.inputs and op.call and op.call.site.span == op.site.span
        for place, axis in enumerate(axes_of(value)):
            if axis.size == 1 and not is_held(value):
                yield Clue.UNIT, (*shape[:place], *shape[place + 1 :])
            if is_held(value) or (is_own and not is_layers and descent(axis).relation in _CHOSEN):
                yield from self._resized(axis)

    def _resized(self, axis: Axis) -> Iterator[tuple[Clue, Shape]]:
        before, after = axis.value.shape[: axis.position], axis.value.shape[axis.position + 1 :]
        return ((Clue.SIZE, (*before, size, *after)) for size in self._sizes(axis.size))

    def _sizes(self, size: int) -> list[int]:
        """Those that make up for the difference between the sizes at odds, or for their ratio."""
        pairs = list(permutations(self._at_odds, 2))
        sizes = {size + new - old for old, new in pairs}
        sizes |= {size * new // old for old, new in pairs if old and size * new % old == 0}
        return sorted(one for one in sizes if one > 0)

    @cached_property
    def _at_odds(self) -> list[int]:
        op = self._refuser
        if op and op.kind is Kind.RESHAPE and "shape" in op.args:
            asked = [size for size in op.args["shape"] if isinstance(size, int)]
            both, is_open = permutations((op.inputs[0].shape, asked)), -1 in asked
            return [prod(n for n in a if n > 0 and not (is_open and n in b)) for a, b in both]
        return [one.size for one in self._failure.conflict or ()]

    def _spoils(self, value: Value, shape: Shape) -> bool:
        """Whether `shape` is no change, or moves the batch off the first axis."""
        batch = self._context.batch
        is_moved = len(value.shape) > 1 and value.shape[0] == batch != shape[0] and batch in shape
        return is_moved or shape == value.shape

    def carry(self, value: Value, shape: Shape, readers: Iterable[Op]) -> dict[Value, Shape]:
        """All that changes if `readers` get this shape for `value`. Raises if an op refuses it."""
        changed, first = dict[Value, Shape](), set(readers)
        seen = set(first)
        queue = sorted((op.number, id(op), op) for op in seen)
        while queue:
            self._steps += 1
            if self._steps > MOST_STEPS:
                return {}
            *_, op = heapq.heappop(queue)
            shapes = shapes_from(
                supposing(op, changed | {value: shape} if op in first else changed), op
            )
            for output, new in zip(op.outputs, shapes, strict=True):
                if new != output.shape:
                    changed[output] = new
                    for reader in set(self._readers.get(output, ())) - seen:
                        seen.add(reader)
                        heapq.heappush(queue, (reader.number, id(reader), reader))
        return changed | {value: shape}

    def fits(self, changed: dict[Value, Shape]) -> bool:
        if op := self._refuser:
            return fits(supposing(op, changed), op)
        axes = [one.axis for one in self._failure.conflict or ()]
        sizes = {changed.get(axis.value, axis.value.shape)[axis.position] for axis in axes}
        return len(sizes) == 1 and any(axis.value in changed for axis in axes)


def _instead(value: Value, shape: Shape) -> str:
    return f"{shape_text(value.shape)}, where {shape_text(shape)} would fit"


def _variants(op: Op) -> Iterator[Op]:
    """`op` along other axes."""
    rank, args = len(op.inputs[0].shape), op.args
    if op.kind in _JOINS or op.name == "unsqueeze":
        kinds = _JOINS if op.kind in _JOINS else [op.kind]
        yield from (supposing(op, {}, kind, axis=n) for kind in kinds for n in range(rank + 1))
    elif op.kind is Kind.REDUCE and args.get("axis") is not None:
        yield from (supposing(op, {}, axis=n) for n in range(rank))
        yield supposing(op, {}, keepdims=not args.get("keepdims"))
    elif op.kind is Kind.TRANSPOSE and len(args.get("permutation", ())) == rank:
        order = tuple(n % rank for n in args["permutation"])
        is_swap = sum(place != n for place, n in enumerate(order)) <= 2
        others = _swaps(tuple(range(rank)) if is_swap else order)
        yield from (supposing(op, {}, permutation=one) for one in others)
    elif op.kind in (Kind.RESHAPE, Kind.EXPAND) and args.get("shape"):
        yield from (supposing(op, {}, shape=one) for one in _moves(tuple(args["shape"])))


def _swaps(parts: Shape) -> Iterator[Shape]:
    for a, b in combinations(range(len(parts)), 2):
        yield (*parts[:a], parts[b], *parts[a + 1 : b], parts[a], *parts[b + 1 :])


def _moves(parts: Shape) -> list[Shape]:
    """With two parts exchanged, or one moved."""
    rests = ((part, (*parts[:n], *parts[n + 1 :])) for n, part in enumerate(parts))
    moved = (with_axis(rest, place, part) for part, rest in rests for place in range(len(parts)))
    return [one for one in dict.fromkeys((*_swaps(parts), *moved)) if one != parts]
