"""A result that depends on where the origin is."""

from nnvet.analysis.lineage import parents
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.comparison import Comparison
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.natures import Nature
from nnvet.tools.equivariance.symmetry.walks import age

CODE = "absolute-position"


def match(breach: Breach) -> Diagnosis | None:
    translation = breach.translation
    if translation is None:
        return None
    if breach.blame.mistyped and breach.family is Family.TRANSLATION:
        multiples = translation.multiples(breach.value)
        times = max(multiples, default=0)
        how = f"follows a translation {'up to ' * (len(multiples) > 1)}{times:.3g} times over"
        how = how if times else "ignores a translation"
        value, wanted = _first_uneven(breach.value, translation), breach.blame.wanted
        if wanted and wanted.kind != "point":
            value = _unscaled(value, translation)
        miscount = _miscount(value, translation, scalings=True) if times not in (0, 1) else None
        return Diagnosis(
            CODE,
            f"the output {how}, which its word does not allow",
            "a point is a position plus a displacement, or a mean with weights that sum to 1; "
            "a vector is a difference of positions",
            miscount.op if miscount else None,
        )
    points = [value for value in breach.parts() if breach.nature(value) is Nature.POINT]
    if not points and breach.family is not Family.TRANSLATION:
        return None
    miscount = next(filter(None, (_miscount(one, translation, False) for one in points)), None)
    if miscount and miscount.op:
        return Diagnosis(
            CODE,
            f"after {miscount.op.name} the positions do not cancel, "
            f"so {breach.name} depends on the origin",
            "subtract positions from one another, or average them with weights that sum to 1",
            miscount.op,
        )
    joined = next(filter(None, map(breach.joined, breach.moving)), None)
    return Diagnosis(
        CODE,
        f"{breach.name} reads absolute positions, so its result depends on the origin",
        "use differences of positions, or subtract their centroid first; "
        "give plain layers only invariants, such as distances",
        joined.op if joined else None,
    )


def _unscaled(value: Value, translation: Comparison) -> Value:
    """No constant factor makes positions cancel, so none is to blame where they do not."""
    while value.op and value.op.name in ("mul", "div", "neg") and len(value.op.inputs) == 1:
        if not value.op.inputs[0].op or translation.multiples(value.op.inputs[0]) == {1}:
            break
        value = value.op.inputs[0]
    return value


def _miscount(point: Value, translation: Comparison, scalings: bool) -> Value | None:
    """The op that gave positions the wrong weights. A mere change of units may be innocent."""
    change = _last_change(point, translation)
    if change is None or change.op is None:
        return None
    shifted = [one for one in parents(change) if translation.multiples(one)]
    if len(set(map(translation.multiples, shifted))) > 1:
        changes = (_last_change(one, translation) for one in shifted)
        return max(filter(None, changes), key=age, default=change)
    multiples = translation.multiples(change)
    is_sum = change.op.name in ("add", "sum") and multiples != {1}
    is_wrong = is_sum or len(multiples) > 1 or _meets_the_origin(change, translation)
    return change if scalings or is_wrong or _is_side_term(change, translation) else None


def _first_uneven(point: Value, translation: Comparison) -> Value:
    """Where points first follow a translation by unlike amounts, which no later sum evens out."""
    while point.op and point.op.kind is Kind.ELEMENTWISE and len(translation.multiples(point)) > 1:
        uneven = [one for one in parents(point) if len(translation.multiples(one)) > 1]
        if len(uneven) != 1:
            break
        point = uneven[0]
    return point


def _meets_the_origin(value: Value, translation: Comparison) -> bool:
    """Whether positions are taken from something that stays put, or listed along with it."""
    sources = parents(value)
    if value.op is None or len(sources) < 2:
        return False
    if value.op.name == "sub":
        return not translation.multiples(sources[0])
    stay = [one for one in sources if not translation.multiples(one)]
    return value.op.kind is Kind.CONCAT and any(one.shape[-1] == value.shape[-1] for one in stay)


def _is_side_term(value: Value, translation: Comparison) -> bool:
    """Whether scaled positions serve only as one term of a sum, unlike positions in new units."""
    readers = [op.name for op in translation.trace.ops.values() if value in op.inputs]
    return readers == ["add"]


def _last_change(point: Value, translation: Comparison) -> Value | None:
    """The value at which `point` began to follow a translation as many times over as it does."""
    multiples = translation.multiples(point)
    while point.op:
        same = (one for one in parents(point) if translation.multiples(one) == multiples)
        earlier = next(same, None)
        if earlier is None or _meets_the_origin(point, translation):
            return point
        point = earlier
    return None
