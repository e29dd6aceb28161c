"""An op that only moves elements put them where the next layer does not expect them."""

from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach


def match(breach: Breach) -> Diagnosis | None:
    blame, op = breach.blame, breach.op
    if not blame.misplaced:
        return None
    shapes = ", ".join(str(value.shape) for value in op.inputs)
    if blame.repair:
        fix = f"the symmetry holds {blame.repair.words}"
    elif op.kind is Kind.RESHAPE:
        fix = "a reshape never reorders: split or merge neighbouring axes only, and transpose apart"
    else:
        fix = "undo a sort with its inverse: result[order.argsort()]"
    return Diagnosis(
        "wrong-layout",
        f"{op.name} of {shapes} to {breach.value.shape} leaves elements in the wrong places "
        "for the code after it",
        fix,
    )
