"""Any other op at which a symmetry is lost."""

from nnvet.analysis.lineage import parents
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.latent import DECOMPOSITIONS
from nnvet.tools.equivariance.symmetry.natures import Nature

CODE = "broken-symmetry"
_LEARNED = (Kind.LINEAR, Kind.MATMUL, Kind.EINSUM)
_HOW = {
    **dict.fromkeys((Kind.INDEX, Kind.SPLIT), "takes some of the {} and leaves the others"),
    Kind.ASSIGN: "writes to some of the {} and not to the others",
    Kind.IMPORT: "brings back the result of outside code, which treats the {} unlike one another",
    Kind.LINEAR: "has a weight of its own for each of the {}",
    Kind.REDUCE: "reduces the {} as if they were unrelated numbers",
}


def describe(breach: Breach) -> Diagnosis:
    op, name = breach.op, breach.name
    if breach.blame.mistyped:
        nature = breach.nature(breach.value)
        found = "transforms in another way" if nature is Nature.OTHER else f"is {nature}"
        return Diagnosis(
            CODE,
            f"from {name} on, the output {found}, which is not what its word says",
            "build the output from features of the described kind, or correct the word",
        )
    if op.name in DECOMPOSITIONS:
        return Diagnosis(
            CODE,
            f"{name} gives each of its vectors an arbitrary sign, which later code depends on",
            "use the vectors only through even functions, or average over all their signs",
        )
    if op.kind is Kind.CONV and breach.group.moves_elements:
        return Diagnosis(
            CODE,
            f"the filters of {name} do not follow the {breach.family}s of {breach.group.name}",
            "use each filter in every pose of the group, and permute its input channels to match",
            in_settings=True,
        )
    if op.kind in _LEARNED and breach.mixes_components and not breach.group.moves_elements:
        # Three raw coordinates among scalars: the layer is right, and its input is not.
        joined = next(filter(None, map(breach.joined, breach.moving)), None)
        parts = filter(breach.comparison.moves, parents(joined)) if joined else ()
        is_raw = any(breach.nature(part) is Nature.VECTOR and part.shape[-1] <= 3 for part in parts)
        return Diagnosis(
            CODE,
            f"{name} weighs the components of non-scalar features one by one",
            "mix channels, never components; give plain layers only invariants, "
            "such as lengths and dot products",
            joined.op if joined and is_raw else None,
        )
    if breach.group.moves_elements:
        what, fix = "pixels or poses", "treat all pixels and poses alike, as a global mean does"
    else:
        what = "components"
        fix = "treat all components alike: use sums, dot and cross products, and invariant factors"
    if how := _how(breach):
        return Diagnosis(CODE, f"{name} {how.format(what)}", fix)
    message = f"takes operands that follow the {breach.family}, and gives a result that does not"
    return Diagnosis(CODE, f"{name} {message}", fix)


def _how(breach: Breach) -> str | None:
    op = breach.op
    if breach.family is Family.CUSTOM:
        return None
    if op.name in ("mul", "div") and len(breach.moving) == 1 and breach.fixed:
        return "gives each of the {} a factor of its own"
    if op.name in ("add", "sub") and len(breach.moving) == 2:
        return "combines the {} of two features that transform in different ways"
    return _HOW.get(op.kind)
