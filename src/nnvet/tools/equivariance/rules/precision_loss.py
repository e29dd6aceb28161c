"""Digits lost to a narrow dtype, or to arithmetic that float64 would have survived."""

from itertools import pairwise

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.lineage import parents
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis, line_of
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.comparison import Comparison

CODE = "precision-loss"
_KEEP_WIDE = "keep features that the group acts on in full precision; narrow only invariant ones"
_WIDTHS = ("bfloat16", "float16", "float32", "float64")
_NOTABLE, _HARMFUL = 1e-4, 3e-4
# With the ops at which the result of one, still too small to be seen, may first show.
_MAGNIFYING = ("div", "sqrt", "rsqrt", "pow", "log", "acos", "normalize", "add", "sub", "mul")
_JUMP = 30  # rounding alone does not multiply an error by this much in one op


def match(breach: Breach) -> Diagnosis | None:
    op = breach.op
    if op.kind is Kind.CAST and breach.value.is_float:
        what = f"the cast to {breach.value.dtype}"
    elif op.name in ("round", "floor", "ceil", "trunc") or op.kind is Kind.CAST:
        what = op.name
    else:
        return None
    return Diagnosis(
        CODE,
        f"{what} rounds each component on its own, and a transformed input rounds differently",
        _KEEP_WIDE,
        is_extra=True,
    )


def match_magnified(breach: Breach) -> Diagnosis | None:
    """Operands that agree up to rounding give a result that is a little off."""
    if not breach.blame.is_faint or breach.moving or breach.op.name not in _MAGNIFYING:
        return None
    return Diagnosis(
        CODE,
        f"from {breach.name} on, the result depends on rounding, which is magnified near 0",
        "take no root or direction of what is 0 by symmetry, or give it a larger epsilon",
    )


def _only_at_zeros(value: Value, runs: Comparison) -> bool:
    """A root magnifies rounding at zero, as on the diagonal of a matrix of distances."""
    arrays = runs.runs(value)
    if arrays is None or arrays[0].shape != arrays[1].shape:
        return False
    narrow, exact, *_ = arrays
    away = abs(exact) > 0.01 * size_of(exact)
    loss = difference(narrow[away], exact[away])
    return loss < min(runs.tolerance, difference(narrow, exact) / _JUMP)


def lost_digits(
    runs: Comparison, moved: Comparison, output: Value, error: float, dtype: str
) -> Finding | None:
    """`runs` has a trace in the model's `dtype`, then one in float64. `moved` has a transform."""

    def loss(value: Value) -> float:
        arrays = runs.runs(value)
        return difference(arrays[0], arrays[1]) if arrays else 0

    path = [output]
    while parents(path[0]):
        path.insert(0, max(parents(path[0]), key=loss))
    jumps = [loss(new) / max(loss(old), runs.noise / 30) for old, new in pairwise(path)]
    steps = zip(path[1:], jumps, strict=True)
    worst = next((value for value, jump in steps if jump >= max(_JUMP, max(jumps) / 30)), None)
    op = worst.op if worst else None
    cause = line_of(op, runs.trace, False) if op else None
    where = f"{op.name} loses the digits" if op else "no single op loses the digits"
    is_harmful = worst is not None and error > _HARMFUL and not _only_at_zeros(worst, runs)
    fix = "subtract before squaring, centre the coordinates, or do this step in a wider dtype"
    if worst and worst.dtype in _WIDTHS[: _WIDTHS.index(dtype)]:
        # Narrowing an invariant does no harm, although a last digit may fall the other way.
        twins = (moved.trace.by_site.get(k) for k, one in runs.trace.by_site.items() if one is op)
        is_harmful = any(moved.moves(value) for twin in twins if twin for value in twin.inputs)
        where, fix = f"{where} in {worst.dtype}", _KEEP_WIDE
    if not is_harmful and error < _NOTABLE:
        return None
    return Finding(
        CODE,
        Severity.WARNING if is_harmful else Severity.NOTE,
        f"the symmetry holds with every step in float64, but is off by {error:.2g} as the "
        f"{dtype} model runs: {where}",
        cause,
        fix=fix,
        evidence={"error": error, "dtype": dtype},
        labels=(Label(cause, f"{loss(worst):.1g} from float64"),) if cause and worst else (),
    )
