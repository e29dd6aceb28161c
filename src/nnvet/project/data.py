"""Checks a data file, and loads one through its contract.

The readers are imported on use, because they come with the optional `data` extra.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nnvet.analysis.wording import listed
from nnvet.data.contract import Contract
from nnvet.data.reading.layout import Dialect
from nnvet.data.reading.motion import find_motion
from nnvet.data.rules.judgement import judge, judge_against
from nnvet.data.rules.overview import overview
from nnvet.data.tables import Summary, find_name
from nnvet.model.data_files import contract_beside
from nnvet.model.errors import InputError
from nnvet.model.findings import Report, Severity

if TYPE_CHECKING:
    from nnvet.data.reading.contract_file import ContractFile


class Data(Mapping[str, NDArray[Any]]):
    """A file's columns by name. Numbers are float64, with NaN where one is missing."""

    def __init__(self, columns: Mapping[str, NDArray[Any]], terms: ContractFile | None) -> None:
        self._columns = columns
        self._terms = terms

    def __getitem__(self, names: str | Sequence[str]) -> NDArray[Any]:
        """One column, or several stacked on a last axis."""
        if isinstance(names, str):
            return self._columns[self._name(names)]
        return np.stack([self[name] for name in names], axis=-1)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def unit(self, name: str) -> str:
        """The column's unit in the contract; empty if it has none."""
        return self._terms.contract.columns[self._name(name)].unit if self._terms else ""

    def to(self, names: str | Sequence[str], unit: str) -> NDArray[Any]:
        """`self[names]`, converted to `unit`."""
        if not isinstance(names, str):
            return np.stack([self.to(name, unit) for name in names], axis=-1)
        if not (self._terms and self.unit(names)):
            raise InputError(f"cannot convert {names} to {unit}: no contract gives its unit")
        units = self._terms.units
        return np.asarray(units.magnitude(units.quantity(self[names], self.unit(names)), unit))

    def _name(self, name: str) -> str:
        found = find_name(name, self._columns)
        if found is None:
            raise KeyError(f"no column {name}; there are {listed(self._columns, most=20)}")
        return found


def load_data(
    file: str | os.PathLike[str],
    contract: str | os.PathLike[str] | None = None,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    sheet: str | None = None,
) -> Data:
    """Read a data file into memory. Raises InputError if `nnvet data` would find an error in it.

    The keywords are that command's options: `header=1` for `--header 1`.
    """
    terms = _terms(Path(file), Path(contract) if contract else None)
    from nnvet.data.reading.reading import read_whole

    dialect = _dialect(terms, asdict(Dialect(delimiter, decimal, header, encoding, quotes, sheet)))
    stated, report = terms.contract if terms else None, Report()
    with np.errstate(all="ignore"):
        summary, cells = read_whole(Path(file), dialect, lambda read: _as_stated(read, stated))
        judge(report, summary, stated)
    errors = [one for one in report.findings if one.severity is Severity.ERROR]
    if errors:
        raise InputError(f"{file}: " + "; ".join(f"{one.message} [{one.code}]" for one in errors))
    return Data(dict(zip(summary.columns, cells, strict=True)), terms)


@np.errstate(all="ignore")
def check_data(
    file: Path, contract: Path | None = None, against: Path | None = None, **dialect: Any
) -> Report:
    """The report of `nnvet data`. `dialect` holds fields of Dialect, over the contract's."""
    terms = _terms(file, contract)
    from nnvet.data.reading.reading import read_summary

    stated = terms.contract if terms else None
    summary = _as_stated(read_summary(file, _dialect(terms, dialect)), stated)
    other = _other_summary(against, dialect) if against else None
    if other and not (summary.has_names or stated):
        summary = summary.named_as(other.columns)
    report = overview(summary, stated, find_motion(summary))
    judge(report, summary, stated)
    if other:
        other = other.named_as(summary.columns)
        judge_against(report, summary, other, find_motion(other))
    return report


@np.errstate(all="ignore")
def draft_for(file: Path, **dialect: Any) -> str:
    _require_readers()
    from nnvet.data.reading.draft import draft_contract
    from nnvet.data.reading.reading import read_summary

    return draft_contract(read_summary(file, Dialect(**dialect)), Dialect(**dialect))


def _as_stated(summary: Summary, contract: Contract | None) -> Summary:
    columns = contract.columns if contract else {}
    return summary.named_as(columns).with_text({n for n, one in columns.items() if one.is_text})


def _other_summary(file: Path, overrides: Mapping[str, Any]) -> Summary:
    """The options are meant for the first file, so they count only if this one needs them too."""
    from nnvet.data.reading.reading import read_summary

    terms = _terms(file, None)
    own, told = _dialect(terms, {}), _dialect(terms, overrides)
    try:
        return read_summary(file, own)
    except InputError:
        if told == own:
            raise
    return read_summary(file, told)


def _terms(file: Path, contract: Path | None) -> ContractFile | None:
    _require_readers()
    contract = contract or contract_beside(file)
    if contract is None:
        return None
    from nnvet.data.reading.contract_file import read_contract

    return read_contract(contract)


def _dialect(terms: ContractFile | None, overrides: Mapping[str, Any]) -> Dialect:
    given = {key: value for key, value in overrides.items() if value is not None}
    return replace(terms.dialect if terms else Dialect(), **given)


def _require_readers() -> None:
    if lacking := [name for name in ("h5py", "pint", "pyarrow") if not find_spec(name)]:
        raise InputError(f"reading data needs {listed(lacking)}: pip install 'nnvet[data]'")
