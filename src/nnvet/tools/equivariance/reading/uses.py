"""What one trace shows of how a model uses each of its inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.trees import Array, Arrays, Path
from nnvet.engine.trace import Trace
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.symmetry.graphs import Graphs
from nnvet.tools.equivariance.symmetry.latent import declared_inputs
from nnvet.tools.equivariance.symmetry.walks import MOVING, SELECTING

MIXING = (Kind.LINEAR, Kind.MATMUL, Kind.EINSUM, Kind.CONV)
_LEARNED = 8  # distinct numbers in a weight; a Gaussian of 5 x 5 has 6
_LAYERS = (*MIXING, Kind.EMBEDDING)
_VIEWS = (*MOVING, Kind.CAST)
_INDEXING = (Kind.INDEX, Kind.GATHER, Kind.EMBEDDING, Kind.SCATTER, Kind.ASSIGN)
_GEOMETRIC = ("cross", "cdist", "normalize", "cosine_similarity", "pairwise_distance")


class Uses:
    """With an empty trace, as where the model cannot be traced, it goes by the arrays alone."""

    def __init__(self, arrays: Arrays, trace: Trace) -> None:
        self.arrays, self.trace = arrays, trace
        self._readers: defaultdict[Value, list[Op]] = defaultdict(list)
        for op in trace.ops.values():
            for value in op.inputs if op.kind is not Kind.LIKE else ():
                self._readers[value].append(op)

    def _onward(self, start: Value | None, follows: Callable[[Op, Value], bool]) -> list[Value]:
        """`start`, and what is made of it by the ops that `follows` accepts."""
        found = [start] if start else []
        seen = set(found)
        for value in found:
            made = {v: op for op in self._readers[value] for v in op.outputs if v not in seen}
            found += (new := [one for one, op in made.items() if follows(op, one)])
            seen.update(new)
        return found

    def _views(self, path: Path) -> list[Value]:
        dtype = self.arrays[path].dtype.kind
        return self._onward(
            self.trace.inputs.get(path),
            lambda op, v: op.kind in _VIEWS and v.is_float == (dtype == "f"),
        )

    def _ops_on(self, values: list[Value]) -> list[Op]:
        return [op for value in values for op in self._readers[value]]

    @cached_property
    def weights(self) -> set[Path]:
        """A function that holds no weights of its own takes them first, in a container."""
        first = next(iter(self.arrays))[0]
        paths = {path for path in self.arrays if path[0] == first and len(path) > 1}
        has_own = any(value.role is Role.PARAMETER for value in self._readers)
        are_floats = all(self.arrays[path].dtype.kind == "f" for path in paths)
        if has_own or not are_floats or paths == self.arrays.keys():
            return set()
        are_rows = len(paths) > 1 and len({self.arrays[path].shape[:1] for path in paths}) == 1
        mixes = any(op.kind in MIXING for p in paths for op in self._ops_on(self._views(p)))
        return paths if mixes or not (are_rows or self.trace.ops) else set()

    @cached_property
    def data(self) -> Arrays:
        return {path: array for path, array in self.arrays.items() if path not in self.weights}

    @cached_property
    def used(self) -> Arrays:
        """The data that the model reads, and so not the targets that came in the same batch."""
        values, is_known = self.trace.inputs, len(self.trace.ops) > 1
        return {p: a for p, a in self.data.items() if not is_known or self._readers[values[p]]}

    @cached_property
    def dependent(self) -> set[Value]:
        """The values that the data goes into."""
        found = {value for path, value in self.trace.inputs.items() if path in self.data}
        for op in self.trace.ops.values():
            found.update(one for one in op.outputs if not found.isdisjoint(parents(one)))
        return found

    def layers_among(self, values: Iterable[Value]) -> list[Op]:
        """The ops that made these by applying weights, other than zeros or a fixed blur."""

        def is_weight(value: Value) -> bool:
            array = value.array if value not in self.dependent else None
            return array is not None and np.unique(array).size >= min(_LEARNED, max(array.size, 2))

        ops = (value.op for value in values if value.op and value.op.kind in _LAYERS)
        return [op for op in ops if any(map(is_weight, op.inputs))]

    @property
    def has_layers(self) -> bool:
        return any(op.kind in MIXING for op in self.trace.ops.values())

    @property
    def has_target(self) -> bool:
        """Whether it is a loss: a number made of how far the result is from an input."""

        def is_target(views: list[Value]) -> bool:
            ops = [op for op in self._ops_on(views) if not set(op.outputs) <= set(views)]
            pairs = (op.inputs for op in ops if op.name in ("sub", "eq") and len(op.inputs) == 2)
            alike = (one for one in pairs if one[0].shape == one[1].shape and {*one} - {*views})
            return len(ops) == 1 and any(alike)

        if any(op.kind is Kind.LOSS for op in self.trace.ops.values()):
            return True
        has_number = any(value.shape == () for value in self.trace.outputs.values())
        return has_number and any(is_target(self._views(path)) for path in self.used)

    def xyz_reach(self, path: Path, size: int) -> int:
        """How many steps keep its axis of `size`, if they end in a length or an output."""
        return self._reach(self.trace.inputs[path], size) if path in self.trace.inputs else 0

    def _reach(self, value: Value, size: int) -> int:
        kept = self._onward(value, lambda op, v: op.kind not in MIXING and size in v.shape)
        ends = (
            op.name in _GEOMETRIC or (op.kind is Kind.REDUCE and _loses(op, size))
            for op in self._ops_on(kept)
            if op.outputs
        )
        taken = (v for op in self._ops_on(kept) if op.kind in SELECTING for v in op.outputs)
        is_unpacked = sum(size not in one.shape for one in taken) >= size  # into x, y and z
        is_output = is_unpacked or not set(kept).isdisjoint(self.trace.outputs.values())
        return len(kept) if is_output or any(ends) else 0

    def declared(self, path: Path) -> list[str]:
        """The irreps that layers take it for."""
        width = self.arrays[path].shape[-1:]
        kept = self._onward(
            self.trace.inputs.get(path),
            lambda op, v: op.kind not in MIXING and v.shape[-1:] == width,
        )
        pairs = (pair for call in self.trace.calls for pair in declared_inputs(call))
        return list(dict.fromkeys(irreps for value, irreps in pairs if value in kept))

    def triples(self, path: Path) -> list[Array]:
        """The pieces of it that the model takes three columns at a time; as vectors, if any."""
        pieces = [one for one in self._views(path) if one.shape[-1:] == (3,)]
        pieces = [one for one in pieces if self._reach(one, 3)] or pieces
        return [one.array for one in pieces if one.array is not None]

    @cached_property
    def lookups(self) -> dict[Path, list[Op]]:
        """For each input of whole numbers, the ops that it is an index of."""
        found: defaultdict[Path, list[Op]] = defaultdict(list)
        paths = {value: path for path, value in self.trace.inputs.items()}
        for op in (op for op in self.trace.ops.values() if op.kind in _INDEXING):
            indices = op.inputs if op.kind is Kind.EMBEDDING else op.inputs[1:]
            waiting = [one for one in indices if "int" in one.dtype]
            for value in ancestors(*waiting, through=_passes_indices_on):
                if value in paths and "int" in value.dtype:
                    found[paths[value]].append(op)
        return dict(found)

    @cached_property
    def labels(self) -> set[Path]:
        """Whole numbers that pick rows of a table, as species and tokens do."""

        def is_table(op: Op) -> bool:
            is_fixed = op.kind in SELECTING and op.inputs[0] not in self.dependent
            return op.kind is Kind.EMBEDDING or (is_fixed and op.inputs[0].is_float)

        return {path for path, ops in self.lookups.items() if all(map(is_table, ops))}

    @cached_property
    def graphs(self) -> Graphs:
        """Of the data. The nodes are the fewest rows that edges or a batch vector fit."""
        sizes = {len(array) for array in self.data.values() if array.ndim}
        # Sorted classes of the nodes would pass for a batch vector, but no model reads its target.
        others = self.labels if len(self.data) > 1 else self.data.keys()
        found = [Graphs.among(self.data, size, others) for size in sorted(sizes)]
        return max(found or [Graphs.among({}, 0)], key=lambda one: (one.edges.size, one.count > 1))


def _loses(op: Op, size: int) -> bool:
    return op.outputs[0].shape.count(size) < op.inputs[0].shape.count(size)


def _passes_indices_on(value: Value) -> bool:
    """Not `species[edges]`, whose numbers are no longer those of `edges`."""
    is_picked = value.op and value.op.kind in SELECTING and len(value.op.inputs) > 1
    return "int" in value.dtype and not is_picked
