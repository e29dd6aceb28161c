"""A random mask with one draw for each component of a vector."""

from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach


def match(breach: Breach) -> Diagnosis | None:
    op = breach.op
    if not breach.mixes_components or breach.group.moves_elements:
        return None
    is_masking = op.name in ("mul", "where", "masked_fill") and breach.draw
    if op.kind is not Kind.DROPOUT and not is_masking:
        return None
    return Diagnosis(
        "componentwise-dropout",
        f"{breach.name} drops single components of non-scalar features, which turns them",
        "drop whole vectors: draw one mask value for each vector, and broadcast it over the "
        "components; for irreps, use e3nn.nn.Dropout",
        in_settings=True,
        is_extra=True,
    )
