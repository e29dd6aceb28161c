"""Something that does not turn is added to something that does."""

from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.repairs import harmful_bias


def match(breach: Breach) -> Diagnosis | None:
    if not breach.mixes_components or len(breach.moving) != 1:
        return None
    is_added = breach.op.name in ("add", "sub") and breach.value.shape != ()
    if not is_added and harmful_bias(breach.value, breach.comparison) is None:
        return None
    return Diagnosis(
        "bias-on-vectors",
        f"{breach.name} adds a bias to non-scalar features, and the bias does not turn with them",
        "drop the bias (bias=False), or add it to scalar channels only",
        in_settings=True,
        is_extra=True,
        setting=("bias", "False"),
    )
