"""Walks back from an output to the first op at which two runs differ where they must not."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from operator import le
from typing import Literal

import numpy as np

from nnvet.analysis.distance import finite_numbers, largest
from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.trees import Array, Path
from nnvet.engine.trace import Trace
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.tools.probe.passes.forward import values_of

Side = Literal["start", "end"]

# Runs of one shape round alike, but for a Fourier transform, which spreads about 1e-6.
FAINTEST = 2e-5
# Runs of two shapes do not. An op that makes a larger difference than this has not just rounded.
_ROUNDING = {"bfloat16": 1e-1, "float16": 2e-2, "float32": 2e-3}
_MASK_FILL = 1e4


def leak(plain: Trace, altered: Trace, own: Trace, output: Path, kept: Mapping[int, Array]) -> Op:
    """The first op that lets what was `altered` into a part that has to stay as it was.

    `kept` gives that part's places on an axis of each size. A value with no such axis, such as
    one step of a loop, is sound if some element follows the part's `own` change and no other.
    """
    theirs, ours = _partners(plain, altered), _partners(plain, own)

    @cache
    def is_unsound(value: Value) -> bool | None:
        """None where it cannot be told, as for a value of the altered part alone."""
        moved = _moved(value, theirs.get(value))
        if moved is None or not moved.any():
            return None if moved is None else False
        if any(size in kept for size in value.shape):
            return bool(moved[np.ix_(*(kept.get(n, np.arange(n)) for n in value.shape))].any())
        followed = _moved(value, ours.get(value))
        if followed is None or not (followed & moved).any():
            return None
        # A maximum leaves some elements alone, and so does a ReLU that is at zero.
        is_pooled = bool(value.op and value.op.kind in (Kind.REDUCE, Kind.SCATTER))
        return is_pooled or not (followed & ~moved & (value.array != 0)).any() or None

    last = plain.outputs[output]
    behind = ancestors(last, through=lambda value: value is last or is_unsound(value) is not False)
    first = _earliest(filter(is_unsound, behind)) or last
    assert first.op
    return first.op


def _partners(first: Trace, second: Trace) -> dict[Value, Value]:
    pairs = {value: second.inputs[path] for path, value in first.inputs.items()}
    for key, op in first.ops.items():
        pairs.update(zip(op.outputs, second.ops.get(key, op).outputs, strict=False))
    return pairs


def _moved(value: Value, other: Value | None) -> Array | None:
    if other is None or value.array is None or other.array is None:
        return np.zeros(value.shape, bool)
    if value.shape != other.shape:
        return None
    first, second = _numbers(value.array), _numbers(other.array)
    return np.asarray(abs(first - second) > FAINTEST / 10 * largest(first))


def _numbers(array: Array) -> Array:
    """A mask's huge fill would drown every other element."""
    numbers = finite_numbers(array)
    return np.where(abs(numbers) < 0.9 * _MASK_FILL, numbers, 0) if numbers.size else numbers


def _earliest(values: Iterable[Value]) -> Value | None:
    made = (value for value in values if value.op)
    return min(made, key=lambda value: value.op.number if value.op else 0, default=None)


class Whole:
    """A run of which another should be a part: with fewer positions, or in another order."""

    def __init__(self, trace: Trace, contents: Collection[Path], is_end: bool = False) -> None:
        """With `is_end`, a part has the same samples, and their last positions."""
        self._is_end = is_end
        self._values = values_of(trace)
        self._data = descendants(trace, [trace.inputs[path] for path in contents])
        self._by_place: defaultdict[object, list[Value]] = defaultdict(list)
        for value in self._values:
            self._by_place[_place(value)].append(value)
        self._sorted: Callable[[Value], Array] = cache(lambda v: np.unique(_elements(v)))
        dtypes = {value.dtype for value in self._values}
        self.rounding = next((n for t, n in _ROUNDING.items() if t in dtypes), _ROUNDING["float32"])
        self.is_exact = self.rounding == _ROUNDING["float32"]
        self.is_exact &= all(value.device == "cpu" for value in self._values)

    def parting(
        self, part: Trace, contents: Collection[Path], last: Value, side: Side
    ) -> Op | None:
        """The first op of `part` that makes numbers which this run never made, if not by rounding.

        What the contents do not reach, such as a position's code, must also lie at that `side`.
        """
        data = descendants(part, [part.inputs[path] for path in contents])

        @cache
        def gap(value: Value) -> float:
            if value.array is None or value.op is None:
                return 0
            if value in data:
                return self.gap(value) if value.is_float else 0
            alike = [one for one in self._by_place[_place(value)] if one not in self._data]
            return min((_misalignment(value, one, side) for one in alike), default=0)

        def differs(value: Value) -> bool:
            return value is last or gap(value) > FAINTEST / 2

        behind = [value for value in ancestors(last, through=differs) if differs(value)]
        first = _earliest(v for v in behind if v in data and gap(v) > self.rounding)
        if first is None:
            return None
        codes = ancestors(*(one for one in parents(first) if one not in data), through=differs)
        return (_earliest(one for one in codes if gap(one) > self.rounding) or first).op

    def gap(self, value: Value) -> float:
        """How far its elements are from all being elements of one value of this run."""
        elements, alike = _elements(value), self._by_place.get(_place(value), [])
        rows = [one for one in alike if one.shape[:1] == value.shape[:1] and len(one.shape) > 2]
        if self._is_end and rows and all(fits(value, one) for one in rows):
            return min(_misalignment(value, one, "end") for one in rows)
        alike = alike or self._values
        gaps = (_gap(elements, self._sorted(one)) for one in alike if one.is_float)
        return min(gaps, default=0) if elements.size else 0


def _place(value: Value) -> object:
    """The same line may be reached from elsewhere, and run another number of times."""
    op = value.op
    return op and (op.site.span, op.name, op.call and op.call.component.path)


def _elements(value: Value) -> Array:
    """Without the zeros and the fills of a cache's or a mask's unused places."""
    numbers = _numbers(value.array).real.ravel() if value.array is not None else np.zeros(0)
    return np.asarray(numbers[numbers != 0])


def _gap(elements: Array, ordered: Array) -> float:
    if not ordered.size:
        return 1
    after = np.searchsorted(ordered, elements).clip(0, len(ordered) - 1)
    nearest = np.minimum(abs(ordered[after] - elements), abs(ordered[after - 1] - elements))
    return largest(nearest) / largest(elements)


def _misalignment(part: Value, whole: Value, side: Side) -> float:
    if part.array is None or whole.array is None or not fits(part, whole):
        return 0
    first, second = _numbers(part.array), _numbers(block(whole.array, part.array, side))
    return largest(first - second) / (max(largest(first), largest(second)) or 1)


def fits(part: Array | Value, whole: Array | Value) -> bool:
    return len(part.shape) == len(whole.shape) and all(map(le, part.shape, whole.shape))


def block(whole: Array, part: Array, side: Side) -> Array:
    """The corner of `whole` that has the shape of `part`."""
    corner = (slice(size) if side == "start" else slice(-size, None) for size in part.shape)
    return np.asarray(whole[tuple(corner)])


def descendants(trace: Trace, sources: Iterable[Value]) -> set[Value]:
    reached = set(sources)
    for op in trace.ops.values():
        reached.update(value for value in op.outputs if not reached.isdisjoint(parents(value)))
    return reached
