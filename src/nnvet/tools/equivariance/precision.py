"""Tells rounding from structure, by running the model in float64 as well as in its own dtype."""

from nnvet.analysis.distance import difference
from nnvet.analysis.trees import Path
from nnvet.model.errors import InputError
from nnvet.model.findings import Finding
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.rules.precision_loss import lost_digits
from nnvet.tools.equivariance.symmetry.groups import Transform

_EXPLAINED = 30  # an error is explained by another that is within this factor of it


def widened(own: Bench) -> Bench:
    """The bench in float64, where rounding cannot pass for a fault, if the model allows it."""
    if own.subject.noise > own.rounding:
        raise InputError("the model gives different outputs for the same input and the same seed")
    wide = own.having(float64=True)
    try:
        return wide if wide.outputs.keys() == own.outputs.keys() else own
    except Exception:  # a kernel or a scripted part may exist in one dtype only
        return own


def rounding_fault(own: Bench, wide: Bench, transform: Transform, path: Path) -> Finding | None:
    """The step that spoils this output in the model's own dtype, if any step does."""
    error = own.errors(transform)[path]
    if error <= max(own.rounding, _EXPLAINED * max(wide.errors(transform).values())):
        return None
    moved = own.symmetry.move_inputs(transform, own.inputs)
    stored = own.subject.map_inputs(lambda *args: args, moved, float64=False)
    # No model can be more exact than its rounded input allows.
    if error < _EXPLAINED * difference(wide.run(moved)[path], wide.run(stored)[path]):
        return None
    runs = own.on(stored).contrast(wide.on(stored))
    return lost_digits(runs, own.compare(transform), runs.trace.outputs[path], error, own.dtype)
