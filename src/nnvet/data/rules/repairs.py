"""Swapped columns and flipped axes, confirmed by undoing them and seeing broken laws hold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from nnvet.analysis.wording import listed
from nnvet.data.contract import Bounded, Derivative, Law
from nnvet.data.rules.words import breach
from nnvet.data.tables import Floats, Sample, finite, thinned
from nnvet.model.findings import Finding, Severity

MOST_COLUMNS_TO_SWAP = 60  # each pair is tried, so the time grows as the square


@dataclass(frozen=True)
class _Repair:
    is_swap: bool
    changes: Sample  # swapped columns come in pairs


@dataclass(frozen=True)
class _Found:
    repair: _Repair
    rivals: list[_Repair]  # others that mend the same laws
    breaches: list[str]


def find_repairs(laws: Sequence[Law], whole: Sample) -> tuple[list[Finding], Sample]:
    """The findings, and the sample as it would be without them."""
    found = []
    sample = thinned(whole)
    rates = {law.of: law.name for law in laws if isinstance(law, Derivative)}
    broken = {law for law in laws if not law.holds(sample)}
    for law in laws:
        if law not in broken:
            continue
        tried = [
            (_mended(repair, law, laws, broken, sample), number, repair)
            for number, repair in enumerate(_candidates(law, rates, sample))
        ]
        tried.sort(key=lambda one: (-len(one[0]), len(one[2].changes)))
        if tried and tried[0][0]:
            mended, number, repair = tried[0]
            rivals = [other for same, _, other in tried[1:] if same == mended]
            found.append(_Found(repair, rivals, [breach(one, whole) for one in mended]))
            broken -= set(mended)
            whole = {**whole, **next(islice(_candidates(law, rates, whole), number, None)).changes}
            sample = thinned(whole)
    kinds = ([one for one in found if one.repair.is_swap is is_swap] for is_swap in (True, False))
    return [_finding(kind) for kind in kinds if kind], whole


def swapped_columns(names: list[str], notes: Iterable[str]) -> Finding:
    """`names` come in pairs."""
    return Finding(
        "swapped-columns",
        Severity.ERROR,
        _claim(names, is_swap=True),
        notes=tuple(notes),
        evidence={"columns": names},
        fix="put the values under their own names where they are written",
    )


def flipped_axis(names: list[str], notes: Iterable[str]) -> Finding:
    return Finding(
        "flipped-axis",
        Severity.ERROR,
        _claim(names, is_swap=False),
        notes=tuple(notes),
        evidence={"columns": names},
        fix="count the axis one way throughout: y -> height - y, vy -> -vy",
    )


def _candidates(law: Law, rates: dict[str, str], sample: Sample) -> Iterator[_Repair]:
    """Each for one column, and for a position together with its rate."""
    positions = {rate: position for position, rate in rates.items()}

    def family(name: str) -> list[str]:
        if name in positions:
            return [positions[name], name]
        return [name, rates[name]] if name in rates else [name]

    for name in law.columns:
        for first, *rest in ([name], family(name)):
            for flipped in (-sample[first], _mirrored(sample[first])):
                yield _Repair(False, {first: flipped, **{one: -sample[one] for one in rest}})
        for other in sample if len(sample) <= MOST_COLUMNS_TO_SWAP else ():
            for these, those in (([name], [other]), (family(name), family(other))):
                alike = len(these) == len(those) and sample[name].shape == sample[other].shape
                if alike and set(these).isdisjoint(those):
                    changes: dict[str, Floats] = {}
                    for one, another in zip(these, those, strict=True):
                        changes |= {one: sample[another], another: sample[one]}
                    yield _Repair(True, changes)


def _mirrored(rows: Floats) -> Floats:
    """As screen coordinates are: the same range, counted from its other end."""
    values = finite(rows[0])
    return values.min() + values.max() - rows if values.size else rows


def _mended(
    repair: _Repair, target: Law, laws: Sequence[Law], broken: set[Law], sample: Sample
) -> list[Law]:
    """The laws that `repair` mends; none unless it mends `target` and breaks nothing."""
    repaired = {**sample, **repair.changes}
    if not target.holds(repaired):
        return []
    touched = [law for law in laws if not repair.changes.keys().isdisjoint(law.columns)]
    holding = [law for law in touched if law.holds(repaired)]
    if any(law not in broken and law not in holding for law in touched):
        return []
    mended = [law for law in holding if law in broken]
    if len(mended) > 1 or isinstance(target, Derivative):
        return mended
    # Any column might happen to fit one range, and a mirror only moves a skewed column's tail.
    if repair.is_swap:
        return mended if _is_still(target, sample) else []
    has_tail = not target.formula and target.range.excludes(target.values(repaired)).any()
    return [] if has_tail else mended


def _is_still(law: Bounded, sample: Sample) -> bool:
    """Whether a formula gives about nothing, as gravity does along the wrong axis."""
    size = min(abs(law.range.low), abs(law.range.high))
    return bool(law.formula) and bool((abs(law.values(sample)) < 1e-3 * size).mean() > 0.5)


def _finding(found: list[_Found]) -> Finding:
    is_swap = found[0].repair.is_swap
    notes = [
        *(breach for one in found for breach in one.breaches),
        "with that undone, the data fits",
    ]
    certain: list[str] = []
    choices, suspects = [], []
    for one in found:
        options = {
            (option.is_swap, frozenset(option.changes)): _claim([*option.changes], option.is_swap)
            for option in (one.repair, *one.rivals)
            if len(option.changes) == len(one.repair.changes)
        }
        if len(options) == 1:
            certain += one.repair.changes
        else:  # the numbers cannot tell which of two columns that disagree is the wrong one
            choices.append(f"either {' or '.join(options.values())}")
            suspects += [name for _, names in options for name in sorted(names)]
    finding = (swapped_columns if is_swap else flipped_axis)(certain, notes)
    finding.message = "; ".join([finding.message] * bool(certain) + choices)
    finding.evidence["columns"] = list(dict.fromkeys(certain + suspects))
    return finding


def _claim(names: list[str], is_swap: bool) -> str:
    if is_swap:
        pairs = zip(names[::2], names[1::2], strict=True)
        return listed(f"{one} is swapped with {other}" for one, other in pairs)
    return f"the axis of {listed(names)} is flipped"
