"""In a periodic system, it matters in which cell an atom is listed."""

import numpy as np

from nnvet.analysis.distance import difference
from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.trees import Arrays, path_text
from nnvet.engine.capture import NothingToTestError
from nnvet.model.findings import Finding, Severity
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.faults import beyond_doubt
from nnvet.tools.equivariance.rules._diagnosis import line_of
from nnvet.tools.equivariance.symmetry.walks import JOINING, MOVING, age
from nnvet.tools.equivariance.system import WRAPPING, System

_CARRYING = (*MOVING, *JOINING, Kind.CAST, Kind.MATMUL, Kind.EINSUM)


def check(system: System) -> Finding | str:
    bench = system.bench
    moved = bench.on(_with_an_atom_moved(system))
    vectors = system.outputs_that_are("vector").items()
    paths = [p for p, array in vectors if array.shape == system.positions.shape]  # not a dipole
    paths = [*system.outputs_that_are("invariant"), *paths]
    errors = {p: difference(bench.outputs[p], moved.outputs[p], bench.floor) for p in paths}
    if not errors:
        raise NothingToTestError("no output must stay the same")
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] <= beyond_doubt(bench):
        return f"at most {errors[worst]:.1e}"
    runs = bench.contrast(moved)

    def is_offset(value: Value) -> bool:
        """Whether a later step could still take the lattice vector out of it."""
        op = value.op
        is_linear = op and (op.kind in _CARRYING or op.name in ("add", "sub", "mul", "div", "neg"))
        return op is None or op.name in WRAPPING or bool(is_linear and 3 in value.shape)

    differing = filter(runs.moves, ancestors(runs.trace.outputs[worst], through=runs.moves))
    reader = min((one for one in differing if not is_offset(one)), key=age, default=None)
    offset = reader and next(filter(runs.moves, parents(reader)), None)
    while offset and offset.op and offset.op.kind in MOVING:
        offset = parents(offset)[0]
    op = (offset and offset.op) or (reader and reader.op)
    is_read = system.shifts and not system.uses.used.keys().isdisjoint(system.shifts.paths)
    why = "the model never reads the edges' shifts" if system.shifts and not is_read else ""
    return Finding(
        "lattice-dependence",
        Severity.ERROR,
        "this offset changes when an atom moves by a lattice vector",
        line_of(op, runs.trace, False) if op else None,
        fix="add each edge's shift times the cell, with the sign that the neighbour list assumes, "
        "or take the nearest image in fractional coordinates",
        evidence={"error": errors[worst]},
        notes=(f"{path_text('output', worst)} is off by {errors[worst]:.2g}", *filter(None, [why])),
    )


def _with_an_atom_moved(system: System) -> Arrays:
    """The same crystal. Where the edges are given, their shifts make up for the move."""
    inputs, shifts = dict(system.bench.inputs), system.shifts
    inputs[system.places] = positions = system.positions.copy()
    first, second = system.graphs.edges
    if shifts and (crossing := np.flatnonzero(shifts.vectors.any(1) & (first != second))).size:
        edge = crossing[0]
        positions[second[edge]] += shifts.vectors[edge]
        change = (first == second[edge]).astype(int) - (second == second[edge])
        return inputs | {p: inputs[p] + change[:, None] * inputs[p][edge] for p in shifts.paths}
    # A model that lists the neighbouring images itself may need its atoms inside the cell.
    if not (system.cells and system.wraps):
        raise NothingToTestError("no edge has a periodic shift, and the model wraps into no cell")
    positions[(0,) * (positions.ndim - 1)] += system.cells[0][0].sum(axis=0)
    return inputs
