"""What a data file holds, for people and as JSON."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from nnvet.analysis.wording import listed
from nnvet.data.contract import Bounded, Contract, Motion
from nnvet.data.rules.laws import can_judge
from nnvet.data.rules.words import extent, number
from nnvet.data.tables import Column, Summary, finite
from nnvet.model.figures import Figure, Histogram, Table, Text
from nnvet.model.findings import Report

_MOST_SHOWN = 60  # columns; the JSON has them all
_BINS = 30  # shows a shape, and fits a small chart
_KEYS = ("name", "type", "first", "missing", "infinite", "constant", "mean")


def overview(summary: Summary, contract: Contract | None, motion: Motion | None) -> Report:
    units = {name: terms.unit for name, terms in contract.columns.items()} if contract else {}
    figures: list[Figure] = [Text(summary.file, _facts(summary)), _column_table(summary, units)]
    if lines := list(_quantities(summary, contract, motion, units)):
        figures.append(Text("Rates and derived quantities", lines))
    columns = [
        {key: getattr(one, key) for key in _KEYS} | {"min": one.low, "max": one.high}
        for one in summary.columns.values()
    ]
    return Report(
        title=f"nnvet data {summary.file}",
        figures=[*figures, *_histograms(summary)],
        extras={"rows": summary.rows, "columns": columns, "shapes": summary.shapes},
    )


def _facts(summary: Summary) -> list[str]:
    shapes = listed(f"{name} {shape}".lstrip() for name, shape in summary.shapes.items())
    return [f"  shape: {shapes}", f"  read as: {summary.layout}"]


def _column_table(summary: Summary, units: dict[str, str]) -> Table:
    heads = ["column", "type", "unit", "first row", "min", "max", "mean", "missing", "infinite"]
    shown = list(islice(summary.columns.values(), _MOST_SHOWN))
    rows = [_row(one, units.get(one.name, "")) for one in shown]
    if not any(units.values()):
        for row in (heads, *rows):
            del row[2]
    width = len(summary.columns)
    return Table(f"The first {len(shown)} of {width:,} columns" * (width > len(shown)), heads, rows)


def _row(column: Column, unit: str) -> list[str]:
    cells = [
        cell[:30].replace("\n", " ") if isinstance(cell, str) else number(cell, 6)
        for cell in (
            "" if one is None else one
            for one in (column.first, column.low, column.high, column.mean)
        )
    ]
    return [column.name, column.type, unit, *cells, f"{column.missing:,}", f"{column.infinite:,}"]


def _quantities(
    summary: Summary, contract: Contract | None, motion: Motion | None, units: dict[str, str]
) -> Iterator[str]:
    if motion:
        time = motion.clock.column or ""
        yield f"  {listed(f'{law.name} = d({law.of})/d({time})' for law in motion.derivatives)}"
        for name, rates in motion.accelerations.items():
            unit = f"{units[name]} per {units[time]}" if units.get(name) and units.get(time) else ""
            direction = "falls" if rates[0] < 0 else "rises"
            yield f"  {name} {direction} at {extent(abs(rates), unit or f'per unit of {time}')}"
    for law in contract.laws if contract else ():
        if isinstance(law, Bounded) and law.formula and can_judge(law, summary):
            yield f"  {law.name} = {law.formula} is {extent(law.values(summary.sample), law.unit)}"


def _histograms(summary: Summary) -> Iterator[Histogram]:
    for name, rows in islice(summary.sample.items(), _MOST_SHOWN):
        values = finite(rows[0])
        if values.size and 0 < np.ptp(values) < np.inf:
            counts, edges = np.histogram(values, np.linspace(values.min(), values.max(), _BINS + 1))
            sampled = rows.shape[1] < summary.columns[name].rows
            title = f"{name} (a sample of {rows.shape[1]:,} rows)" if sampled else name
            yield Histogram(title, edges.tolist(), counts.tolist())
