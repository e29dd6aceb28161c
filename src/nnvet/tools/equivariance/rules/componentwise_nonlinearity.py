"""A nonlinear function of each component on its own."""

from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.natures import Nature

_ARITHMETIC = ("add", "sub", "mul", "div")
_TOWARDS_LENGTHS = ("abs", "pow", "square")
_UNLISTED = ("softmax", "log_softmax", "prelu", "rrelu", "tanhshrink", "softshrink", "hardshrink")


def match(breach: Breach) -> Diagnosis | None:
    op = breach.op
    is_pointwise = op.kind is Kind.ELEMENTWISE and op.name not in _ARITHMETIC
    if not breach.mixes_components or not (is_pointwise or op.name in _UNLISTED):
        return None
    if list(map(breach.nature, breach.moving)) == [Nature.PSEUDOSCALAR]:
        return Diagnosis(
            "parity-mismatch",
            f"{breach.name} is neither even nor odd, and a mirror flips the sign of its input",
            "give pseudoscalars an even function, such as abs, or an odd one, such as tanh",
        )
    return Diagnosis(
        "componentwise-nonlinearity",
        f"{breach.name} acts on each component of non-scalar features on its own",
        "apply it to an invariant and scale the vector by that, as in v * sigmoid(norm(v) + b); "
        "for irreps, use e3nn.nn.Gate. relu(norm) * v / norm is only the identity",
        is_extra=op.name not in _TOWARDS_LENGTHS,
    )
