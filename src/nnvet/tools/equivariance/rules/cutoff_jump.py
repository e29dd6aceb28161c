"""The energy jumps when a pair of atoms crosses the cutoff."""

from collections.abc import Iterator

import numpy as np

from nnvet.analysis.trees import Array, Arrays, flatten
from nnvet.engine.capture import NothingToTestError
from nnvet.model.findings import Finding, Severity, Suspect
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import line_of
from nnvet.tools.equivariance.system import System

_STRETCH = 1.01
_HAIR = 1e-7  # a smooth energy changes by next to nothing over it
_JUMP = 0.1  # of the change that `_STRETCH` makes, or of an edge's effect well inside the cutoff
_MOST_CROSSINGS = 4


def check(system: System) -> Finding | str:
    def energy(scale: float) -> float:
        return system.energy(_scaled(system, scale))

    plain, found = energy(1), crossings(system)
    usual = max(abs(energy(scale) - plain) for scale in (_STRETCH, 1 / _STRETCH))
    for op, scale in found:
        jump = abs(energy(scale * (1 + _HAIR)) - energy(scale * (1 - _HAIR)))
        if jump > max(_JUMP * usual, system.bench.rounding * abs(plain)):
            return _finding(system, f"a pair crosses the cutoff of {op.name}", jump, op)
    if effect := _of_the_longest_edge(system):
        return _finding(system, "a pair enters the neighbour list", effect, None)
    if effect is None and not found:
        raise NothingToTestError("no cutoff was found")
    return "no jump where a pair crosses it"


def _scaled(system: System, scale: float) -> Arrays:
    """With the cell and the shifts, so that every distance grows alike."""
    words = system.bench.symmetry.inputs
    turning = [path for path, word in words.items() if word.kind in ("point", "vector")]
    return {p: a * scale if p in turning else a for p, a in system.bench.inputs.items()}


def crossings(system: System) -> list[tuple[Op, float]]:
    """The ops that compare distances with a constant, each with a scale that puts a pair on it."""
    if not any(_limits(op, system) for op in system.trace.ops.values()):
        return []
    runs = system.bench.contrast(system.bench.on(_scaled(system, _STRETCH)))
    found: dict[float, Op] = {}
    for op in runs.trace.ops.values():
        for limit in _limits(op, system):
            pairs = [runs.runs(one) for one in op.inputs if one.shape and one.is_float]
            pair = pairs[0] if op.kind is Kind.ELEMENTWISE and pairs else None
            if op.kind is not Kind.ELEMENTWISE:  # a compiled search for neighbours
                pair = [_distances(system), _STRETCH * _distances(system)]
            for scale in _scales(pair[0], pair[1], limit) if pair else ():
                found.setdefault(round(scale, 10), op)
    return [(op, scale) for scale, op in found.items()][:_MOST_CROSSINGS]


def _limits(op: Op, system: System) -> list[float]:
    is_search = op.kind in (Kind.OPAQUE, Kind.OTHER) and not any(v.is_float for v in op.outputs)
    if not (is_search or op.name in ("lt", "le", "gt", "ge")):
        return []
    numbers = (one.array if isinstance(one, Value) else one for one in flatten(op.operands))
    plain = (np.asarray(one) for one in numbers if isinstance(one, int | float | np.ndarray))
    return [float(one.max()) for one in plain if one.size == 1 and one.max() > 0]


def _scales(plain: Array, stretched: Array, limit: float) -> Iterator[float]:
    """For the nearest value on each side, if they are distances or their squares."""
    for power in (1, 2) if plain.shape == stretched.shape else ():
        values = plain[np.isclose(stretched, plain * _STRETCH**power, rtol=1e-5, atol=0)]
        for side in (values[values >= limit], values[(values < limit) & (values > limit / 9)]):
            if side.size and (nearest := side[abs(side - limit).argmin()]) < 9 * limit:
                yield float(limit / nearest) ** (1 / power)


def _distances(system: System) -> Array:
    """Between the nodes of one graph. Other pairs get 0."""
    positions, owners = system.positions, system.graphs.owners
    found = np.linalg.norm(positions[..., None, :] - positions[..., None, :, :], axis=-1)
    return np.asarray(found * (owners[:, None] == owners if system.graphs.is_found else 1))


def _of_the_longest_edge(system: System) -> float | None:
    """Its least effect, over the lengths that a given list's cutoff may have. 0 if slight."""
    graphs = system.graphs
    if not graphs.edge_axes or system.positions.shape[:-1] != graphs.owners.shape:
        return None
    lengths = system.edge_lengths(system.shifts.vectors if system.shifts else 0)
    absent = _distances(system)
    absent[*graphs.edges] = absent[*graphs.edges[::-1]] = 0
    gap = absent[absent > 0].min(initial=np.inf) / lengths.max()
    # Bonds leave a wide gap before the next pair, and nearest neighbours none; a crystal may too.
    if gap < 1 or (gap > 1.15 and not system.shifts):
        return None
    longest = lengths > lengths.max() * (1 - 1e-6)

    def effect(scale: float) -> float:
        inputs = _scaled(system, scale)
        return abs(system.energy(inputs) - system.energy(graphs.without_edges(inputs, longest)))

    usual, effects = effect(0.7), []
    for scale in np.geomspace(1, min(gap, 1.5), 5):
        effects.append(effect(scale))
        if effects[-1] <= _JUMP * usual:
            return 0
    return min(effects)


def _finding(system: System, when: str, jump: float, op: Op | None) -> Finding:
    sums = (one for one in system.trace.ops.values() if one.kind is Kind.SCATTER)
    spans = dict.fromkeys(span for one in sums if (span := one.site.span))
    return Finding(
        "cutoff-jump",
        Severity.WARNING if system.is_force_field else Severity.NOTE,
        f"the energy jumps by {jump:.2g} when {when}",
        line_of(op, system.trace, False) if op else None,
        fix="multiply each message, after its last bias, by an envelope that is 0 at the "
        "neighbour list's cutoff, and sum the messages with no division by their count",
        evidence={"jump": jump},
        suspects=tuple(Suspect(span, "the edges' messages are summed here") for span in spans),
    )
