"""Random numbers do not move with the input, although their distribution may be symmetric."""

from nnvet.model.findings import Severity
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach, is_draw

CODE = "random-draw"


def match(breach: Breach) -> Diagnosis | None:
    if breach.blame.mistyped or not (breach.draw or is_draw(breach.op)):
        return None
    op = breach.op
    if op.kind is Kind.DROPOUT and op.call and op.call.training is False:
        return Diagnosis(
            CODE,
            "dropout is active in eval mode, and its mask does not move with the input",
            "pass training=self.training, or use a Dropout layer",
            severity=Severity.WARNING,
            is_extra=True,
        )
    return Diagnosis(
        CODE,
        f"{breach.name} uses random numbers, so the symmetry can hold only in distribution, "
        "which was not checked",
        "pass the noise in as an argument with a word of its own, or test in eval mode",
        severity=Severity.NOTE,
        is_extra=True,
    )
