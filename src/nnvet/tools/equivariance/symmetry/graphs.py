"""Recognises a batch of graphs among arrays, whatever their names, and makes others of it."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nnvet.analysis.trees import Array, Arrays, Path


def segments_of(size: int, arrays: Arrays) -> Array:
    """The graph of each of `size` members: from a sorted batch vector, or else from counts."""
    lists = [
        one for one in arrays.values() if one.ndim == 1 and one.dtype.kind in "iu" and one.size
    ]
    fitting = [one for one in lists if len(one) == size and one[0] == 0 and one[-1] < size - 1]
    vectors = [one for one in fitting if set(np.diff(one)) <= {0, 1}]
    counts = [one for one in lists if len(one) < size and one.min() >= 0 and one.sum() == size]
    spelt_out = [np.repeat(np.arange(len(one)), one) for one in counts]
    return max(vectors + spelt_out, key=np.max, default=np.zeros(size, int))


@dataclass(frozen=True)
class Graphs:
    arrays: Arrays
    owners: Array  # the graph of each node
    edges: Array  # (2, E); E is 0 if the model finds its own
    edge_axes: dict[Path, int]  # of the arrays that list the edges

    @classmethod
    def among(cls, arrays: Arrays, nodes: int, labels: Collection[Path] = ()) -> "Graphs":
        """`labels` are whole numbers that stand for kinds, such as species, and not for places."""
        whole = {p: a for p, a in arrays.items() if a.dtype.kind in "iu" and p not in labels}
        fitting = {p: a for p, a in whole.items() if a.size and 0 <= a.min() < a.max() < nodes}
        rows = [path for path, one in fitting.items() if one.shape != (nodes,) and one.ndim == 1]
        found = [
            *(({p: 1}, a) for p, a in fitting.items() if a.ndim == 2 and len(a) == 2),
            *(({p: 0}, a.T) for p, a in fitting.items() if a.shape[1:] == (2,) and len(a) != nodes),
            *(
                ({p: 0, q: 0}, np.stack([fitting[p], fitting[q]]))
                for p, q in combinations(rows, 2)
                if len(fitting[p]) == len(fitting[q]) and 2 * len(fitting[p]) >= nodes
            ),
        ]
        axes, edges = max(found, key=lambda one: one[1].size, default=({}, np.zeros((2, 0), int)))
        owners = segments_of(nodes, {p: one for p, one in whole.items() if p not in axes})
        are_apart = np.array_equal(*owners[edges])
        return cls(arrays, owners * are_apart, edges, axes)

    @property
    def count(self) -> int:
        return int(self.owners.max(initial=0)) + 1

    @property
    def is_found(self) -> bool:
        return self.count > 1 or bool(self.edge_axes)

    def is_per_edge(self, array: Array) -> bool:
        return (
            len(self.owners) != self.edges.shape[1] > 0 and array.shape[:1] == self.edges.shape[1:]
        )

    def owners_of(self, array: Array) -> Array | None:
        """The graph of each row, in an array of nodes, of edges, or of some rows for each graph."""
        rows = len(array) if array.ndim else 0
        if rows == len(self.owners):
            return self.owners
        if self.is_per_edge(array):
            return np.asarray(self.owners[self.edges[0]])
        is_shared = not rows or rows not in (self.count, 3 * self.count)  # cells may be stacked
        return None if is_shared else np.repeat(np.arange(self.count), rows // self.count)

    def first(self, count: int) -> Arrays:
        """The batch of the first `count` graphs."""
        found = dict(self.arrays)
        for path, array in found.items():
            if path in self.edge_axes:
                is_kept = self.owners[self.edges[0]] < count
                found[path] = array.compress(is_kept, self.edge_axes[path])
            elif self._are_bounds(array):
                found[path] = array[: count + 1]
            elif (owners := self.owners_of(array)) is not None:
                found[path] = array[owners < count]
        return found

    def without_edges(self, arrays: Arrays, dropped: Array) -> Arrays:
        axes = {p: 0 for p, one in self.arrays.items() if self.is_per_edge(one)} | self.edge_axes
        return {**arrays, **{p: arrays[p].compress(~dropped, axis) for p, axis in axes.items()}}

    def doubled(self, leading: tuple[int, ...]) -> Arrays:
        """One graph with a copy of its nodes and edges. Arrays of nodes begin with `leading`."""
        found, nodes = dict(self.arrays), len(self.owners)
        for path, array in found.items():
            if path in self.edge_axes:
                found[path] = np.concatenate([array, array + nodes], self.edge_axes[path])
            elif array.shape[: len(leading)] == leading or self.is_per_edge(array):
                found[path] = np.concatenate([array, array], len(leading) - 1)
            elif array.dtype.kind in "iu" and array.size in (1, 2):  # a count, or bounds
                is_count = array.max() in (nodes, self.edges.shape[1])
                found[path] = np.asarray(array * (1 + is_count))
        return found

    def _are_bounds(self, array: Array) -> bool:
        return np.array_equal(array, np.searchsorted(self.owners, np.arange(self.count + 1)))
