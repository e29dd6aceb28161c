"""One graph of a batch changes the result of another."""

import numpy as np

from nnvet.analysis.distance import finite_numbers, largest, size_of
from nnvet.analysis.lineage import ancestors, parents
from nnvet.analysis.trees import Array, Arrays, path_text
from nnvet.engine.capture import NothingToTestError
from nnvet.model.findings import Finding, Severity
from nnvet.model.graph import Value
from nnvet.tools.equivariance.rules._diagnosis import line_of
from nnvet.tools.equivariance.symmetry.walks import age, public_layer
from nnvet.tools.equivariance.system import System

_SHARED = 1e-3  # of a graph's effect on itself; an epsilon beside a batch's maximum leaves less
_CHOOSING = ("lt", "le", "gt", "ge", "topk", "argsort", "sort")


def check(system: System) -> Finding | str:
    bench, graphs = system.bench, system.graphs
    if graphs.count < 2:
        raise NothingToTestError("the batch holds one graph")
    others = [bench.on(_nudged(system, is_first)) for is_first in (True, False)]

    def shared(runs: list[Array] | None) -> float:
        """How much an element changes both with the first graph and with the rest."""
        if not runs or len({one.shape for one in runs}) > 1:
            return 0
        plain, *changed = map(finite_numbers, runs[:3])
        changes = [abs(one - plain) for one in changed]
        both = largest(np.minimum(*changes))
        return (
            both / max(map(largest, changes)) if both > bench.rounding / 5 * size_of(plain) else 0
        )

    rows = [path for path, array in bench.outputs.items() if array.ndim and len(array) > 1]
    errors = {p: shared([one.outputs[p] for one in (bench, *others)]) for p in rows}
    if all(np.array_equal(bench.outputs[p], one.outputs[p]) for p in rows for one in others):
        raise NothingToTestError("no output for each graph changes with the inputs' real numbers")
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] < _SHARED:
        return f"at most {errors[worst]:.1e} among {graphs.count} graphs"
    runs = bench.contrast(*others)

    def is_mixed(value: Value) -> bool:
        return shared(runs.runs(value)) > _SHARED**2

    mixed = list(filter(is_mixed, ancestors(runs.trace.outputs[worst], through=is_mixed)))
    op = min(mixed, key=age).op
    # Distances between all nodes are harmless, if the choice of neighbours heeds the graphs.
    behind = sorted(ancestors(runs.trace.outputs[worst]), key=age)
    choices = (v for v in behind if v.op and v.op.name in _CHOOSING and is_mixed(parents(v)[0]))
    choice = next(
        (v.op for v in choices if parents(v)[0].shape.count(len(graphs.owners)) > 1), None
    )
    op = choice or op
    layer = op and public_layer(op)
    if layer and "BatchNorm" in layer.type and "other_mode" not in bench.settings:
        raise NothingToTestError("a batch norm mixes the graphs, and its mode cannot be switched")
    name = layer.type if layer and not layer.is_users else op.name if op else "the model"
    return Finding(
        "graphs-interact",
        Severity.ERROR,
        f"{name} {'picks neighbours from' if choice else 'mixes'} different graphs of the batch",
        line_of(op, runs.trace, False) if op else None,
        fix="reduce, normalise and find neighbours within each graph, by the batch vector",
        evidence={"error": errors[worst]},
        notes=(
            f"a change to one graph moves {path_text('output', worst)} of another "
            f"by {errors[worst]:.2g} of what it moves its own",
        ),
    )


def _nudged(system: System, is_first: bool) -> Arrays:
    """So slightly that the neighbours stay the same."""
    inputs, random = dict(system.bench.inputs), np.random.default_rng(0)
    share = 1e-4 if system.bench.dtype == "float64" else 1e-2
    for path, array in system.uses.used.items():
        owners = system.graphs.owners_of(array)
        if (
            array.dtype.kind == "f"
            and owners is not None
            and len(owners) > 3 * system.graphs.count - 3
        ):
            noise = random.uniform(-share, share, array.shape)
            inputs[path] = array * (1 + (noise.T * ((owners == 0) == is_first)).T)
    return inputs
