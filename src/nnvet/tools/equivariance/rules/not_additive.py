"""Two copies of a system, far apart, do not have twice its energy."""

import numpy as np

from nnvet.analysis.distance import difference
from nnvet.analysis.lineage import ops_behind, parents
from nnvet.engine.capture import NothingToTestError
from nnvet.model.findings import Finding, Severity
from nnvet.model.graph import Value
from nnvet.tools.equivariance.rules._diagnosis import line_of
from nnvet.tools.equivariance.rules.cutoff_jump import crossings
from nnvet.tools.equivariance.symmetry.graphs import Graphs
from nnvet.tools.equivariance.system import System

_FAR = 1e3  # times the system's size, where even Coulomb's law has faded
_ADDS_UP = 1e-2


def check(system: System) -> Finding | str:
    bench, graphs, places = system.bench, system.graphs, system.places
    system.energy(bench.inputs)
    if system.wraps:
        raise NothingToTestError("nothing is far apart in a periodic cell")
    single = {**bench.inputs, **graphs.first(1)} if graphs.count > 1 else bench.inputs
    leading = single[places].shape[:-1]
    data = {path: single[path] for path in system.uses.data}
    double = {**single, **Graphs.among(data, leading[-1], system.uses.labels).doubled(leading)}
    double[places][..., leading[-1] :, 0] += _FAR * (np.ptp(single[places]) + 1)
    one, two = bench.on(single), bench.on(double)
    try:
        energies = [system.energy(single), system.energy(double)]
    except Exception as refusal:
        raise NothingToTestError("the model takes no other number of atoms") from refusal
    error = difference(np.array(2 * energies[0]), np.array(energies[1]))
    is_felt = False  # by the atoms; a constant in the energy is not
    if system.forces:
        alone, beside = (each.outputs[system.forces.output] for each in (one, two))
        is_felt = difference(alone, beside[..., : leading[-1], :]) > _ADDS_UP
    if error < _ADDS_UP and not is_felt:
        return f"off by {error:.1e}"
    if not (system.is_force_field and (graphs.edge_axes or crossings(system))):
        raise NothingToTestError("it does not add up, but only a force field with a cutoff must")
    runs = one.contrast(two)

    def grows(value: Value) -> bool:
        """Whether it has twice the rows, or is twice as large."""
        alone, beside, *_ = runs.runs(value) or (np.zeros(1), np.zeros(1))
        return alone.shape != beside.shape or bool(
            alone.any() and difference(2 * alone, beside) < 1e-4
        )

    behind = [op.outputs[0] for op in ops_behind(runs.trace.outputs[system.energy_path])]
    ends = (v for v in behind if v.is_float and not grows(v) and any(map(grows, parents(v))))
    op = next((value.op for value in ends), None)
    return Finding(
        "not-additive",
        Severity.WARNING if is_felt or not system.forces else Severity.NOTE,
        f"two copies of a system, far apart, have the energy {energies[1]:.4g}, "
        f"and one alone has {energies[0]:.4g}",
        line_of(op, runs.trace, False) if op else None,
        fix="sum the atoms' energies, and apply biases, scales and norms to each atom on its own",
        evidence={"error": error},
        notes=("the forces on one copy change too",) * is_felt,
    )
