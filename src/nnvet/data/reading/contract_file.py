"""Reads a contract from its TOML file."""

import difflib
import math
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from nnvet.data.contract import OUTLIERS, Bounded, ColumnTerms, Contract, Derivative, Law, Range
from nnvet.data.reading.layout import Dialect
from nnvet.data.reading.units import Formula, Units, units_with
from nnvet.data.tables import WINDOW, Clock, Floats, Sample, find_name
from nnvet.model.errors import InputError

VERSION = 1
_TOLERANCE = 0.05  # a rate from differences of rows is only this exact
_RANGE_KEYS = {"unit": str, "min": float, "max": float, "value": float, "tolerance": float}
_COLUMN_KEYS = {**_RANGE_KEYS, "derivative-of": str, "allow-missing": bool, "text": bool}
_DERIVED_KEYS = {**_RANGE_KEYS, "formula": str, "outliers": float}
_FILE_KEYS = {"delimiter": str, "decimal": str, "header": int, "encoding": str}
_FILE_KEYS |= {"quotes": bool, "sheet": str}
_TOP_KEYS = {"version": int, "time": str, "time-step": str, "units": list}
_TOP_KEYS |= dict.fromkeys(["file", "columns", "derived"], dict)
Entry = Mapping[str, Any]


@dataclass(frozen=True)
class ContractFile:
    contract: Contract
    dialect: Dialect
    units: Units


def read_contract(file: Path) -> ContractFile:
    with _within(f"the contract {file}"):
        document = _checked(tomllib.loads(file.read_text(encoding="utf-8-sig")), _TOP_KEYS)
        if document.get("version", VERSION) != VERSION:
            raise InputError(f"it has version {document['version']}; this nnvet reads {VERSION}")
        if not document.get("columns"):
            raise InputError("it has no [columns]; `nnvet data FILE --init` drafts them")
        with _within("file"):
            dialect = Dialect(**_checked(document.get("file", {}), _FILE_KEYS))
        with _within("units"):
            units = units_with(*map(str, document.get("units", [])))
        terms = _Terms(document, units)
        return ContractFile(Contract(terms.columns, terms.laws, units.factors), dialect, units)


class _Terms:
    def __init__(self, document: Entry, units: Units) -> None:
        self._document = document
        self._units = units
        self.columns: dict[str, ColumnTerms] = {}
        self.laws: list[Law] = []
        for name, entry in document["columns"].items():
            with _within(f"columns.{name}"):
                self._add_column(name, _checked(entry, _COLUMN_KEYS))
        for name, entry in document["columns"].items():
            if "derivative-of" in entry:
                with _within(f"columns.{name}"):
                    self.laws.append(self._derivative(name, entry))
        for name, entry in document.get("derived", {}).items():
            with _within(f"derived.{name}"):
                self.laws.append(self._derived(name, _checked(entry, _DERIVED_KEYS)))

    def _add_column(self, name: str, entry: Entry) -> None:
        terms = ColumnTerms(
            entry.get("unit", ""),
            _range(entry),
            entry.get("allow-missing", False),
            entry.get("text", False),
        )
        if terms.is_text and (numeric := sorted(entry.keys() - {"text", "allow-missing"})):
            raise InputError(f"a column of text has no {numeric[0]}")
        self._units.quantity(1.0, terms.unit)
        self.columns[name] = terms
        if terms.range != Range():
            self.laws.append(Bounded(name, (name,), terms.unit, terms.range, itemgetter(name)))

    def _column(self, name: str) -> str:
        found = find_name(name, self.columns)
        if found is None:
            raise InputError(f"{name!r} is not one of the columns")
        return found

    def _clock(self) -> tuple[Clock, Any]:
        """The clock, and one unit of its time."""
        if "time" in self._document:
            with _within("time"):
                name = self._column(self._document["time"])
            return Clock(name), self._units.quantity(1.0, self.columns[name].unit)
        if "time-step" not in self._document:
            raise InputError('a rate needs time = "COLUMN" or time-step = "1/30 s" at the top')
        step = self._units.amount(self._document["time-step"])
        if step.magnitude <= 0:
            raise InputError("time-step must be positive")
        return Clock(step=step.magnitude), step / step.magnitude

    def _derivative(self, name: str, entry: Entry) -> Derivative:
        of = self._column(entry["derivative-of"])
        clock, tick = self._clock()
        rate = self._units.quantity(1.0, self.columns[of].unit) / tick
        unit = self.columns[name].unit
        conversion = self._units.magnitude(rate, unit) if unit else 1.0
        return Derivative(name, of, clock, conversion, entry.get("tolerance", _TOLERANCE))

    def _derived(self, name: str, entry: Entry) -> Bounded:
        formula = Formula(entry.get("formula", ""), self.columns)
        unit = entry.get("unit", "")
        clock, tick = self._clock() if formula.takes_rates else (Clock(), 1.0)

        def measure(sample: Sample) -> Floats:
            quantity = formula.evaluate(
                lambda column: self._units.quantity(sample[column], self.columns[column].unit),
                lambda x: clock.rate(x.magnitude, sample) * x.units / tick,
            )
            values: Floats = self._units.magnitude(quantity, unit) if unit else quantity.magnitude
            return values

        if not formula.columns or _range(entry) == Range():
            raise InputError("it needs a formula over columns, and a min, max or value")
        # A formula whose units do not fit is the contract's fault, whatever the data.
        measure(dict.fromkeys(self.columns, np.ones((WINDOW, 1))))
        outliers = entry.get("outliers", OUTLIERS if formula.takes_rates else 0.0)
        columns, text = formula.columns, entry["formula"]
        return Bounded(name, columns, unit, _range(entry), measure, outliers, text)


def _range(entry: Entry) -> Range:
    if "value" in entry:
        margin = abs(entry["value"] * entry.get("tolerance", _TOLERANCE))
        return Range(entry["value"] - margin, entry["value"] + margin)
    low, high = entry.get("min", -math.inf), entry.get("max", math.inf)
    if not low <= high:
        raise InputError(f"min ({low}) must not be above max ({high})")
    return Range(low, high)


def _checked(entry: object, kinds: Mapping[str, type]) -> Entry:
    if not isinstance(entry, dict):
        raise InputError(f'it must be a table such as {{ unit = "m" }}, not {entry!r}')
    for key, value in entry.items():
        if key not in kinds:
            known = difflib.get_close_matches(key, kinds) or kinds
            raise InputError(f"{key} is not a known key; try {', '.join(known)}")
        if type(value) is not kinds[key] and (type(value), kinds[key]) != (int, float):
            raise InputError(f"{key} must be of type {kinds[key].__name__}, not {value!r}")
    return entry


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise InputError(f"{place}: {getattr(error, 'strerror', None) or error}") from error
