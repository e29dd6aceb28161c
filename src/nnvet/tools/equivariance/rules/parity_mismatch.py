"""A pseudovector or a pseudoscalar is used where a true one is needed."""

from nnvet.analysis.lineage import ancestors
from nnvet.model.findings import Label
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.natures import Nature
from nnvet.tools.equivariance.symmetry.walks import PSEUDO, birth, library_calls

_FIXES = {
    Nature.PSEUDOSCALAR: "use its square or its absolute value",
    Nature.PSEUDOVECTOR: "multiply it by a pseudoscalar, or cross it with a vector",
    Nature.VECTOR: "cross two vectors to get a pseudovector",
}


def match(breach: Breach) -> Diagnosis | None:
    if breach.family is not Family.MIRROR:
        return None
    behind = ancestors(*breach.moving, through=lambda one: breach.nature(one) is Nature.OTHER)
    suspects = [breach.value] if breach.blame.mistyped else behind
    fitting = _FIXES if breach.blame.mistyped else PSEUDO
    odd = next((value for value in suspects if breach.nature(value) in fitting), None)
    if odd is None:
        return None
    nature, maker = breach.nature(odd), birth(odd, breach.comparison).op
    if maker and any("irreps_out" in call.component.settings for call in library_calls(maker)):
        return None  # its parity was declared
    fix = f"{_FIXES[nature]}; if handedness should matter, test a group without mirrors"
    if breach.blame.mistyped:
        message = f"{breach.name} makes the output a {nature}: right under rotations, not mirrors"
        return Diagnosis("parity-mismatch", message, fix)
    message = f"{breach.name} mixes a {nature} with features that a mirror treats otherwise"
    span = maker.site.span if maker else None
    # A layer that expects scalars is right as it is: the mistake is what it was given.
    is_smuggled = odd not in breach.moving or bool(library_calls(breach.op))
    labels = (Label(span, f"a {nature}"),) if span and not is_smuggled else ()
    return Diagnosis("parity-mismatch", message, fix, maker if is_smuggled else None, labels=labels)
