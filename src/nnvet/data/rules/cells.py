"""Faults that a column shows alone: gaps, infinities, stray text, a total, no change, a twin."""

import math
import re
from collections.abc import Iterator, Sequence

from nnvet.analysis.wording import counted, listed
from nnvet.data.contract import Contract, Range
from nnvet.data.tables import Column, Summary, finite
from nnvet.model.findings import Finding, Severity

# A number with something on it: $3, (1.5), 1.5-, 12%, 1.5 kg; or with the other decimal mark.
_DRESSED = re.compile(
    r"-?[$€£] ?-?\d[\d.,]*|\(\d[\d.,]*\)|-?\d[\d.,]* ?[-%€°]|-?\d+[.,]\d+( [^\W\d]\S{0,5})?"
)


def check_cells(summary: Summary, contract: Contract | None) -> Iterator[Finding]:
    columns = list(summary.columns.values())
    terms = contract.columns if contract else {}
    gaps_allowed = {name for name, one in terms.items() if one.may_be_missing}
    fixed = {name for name, one in terms.items() if one.range.low == one.range.high}
    measured = {name for name, one in terms.items() if one.unit or one.range != Range()}
    wordy = [one for one in columns if one.words]
    if mixed := [one for one in wordy if one.type != "text" or one.name in measured]:
        yield _text_in_numbers(mixed, Severity.ERROR)
    elif dressed := list(filter(_holds_dressed_numbers, wordy)):
        yield _text_in_numbers(dressed, Severity.WARNING)
    if infinite := [one for one in columns if one.infinite]:
        yield _infinite_values(infinite)
    if gappy := [one for one in columns if one.missing and one.name not in gaps_allowed]:
        yield _missing_values(gappy, Severity.ERROR if contract else Severity.WARNING)
    if totalled := [one for one in columns if _ends_in_total(one, summary)]:
        yield _totals_row(totalled)
    if constant := [one for one in columns if one.constant and one.name not in fixed]:
        yield _constant_column(constant)
    if twins := _twins(columns):
        yield _duplicate_column(twins)


def _holds_dressed_numbers(column: Column) -> bool:
    return bool(column.first_word and _DRESSED.fullmatch(column.first_word[1]))


def _text_in_numbers(columns: Sequence[Column], severity: Severity) -> Finding:
    examples = [(one.name, *one.first_word) for one in columns if one.first_word]
    name, row, word = examples[0]
    return Finding(
        "text-in-numbers",
        severity,
        f"{name} should hold plain numbers, but has {word[:40]!r} in data row {row:,}",
        notes=(listed(f"{one.name} has {counted(one.words, 'such cell')}" for one in columns),),
        evidence={"columns": [one.name for one in columns], "row": row, "text": word},
        fix="mend those cells or leave them empty; remove totals and repeated headers; if the "
        "column holds codes, put text = true in the contract",
    )


def _infinite_values(columns: Sequence[Column]) -> Finding:
    return Finding(
        "infinite-values",
        Severity.ERROR,
        listed(f"{one.name} has {counted(one.infinite, 'infinite value')}" for one in columns),
        evidence={"columns": [one.name for one in columns]},
        fix="find the division or overflow that wrote them, or drop those rows",
    )


def _missing_values(columns: Sequence[Column], severity: Severity) -> Finding:
    counts = (f"{one.name} ({one.missing:,} of {one.rows:,} rows)" for one in columns)
    return Finding(
        "missing-values",
        severity,
        f"values are missing or NaN in {listed(counts)}",
        evidence={"columns": [one.name for one in columns]},
        fix="drop or fill those rows; if the model masks them, put allow-missing = true in the "
        "contract",
    )


def _ends_in_total(column: Column, summary: Summary) -> bool:
    above = column.rows - column.missing - column.words - column.infinite - 1
    if column.mean is None or above < 5:  # the sum of a few counts is often met by chance
        return False
    if not math.isclose(column.mean * (above + 1), 2 * column.last, rel_tol=1e-4):
        return False
    # In a series that doubles, the last is the sum too. A total dwarfs all the others.
    sizes = abs(finite(summary.sample[column.name][0]))
    return bool((2 * sizes >= abs(column.last)).sum() <= 1)


def _totals_row(columns: Sequence[Column]) -> Finding:
    names, row = [one.name for one in columns], columns[0].rows
    return Finding(
        "totals-row",
        Severity.WARNING,
        f"the last row, data row {row:,}, holds the sum of the others in {listed(names)}",
        evidence={"columns": names, "row": row},
        fix="delete that row; it is no sample, and it spoils the mean and the range",
    )


def _constant_column(columns: Sequence[Column]) -> Finding:
    names = [one.name for one in columns]
    return Finding(
        "constant-column",
        Severity.WARNING,
        f"{listed(names)} {'is' if len(names) == 1 else 'are'} constant",
        evidence={"columns": names},
        fix="check the code that wrote it; drop it before you divide by its standard deviation",
    )


def _twins(columns: Sequence[Column]) -> list[list[str]]:
    groups: dict[tuple[int, int], list[str]] = {}
    for one in columns:
        if not one.constant and one.rows - one.missing > 2:
            groups.setdefault((one.rows, one.fingerprint), []).append(one.name)
    return [names for names in groups.values() if len(names) > 1]


def _duplicate_column(groups: list[list[str]]) -> Finding:
    return Finding(
        "duplicate-column",
        Severity.WARNING,
        listed(f"{name} is a duplicate of {first}" for first, *rest in groups for name in rest),
        evidence={"columns": [name for names in groups for name in names]},
        fix="check the index that wrote the copy; the column that was meant may be missing",
    )
