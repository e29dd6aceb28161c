"""The outputs are equivariant, but their gradients are not."""

from nnvet.model.findings import Finding, Severity
from nnvet.tools.equivariance.rules._diagnosis import line_of
from nnvet.tools.equivariance.symmetry.comparison import Comparison


def broken_gradient(error: float, runs: Comparison) -> Finding:
    """Cutting the gradient of some components and not of others is the one cause on record."""
    cuts = (op for op in runs.trace.ops.values() if op.name == "detach" and op.outputs)
    op = next((op for op in cuts if runs.error(op.outputs[0]) > runs.tolerance), None)
    return Finding(
        "gradient-symmetry",
        # Without a line, the model may be equivariant only on inputs that meet some constraint.
        Severity.WARNING if op else Severity.NOTE,
        f"the outputs follow {runs.transform.label}, but their gradients are off by {error:.2g}",
        line_of(op, runs.trace, False) if op else None,
        fix="detach all the components of a feature or none, and check any custom backward pass",
        evidence={"error": error},
    )
