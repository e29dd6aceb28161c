"""Atoms or graphs as the rules of `LAWS` see them: places, an energy, forces, a lattice."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.trees import Array, Arrays, Path
from nnvet.engine.capture import NothingToTestError, UnavailableError
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.reading.uses import Uses
from nnvet.tools.equivariance.symmetry.walks import MOVING, kind_of

_STEP = 1e-4  # of a finite difference, as a share of the places' spread
_DIRECTIONS = 3
SLOPES_AGREE = 0.02  # a kink within the step, or a float32 constant, stays well below this


class Forces(NamedTuple):
    energy: Path
    output: Path
    factor: float  # by which they are minus the energy's gradient, if they are any multiple of it
    error: float


class Shifts(NamedTuple):
    """An edge's vector is the place of its second node, less that of its first, plus its shift."""

    vectors: Array
    sign: int  # by which the arrays that hold them give `vectors`
    paths: list[Path]  # of those arrays, in lengths or in cells


class System:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench.having(dropout=False)
        if any(call.training for call in bench.trace.calls):  # as a batch norm mixes graphs then
            with suppress(UnavailableError):
                if (evaluating := self.bench.having(other_mode=True)).outputs:
                    self.bench = evaluating
        is_same = self.bench.settings.get("other_mode") is None
        self.trace = bench.trace if is_same else self.bench.trace
        self.uses = Uses(bench.inputs, self.trace)
        self.graphs = self.uses.graphs

    @cached_property
    def places(self) -> Path:
        words = self.bench.symmetry.inputs
        paths = [p for p, word in words.items() if word.text == "point" and p in self.uses.used]
        if len(paths) != 1 or self.bench.inputs[paths[0]].ndim < 2:
            raise NothingToTestError("no one input holds the positions")
        return paths[0]

    @property
    def positions(self) -> Array:
        return self.bench.inputs[self.places]

    def outputs_that_are(self, word: str) -> Arrays:
        words, outputs = self.bench.symmetry.outputs, self.bench.outputs
        return {p: a for p, a in outputs.items() if words[p].text == word and a.dtype.kind == "f"}

    @cached_property
    def _energies(self) -> list[Path]:
        """With one number for each system, or else for each atom."""
        found = self.outputs_that_are("invariant")
        is_column = {p: a.shape[-1:] in ((), (1,)) or a.ndim == 1 for p, a in found.items()}
        return sorted(filter(is_column.get, found), key=lambda path: found[path].size)

    def energy(self, inputs: Arrays) -> float:
        if not self._energies or self.bench.dtype != "float64":
            raise NothingToTestError("no output could be an energy, in float64")
        return float(self.bench.run(inputs)[self.energy_path].sum())

    @property
    def energy_path(self) -> Path:
        return self.forces.energy if self.forces else self._energies[0]

    @property
    def is_force_field(self) -> bool:
        """Otherwise the output may be any property, which need not add up or be continuous."""
        return bool(self.forces) or self.trace.inputs[self.places].tracks_gradient

    @cached_property
    def forces(self) -> Forces | None:
        """Vectors that are meant to be the gradient of an energy, by their ops or their numbers."""
        bench, positions = self.bench, self.positions
        vectors = self.outputs_that_are("vector").items()
        vectors = {path: array for path, array in vectors if array.shape == positions.shape}.items()
        if not (vectors and self._energies and bench.dtype == "float64"):
            return None
        steps = np.random.default_rng(0).normal(size=(_DIRECTIONS, *positions.shape))
        steps *= _STEP * positions.std()
        ends = [
            [bench.run({**bench.inputs, self.places: positions + step}) for step in (-one, one)]
            for one in steps
        ]
        found = []
        for energy in self._energies:
            falls = np.array([(low[energy] - high[energy]).sum() / 2 for low, high in ends])
            for path, array in vectors if falls.all() else ():
                works = (steps * array).reshape(_DIRECTIONS, -1).sum(axis=1)
                factor, size = float(np.median(works / falls)), abs(falls).max()
                # The median, since one step may cross a hard cutoff.
                error = float(np.median(abs(works - falls)) / size)
                is_multiple = abs(works - factor * falls).max() < SLOPES_AGREE * abs(works).max()
                if is_multiple or self.differentiated(energy, path):
                    found.append(Forces(energy, path, factor if is_multiple else np.nan, error))
        agreeing = (one for one in found if one.error < SLOPES_AGREE)
        return next(agreeing, found[0] if found else None)

    def differentiated(self, energy: Path, forces: Path) -> Value | None:
        """The value behind `forces` that a gradient was taken of, if it is akin to `energy`."""
        output = self.trace.outputs[energy]
        behind = set(ancestors(output))
        ops = [value.op for value in ancestors(self.trace.outputs[forces]) if value.op]
        for value in (op.inputs[0] for op in ops if op.name == "grad"):
            summed = ancestors(value, through=lambda one: kind_of(one) in (*MOVING, Kind.REDUCE))
            if not behind.isdisjoint(summed) or output in set(ancestors(value)):
                return value
        # In JAX, each op of a gradient names the one that it belongs to.
        ends = (op.forward.outputs[0] for op in ops if op.forward and op.forward.outputs)
        return output if not behind.isdisjoint(ends) else None

    def placed(self, op: Op) -> bool:
        """Whether the positions go into its first operand."""
        return self.trace.inputs[self.places] in set(ancestors(*op.inputs[:1]))

    @cached_property
    def cells(self) -> list[Array]:
        """Arrays of a regular 3 x 3 matrix for each graph; first those used, and the largest."""
        count = self.graphs.count if self.positions.ndim == 2 else len(self.positions)
        found = [
            (path in self.uses.used, volume, np.broadcast_to(cells, (count, 3, 3)))
            for path, array in self.uses.data.items()
            if array.shape[-1:] == (3,) and array.size in (9, 9 * count) and path != self.places
            if (volume := abs(np.linalg.det(cells := array.reshape(-1, 3, 3))).min()) > 0
        ]
        return [cells for *_, cells in sorted(found, key=lambda one: one[:2], reverse=True)]

    @cached_property
    def shifts(self) -> Shifts | None:
        """Found by their numbers, since a model that drops them does not read them."""
        graphs = self.graphs
        rows = {
            path: array
            for path, array in self.uses.data.items()
            if graphs.is_per_edge(array) and array.shape[1:] == (3,)
            if array.min() < 0 < array.max() and 2 * len(np.unique(array, axis=0)) <= len(array)
        }
        if not rows or self.positions.ndim != 2:
            return None
        lengths = [array for array in rows.values() if (array != array.round()).any()]
        vectors = [*lengths, *rows.values()][0]
        if not lengths and self.cells:  # whole numbers count cells, or are a whole cell's lengths
            cells = self.cells[0][graphs.owners[graphs.edges[0]]]
            is_counted = [one for one in rows.values() if abs(one[one != 0]).min() == 1]
            vectors = np.einsum("ei,eij->ej", is_counted[0], cells) if is_counted else vectors
        reach = {sign: self.edge_lengths(sign * vectors).max() for sign in (1, -1)}
        sign = min(reach, key=reach.__getitem__)
        paths = [p for p, array in rows.items() if np.array_equal(array.any(1), vectors.any(1))]
        return Shifts(sign * vectors, sign, paths) if reach[sign] < 0.99 * reach[-sign] else None

    def edge_lengths(self, shifts: Array | float) -> Array:
        first, second = self.positions[self.graphs.edges]
        return np.asarray(np.linalg.norm(second - first + shifts, axis=-1))

    @property
    def wraps(self) -> bool:
        """Whether the model itself looks for the nearest periodic image."""
        return any(op.name in WRAPPING and self.placed(op) for op in self.trace.ops.values())


WRAPPING = ("round", "floor", "remainder", "fmod", "mod", "rem")
