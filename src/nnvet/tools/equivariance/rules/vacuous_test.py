"""An output that never changes passes every test of symmetry."""

from nnvet.analysis.lineage import ancestors, parents
from nnvet.model.findings import Finding, Severity
from nnvet.model.graph import Value
from nnvet.tools.equivariance.rules._diagnosis import line_of
from nnvet.tools.equivariance.symmetry.comparison import Comparison

CODE = "vacuous-test"


def constant_output(words: str, output: Value, runs: Comparison, severity: Severity) -> Finding:
    """`runs` has traces on different inputs."""
    constants = ancestors(output, through=lambda value: not runs.moves(value))
    ends = (v.op for v in constants if not runs.moves(v) and any(map(runs.moves, parents(v))))
    op = next(ends, None)
    return Finding(
        CODE,
        severity,
        f"{words}, so testing it proves nothing",
        line_of(op, runs.trace, False) if op else None,
        fix="test with weights and inputs for which the output varies",
        notes=(f"the input's influence ends at {op.name}",) if op else (),
    )
