"""An op that reads a set as a sequence."""

from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family

_HOW = {
    Kind.INDEX: "picks members of the set by their place",
    Kind.SPLIT: "picks members of the set by their place",
    Kind.LINEAR: "has a weight of its own for each place in the set",
    Kind.CONV: "treats members that are listed together as neighbours",
    Kind.POOL: "treats members that are listed together as neighbours",
    Kind.RECURRENT: "reads the set as a sequence",
    Kind.ATTENTION: "has a mask, a bias or an axis order that ties it to places in the set",
    Kind.ASSIGN: "keeps whichever write comes last, or writes to a fixed place",
}


def match(breach: Breach) -> Diagnosis | None:
    if breach.family is not Family.PERMUTATION:
        return None
    if breach.blame.mistyped:
        return Diagnosis(
            "order-dependence",
            f"from {breach.name} on, the members are not in the order that the output's word says",
            "undo a sort with its inverse, result[order.argsort()], before returning",
        )
    return Diagnosis(
        "order-dependence",
        f"{breach.name} {_HOW.get(breach.op.kind, 'depends on the order of the set')}",
        "treat every member alike, and combine members by a sum, a mean, a maximum or attention",
    )
