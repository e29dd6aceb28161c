"""The model layer by layer: a table of errors, and the failing layer on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from nnvet.analysis.distance import difference
from nnvet.analysis.lineage import enclosing_calls, ops_behind
from nnvet.analysis.trees import Array
from nnvet.model.figures import Table
from nnvet.model.graph import Call, Op
from nnvet.source.text import where
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.comparison import Comparison
from nnvet.tools.equivariance.symmetry.measures import unsoundness
from nnvet.tools.equivariance.symmetry.walks import is_public, public_layer

_ROWS_BEFORE, _ROWS_AFTER = 14, 5


@dataclass(frozen=True)
class Row:
    """The ops that one line ran in one layer, and the error of their result."""

    layer: str
    line: str
    ops: list[Op]
    error: float


@dataclass(frozen=True)
class Isolated:
    name: str
    source: str  # text that gets the layer from `model`
    inputs: list[list[Array]]  # its arguments on x, a.x, g.x and g.a.x
    settings: Mapping[str, bool]
    error: float


def rows_of(comparisons: Sequence[Comparison]) -> list[Row]:
    def place(op: Op) -> tuple[str, str]:
        layer = public_layer(op)
        return f"{layer.path} {layer.type}".strip() if layer else "", where(op.site.span)

    rows = []
    for (layer, line), group in groupby(ops_behind(*comparisons[0].trace.outputs.values()), place):
        ops = list(group)
        error = max(one.error(value) for one in comparisons for value in ops[-1].outputs)
        rows.append(Row(layer, line, ops, error))
    return rows


def table_of(rows: list[Row], blamed: Op) -> Table:
    at = max((n for n, row in enumerate(rows) if row.ops[0].number <= blamed.number), default=0)
    first = max(at - _ROWS_BEFORE, 0)
    shown = rows[first : at + _ROWS_AFTER + 1]
    cells = [
        (row.line, row.layer, row.ops[-1].name, f"{row.error:.1e}", "<-" * (row is rows[at]))
        for row in shown
    ]
    title = f"Error after each step ({first + 1} to {first + len(shown)} of {len(rows)})"
    return Table(title, ("line", "layer", "last op", "error", ""), cells)


def isolate(breach: Breach, bench: Bench) -> Isolated | None:
    """The smallest layer around the op that fails again when it is run alone."""
    calls = (c for c in enclosing_calls(breach.op.call) if c.component.path and is_public(c))
    return next(filter(None, (_alone(call, breach.comparison, bench) for call in calls)), None)


def _alone(call: Call, comparison: Comparison, bench: Bench) -> Isolated | None:
    arguments = [comparison.runs(value) for value in call.inputs.values()]
    recorded = next(map(comparison.runs, call.outputs.values()), None)
    is_fair = all(comparison.error(value) < comparison.tolerance for value in call.inputs.values())
    layer = bench.subject.layer(call) if is_fair and all(arguments) else None
    if layer is None or recorded is None:
        return None
    subject, source = layer
    inputs = [list(arrays) for arrays in zip(*filter(None, arguments), strict=True)]
    try:
        trees = (dict(zip(subject.inputs, arrays, strict=True)) for arrays in inputs)
        alone = replace(bench, subject=subject, replacements=())
        results = [next(iter(alone.run(tree).values())) for tree in trees]
    except Exception:  # it needs more than its arrays
        return None
    error = unsoundness(results, comparison.transform)
    if difference(results[0], recorded[0]) > 1e-3 or error < comparison.tolerance:
        return None
    return Isolated(call.component.path, source, inputs, bench.settings, error)
