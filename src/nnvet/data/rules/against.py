"""Columns that two files hold on different scales, from different origins, or in other places."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from nnvet.analysis.wording import listed
from nnvet.data.contract import Bounded, Derivative, Law, Motion, Range
from nnvet.data.rules.differences import (
    LEAST_FACTOR,
    Difference,
    Values,
    apart,
    are_few,
    difference,
    same_ends,
)
from nnvet.data.rules.laws import can_judge
from nnvet.data.rules.repairs import (
    MOST_COLUMNS_TO_SWAP,
    find_repairs,
    flipped_axis,
    swapped_columns,
)
from nnvet.data.rules.scales import UNITS_FIX
from nnvet.data.rules.words import between, number
from nnvet.data.tables import Summary
from nnvet.model.findings import Finding, Severity

_AGREEING = 3  # this many columns on one factor confirm each other
Differences = dict[str, Difference]
Pairs = Mapping[str, tuple[Values, Values]]


def compare_files(
    ours: Summary, theirs: Summary, motion: Motion | None
) -> tuple[list[Finding], list[str]]:
    """The findings, and the columns that differ but have too few values to tell why.

    `motion` is what `theirs` obeys.
    """
    laws = [law for law in _laws_in_any_unit(motion) if can_judge(law, ours)] if motion else []
    findings, sample = find_repairs(laws, ours.sample)
    repaired = {name for finding in findings for name in finding.evidence["columns"]}
    ours = replace(ours, sample=sample)
    pairs = {n: (Values(ours, n), Values(theirs, n)) for n in sample if n in theirs.sample}
    found = {name: one for name, pair in pairs.items() if (one := difference(*pair))}
    if swapped := _swapped(found, pairs):
        findings.append(swapped_columns(swapped, _ranges(swapped, ours, theirs)))
    negated = [name for name in found if name not in swapped and _is_negated(*pairs[name])]
    if negated:
        findings.append(flipped_axis(negated, _ranges(negated, ours, theirs)))
    found = {name: one for name, one in found.items() if name not in swapped + negated}
    found |= _rates_off(laws, ours, found)
    doubtful = []
    for group in _by_scale({name: one for name, one in found.items() if one.scale != 1}):
        if len(group) < _AGREEING:
            doubtful += [name for name, one in group.items() if not one.certain]
            group = {name: one for name, one in group.items() if one.certain}
        else:
            group |= _followers(group, {n: pairs[n] for n in pairs if n not in [*found, *swapped]})
        if group:
            findings.append(_unit_mismatch(group, ours, theirs))
    # Undoing a flip leaves the origin open.
    if shifted := {n: one for n, one in found.items() if one.scale == 1 and n not in repaired}:
        findings.append(_shifted_origin(shifted, ours, theirs))
    return findings, doubtful


def _laws_in_any_unit(motion: Motion) -> list[Law]:
    def direction(name: str) -> Bounded:
        usual = float(np.median(motion.accelerations[name]))
        return Bounded(
            name=f"the trend of {name}",
            columns=(name,),
            unit="",
            range=Range(high=-0.5) if usual < 0 else Range(low=0.5),
            measure=lambda sample: np.sign(motion.clock.rate(sample[name], sample)),
            outliers=0.3,
            formula=f"sign(d({name}))",
        )

    return [*motion.derivatives, *map(direction, motion.accelerations)]


def _swapped(found: Differences, pairs: Pairs) -> list[str]:
    """Pairs of columns, each of which is like the other's namesake."""
    names = [name for name, one in found.items() if one.certain]
    swapped: list[str] = []
    for one, other in combinations(names if len(names) <= MOST_COLUMNS_TO_SWAP else (), 2):
        crossed = [(pairs[one][0], pairs[other][1]), (pairs[other][0], pairs[one][1])]
        is_free = one not in swapped and other not in swapped
        if is_free and all(_looks_same(*pair) for pair in crossed):
            swapped += [one, other]
    return swapped


def _looks_same(ours: Values, theirs: Values) -> bool:
    return not apart(ours.size / theirs.size) and not difference(ours, theirs)


def _is_negated(ours: Values, theirs: Values) -> bool:
    """A shift that put both ends of a column just where its mirror image lies would be a fluke."""
    return not are_few(ours, theirs) and same_ends(-ours.sorted[::-1], theirs.sorted)


def _rates_off(laws: list[Law], ours: Summary, found: Differences) -> Differences:
    """Rates that are a fixed multiple of what their positions give, with nothing else to blame."""
    rates = {}
    for law in laws:
        if isinstance(law, Derivative) and found.keys().isdisjoint([law.of, law.clock.column]):
            ratios = law.values(ours.sample)
            scale = float(np.median(ratios))
            if scale > 0 and apart(scale, 1.2) and law.admits(ratios / scale):
                rates[law.name] = Difference(scale)
    return rates


def _by_scale(differences: Differences) -> Iterator[Differences]:
    groups: list[Differences] = []
    last = Difference(math.inf)
    for name, one in sorted(differences.items(), key=lambda item: item[1].scale):
        # Estimates scatter, and two large factors are more likely one than two small ones.
        is_large = apart(one.scale, 10) and apart(last.scale, 10)
        reach = 3 if not (one.certain and last.certain) else 2.2 if is_large else LEAST_FACTOR
        if not groups or apart(one.scale / last.scale, reach):
            groups.append({})
        groups[-1][name] = last = one
    yield from sorted(groups, key=len, reverse=True)


def _scale(group: Differences) -> float:
    return float(np.median([one.scale for one in group.values()]))


def _followers(group: Differences, others: Pairs) -> Differences:
    """Columns that prove nothing alone, but are off by about the factor that others have shown."""
    scale = _scale(group)
    reach = max(scale, 1 / scale) ** (1 / 3)
    sizes = {
        n: a.size / b.size for n, (a, b) in others.items() if a.sorted.any() and b.sorted.any()
    }
    return {
        name: Difference(size) for name, size in sizes.items() if not apart(size / scale, reach)
    }


def _unit_mismatch(group: Differences, ours: Summary, theirs: Summary) -> Finding:
    names = [name for name in ours.columns if name in group]
    scale = _scale(group)
    factor, direction = (scale, "larger") if scale > 1 else (1 / scale, "smaller")
    notes = _ranges(names, ours, theirs)
    if shifted := [name for name in names if group[name].shift]:
        notes.append(f"the origin of {listed(shifted)} differs too")
    return Finding(
        "unit-mismatch",
        Severity.ERROR,
        f"values of {listed(names, most=12)} are about {number(factor, 2)} times {direction} "
        f"than in {theirs.file}",
        notes=tuple(notes),
        evidence={"factor": factor, "columns": names},
        fix=UNITS_FIX,
    )


def _shifted_origin(shifted: Differences, ours: Summary, theirs: Summary) -> Finding:
    shifts = listed(f"{name} by about {number(one.shift, 2)}" for name, one in shifted.items())
    return Finding(
        "shifted-origin",
        Severity.ERROR,
        f"the origin differs from that in {theirs.file}: {shifts}",
        notes=tuple(_ranges(list(shifted), ours, theirs)),
        evidence={"columns": list(shifted), "offsets": [one.shift for one in shifted.values()]},
        fix="measure both files from one origin, such as the corner or the centre of the scene",
    )


def _ranges(names: list[str], ours: Summary, theirs: Summary) -> list[str]:
    def span(summary: Summary, name: str) -> str:
        return between(summary.columns[name].low or 0, summary.columns[name].high or 0)

    return [f"{name} is {span(ours, name)} here, {span(theirs, name)} there" for name in names[:4]]
