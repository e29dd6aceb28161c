"""Four traces side by side, on x, a.x, g.x and g.a.x, and what they say of each value."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nnvet.analysis.distance import size_of
from nnvet.analysis.lineage import parents
from nnvet.analysis.trees import Array, flatten
from nnvet.engine.trace import Trace
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.symmetry import measures
from nnvet.tools.equivariance.symmetry.groups import Transform
from nnvet.tools.equivariance.symmetry.natures import Nature, alike, nature_of

# The order in which these put elements never depends on the data.
_FIXED_ORDER = frozenset(
    {Kind.ELEMENTWISE, Kind.MATMUL, Kind.EINSUM, Kind.LINEAR, Kind.CONV, Kind.NORM, Kind.POOL}
    | {Kind.CONCAT, Kind.STACK, Kind.RESHAPE, Kind.PAD, Kind.CAST}
)


class Comparison:
    """`transform` is g, and `probe` is a. Values and ops are those of the first trace."""

    def __init__(
        self, traces: Sequence[Trace], transform: Transform, probe: Transform, float64: bool
    ) -> None:
        self.trace, *others = traces
        self.transform, self.probe = transform, probe
        self.noise, self.tolerance = (1e-12, 1e-6) if float64 else (3e-6, 3e-5)
        self._errors: dict[Value, float] = {}
        self._strict_errors: dict[Value, float] = {}
        self._natures: dict[Value, Nature] = {}
        self._twins = {
            value: [other.inputs[path] for other in others]
            for path, value in self.trace.inputs.items()
        }
        self._rerouted: set[Op] = set()  # ops that Python code fed differently in another trace
        for key, op in self.trace.by_site.items():
            self._align(op, [other.by_site[key] for other in others if key in other.by_site])
        for path, value in self.trace.outputs.items():
            self._link([value], [[other.outputs[path]] for other in others], value.op)
        arrays = (value.array for value in self.trace.inputs.values() if value.is_float)
        sizes = [size_of(array) for array in arrays if array is not None]
        self._negligible = self.noise * min(filter(None, [*sizes, 1]))
        # These ask their parents, so measuring them in order keeps the recursion shallow.
        for op in self.trace.ops.values():
            for value in op.outputs:
                if not value.is_float or value.contents is None:
                    self.error(value)

    def _align(self, op: Op, twins: list[Op]) -> None:
        if len(twins) < 3 or any(_numbers_in(twin) != _numbers_in(op) for twin in twins):
            self._rerouted.add(op)
        if len(twins) == 3:
            self._link(op.inputs, [twin.inputs for twin in twins], op)
            self._link(op.outputs, [twin.outputs for twin in twins], op)

    def _link(self, values: Sequence[Value], twins: list[Sequence[Value]], op: Op | None) -> None:
        for value, *others in zip(values, *twins, strict=False):
            if self._twins.setdefault(value, others) != others and op:
                self._rerouted.add(op)

    def runs(self, value: Value) -> list[Array] | None:
        """The value's numbers in the four traces."""
        arrays = [one.array for one in (value, *self._twins.get(value, ()))]
        kept = [array for array in arrays if array is not None]
        return kept if len(kept) == 4 else None

    def error(self, value: Value) -> float:
        """The value's unsoundness. One that cannot be read is as sound as what it came from."""
        if value not in self._errors:
            self._errors[value] = self._measure(value)
        return self._errors[value]

    def _measure(self, value: Value) -> float:
        runs = self.runs(value)
        if value not in self._twins or (value.op in self._rerouted and value in self._ends):
            return 1.0
        if runs is None:
            return max(map(self.error, parents(value)), default=0)
        if value in self._starts:
            return 0
        error = self.strict_error(value)
        if error > self.noise and self._may_be_reordered(value):
            return min(error, measures.reordering_error(runs, self.transform))
        return error

    def strict_error(self, value: Value) -> float:
        """The value's unsoundness, with no allowance for an order that depends on the data."""
        if value not in self._strict_errors:
            runs, error = self.runs(value), 0.0
            if runs is not None:
                error = measures.unsoundness(runs, self.transform)
                error *= error < self.noise or not self._is_rounding(runs)
            self._strict_errors[value] = error
        return self._strict_errors[value]

    def _is_rounding(self, runs: list[Array]) -> bool:
        return size_of(*runs) < self._negligible

    def _may_be_reordered(self, value: Value) -> bool:
        op, sources = value.op, parents(value)
        # A ranking of unsound keys holds the same indices as any other.
        if not value.is_float and any(self.error(one) > self.tolerance for one in sources):
            return False
        if op is None or (op.name == "where" and len(op.operands) == 1):
            return True
        is_fixed = op.kind in _FIXED_ORDER or op.name == "cumsum"
        return not is_fixed or any(self.strict_error(one) > self.tolerance for one in sources)

    @cached_property
    def _starts(self) -> set[Value]:
        return set(self.trace.inputs.values())

    @cached_property
    def _ends(self) -> set[Value]:
        return set(self.trace.outputs.values())

    def unsound_parents(self, value: Value) -> list[Value]:
        """Those parents whose error can account for that of `value`."""
        limit = self.limit(self.error(value))
        unsound = [parent for parent in parents(value) if self.error(parent) > limit]
        # Sound indices can look like anything, so they are the last resort.
        unsound = [parent for parent in unsound if "int" not in parent.dtype] or unsound
        op = value.op
        if op is None and (original := self._original(value)):
            return [original]
        if op is None or op in self._rerouted or op.kind is Kind.IMPORT or op.name == "grad":
            unsound += self._exported(limit, before=op)
        return unsound

    def _original(self, value: Value) -> Value | None:
        """A function transform, such as vmap, passes numbers on in a wrapper that no op made."""
        array = value.array
        if array is None or value.role is Role.PARAMETER:
            return None
        elements = np.sort(array, axis=None)
        for op in self.trace.ops.values():
            if value in op.inputs:
                break
            for one in op.outputs:
                if one.array is None or one.array.size != array.size:
                    continue
                if np.array_equal(np.sort(one.array, axis=None), elements):
                    return one
        return None

    def limit(self, error: float) -> float:
        return max(self.noise, min(self.tolerance, 1e-3 * error))

    def _exported(self, limit: float, before: Op | None) -> list[Value]:
        """The first unsound value that Python read, and so may have branched or computed on."""
        ops = (op for op in self._exports if before is None or op.number < before.number)
        return [op.inputs[0] for op in ops if self.error(op.inputs[0]) > limit][:1]

    @cached_property
    def _exports(self) -> list[Op]:
        ops = self.trace.ops.values()
        return [op for op in ops if op.kind is Kind.EXPORT and op.inputs and op.name != "print"]

    def moves(self, value: Value) -> bool:
        """Whether the value differs among the traces."""
        runs = self.runs(value)
        if runs is None or all(alike(runs[0], other) for other in runs[1:]):
            return False
        return not self._is_rounding(runs)

    def nature(self, value: Value) -> Nature:
        if value not in self._natures:
            runs = self.runs(value) if self.moves(value) else None
            nature = nature_of(runs, self.probe, self.transform) if runs else Nature.INVARIANT
            self._natures[value] = nature
        return self._natures[value]

    def multiples(self, value: Value) -> frozenset[float]:
        """How many times over the value's elements follow a translation."""
        runs = self.runs(value)
        if runs is None:
            return frozenset()
        return measures.shift_of(runs[0], runs[2], self.transform.offset).multiples


def _numbers_in(op: Op) -> list[object]:
    """The plain numbers that `op` was given, to the digits that rounding leaves alone."""
    numbers = (one for one in flatten(op.operands) if isinstance(one, int | float))
    return [len(op.inputs), *(f"{number:.4g}" for number in numbers)]
