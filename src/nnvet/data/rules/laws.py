"""Holds a file to its contract's ranges and laws, and gives the reason where it fails."""

from collections.abc import Iterator

import numpy as np

from nnvet.data.contract import Bounded, Contract, Derivative, Law
from nnvet.data.rules.repairs import find_repairs
from nnvet.data.rules.scales import find_rescalings, unit_mismatch
from nnvet.data.rules.words import allowed, between, breach
from nnvet.data.tables import Sample, Summary
from nnvet.model.findings import Finding, Severity


def can_judge(law: Law, summary: Summary) -> bool:
    try:
        return law.values(summary.sample).size > 0
    except (KeyError, ValueError):  # a column is absent, or has other rows than the rest
        return False


def check_laws(laws: list[Law], summary: Summary, contract: Contract) -> Iterator[Finding]:
    findings, sample = find_repairs(laws, summary.sample)
    holding = [law for law in laws if law.holds(sample)]
    broken = [law for law in laws if law not in holding]
    for group in find_rescalings(broken, sample, contract.own_units):
        findings.append(unit_mismatch(group, sample, holding))
        divisors = group.divisors(holding)
        sample = {name: rows / divisors.get(name, 1) for name, rows in sample.items()}
        laws = [law for law in laws if law not in group.too_large]
    # Screen coordinates are both in other units and upside down.
    repairs, sample = find_repairs(laws, sample) if findings else ([], sample)
    findings += repairs
    yield from findings
    explained = {name for finding in findings for name in finding.evidence["columns"]}
    broken = [law for law in laws if not law.holds(sample)]
    yield from (_derivative_mismatch(law, sample) for law in broken if isinstance(law, Derivative))
    formulas = [law for law in broken if isinstance(law, Bounded) and law.formula]
    outside = [(law.columns, breach(law, sample)) for law in formulas]
    outside += _columns_outside(summary, contract, explained)
    if outside:
        first, *rest = (words for _, words in outside)
        columns = dict.fromkeys(name for names, _ in outside for name in names)
        yield Finding(
            "out-of-range",
            Severity.ERROR,
            first,
            notes=tuple(rest),
            evidence={"columns": list(columns)},
            fix="look at the rows at the extremes; mend them, or widen the range if they are right",
        )


def _derivative_mismatch(law: Derivative, sample: Sample) -> Finding:
    error = np.median(abs(law.values(sample) - 1))
    return Finding(
        "derivative-mismatch",
        Severity.ERROR,
        breach(law, sample),
        notes=(f"the usual error is {error:.0%}, and the tolerance is {law.tolerance:.0%}",),
        evidence={"columns": list(law.columns)},
        fix="check the order of rows and columns; for noisy measurements, raise the tolerance",
    )


def _columns_outside(
    summary: Summary, contract: Contract, explained: set[str]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """By the whole file's extremes, which the sample may have missed."""
    for name, terms in contract.columns.items():
        column = summary.columns.get(name)
        if name in explained or not column or column.low is None or column.high is None:
            continue
        if terms.range.excludes(np.array([column.low, column.high])).any():
            seen = between(column.low, column.high, digits=6)
            yield (name,), f"{name} is {seen}, but should be {allowed(terms.range, terms.unit)}"
