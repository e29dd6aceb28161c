"""Statistics that are taken over single components, or across them."""

from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.natures import Nature

_STATISTICS = ("mean", "std", "var", "std_mean", "var_mean", "normalize", "standardize", "moments")


def match(breach: Breach) -> Diagnosis | None:
    op, name = breach.op, breach.name
    is_norm = op.kind is Kind.NORM or op.name in _STATISTICS or "Norm" in name
    if breach.blame.mistyped or not is_norm:
        return None
    if breach.group.moves_elements:
        message = f"{name} gives elements that the group exchanges different statistics or weights"
        fix = "share the statistics and the weights among all the elements that the group exchanges"
    elif breach.family is Family.TRANSLATION:
        return None
    elif op.name == "mean" and not breach.layer and breach.nature(op.inputs[0]) is Nature.POINT:
        message = "mean averages x, y and z together, where a centroid keeps them apart"
        fix = "take the mean over the axis of the points only"
    else:
        batchwise = op.name == "batch_norm" or "Batch" in name
        how = "one by one, with the batch's statistics" if batchwise else "as if they were scalars"
        message = f"{name} normalises the components of non-scalar features {how}"
        fix = (
            "divide by an invariant norm, such as the root mean square of the vectors' lengths, "
            "with no shift; for irreps, use e3nn.nn.BatchNorm. LayerNorm and InstanceNorm break "
            "vectors too"
        )
    return Diagnosis(
        "norm-across-components", message, fix, in_settings=True, is_extra=op.kind is Kind.NORM
    )
