"""A first contract for a file, for its owner to correct."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from nnvet.data.reading.contract_file import VERSION
from nnvet.data.reading.layout import Dialect
from nnvet.data.reading.motion import find_motion
from nnvet.data.tables import Column, Summary, name_key

_MARGIN = 0.25  # of the observed span, so that another sample of the source passes too


def draft_contract(summary: Summary, dialect: Dialect) -> str:
    return "\n".join(_lines(summary, dialect)) + "\n"


def _lines(summary: Summary, dialect: Dialect) -> Iterator[str]:
    motion = find_motion(summary)
    yield "# Drafted from the data, so it shares the data's mistakes."
    yield "# Fill in the units, and replace each range by what you know to be true."
    yield f"version = {VERSION}"
    yield f"time = {_value(motion.clock.column)}" if motion else '# time-step = "1/30 s"'
    yield '# units = ["40 pixels = 1 m"]'
    stated = {key: value for key, value in asdict(dialect).items() if value is not None}
    if stated:
        yield f"file = {_table(stated)}"
    yield "\n[columns]"
    positions = {law.name: law.of for law in motion.derivatives} if motion else {}
    for name, column in summary.columns.items():
        entry = _column_entry(column)
        if name in positions:
            entry["derivative-of"] = positions[name]
        yield f"{_key(name)} = {_table(entry)}"
    for name, rates in motion.accelerations.items() if motion else ():
        if name_key(name).isidentifier():
            low, high = sorted([rates.min(), rates.max()], key=abs)
            low, high = sorted([low * (1 - _MARGIN), high * (1 + _MARGIN)])
            yield f"\n[derived.{_key(f'rate-of-{name}')}]"
            yield f'formula = "d({name_key(name)})"\nunit = ""'
            yield from (f"{key} = {_value(bound)}" for key, bound in _rounded(low, high).items())


def _column_entry(column: Column) -> dict[str, object]:
    entry: dict[str, object] = {}
    if column.low is not None and column.high is not None:
        margin = _MARGIN * (column.high - column.low)
        low = column.low - margin
        entry = {
            "unit": "",
            **_rounded(max(low, 0) if column.low >= 0 else low, column.high + margin),
        }
    elif column.type == "text" and column.words + column.missing < column.rows:
        entry = {"text": True}  # in another file, all of its cells may read as numbers
    return {**entry, "allow-missing": True} if column.missing else entry


def _rounded(low: float, high: float) -> dict[str, float]:
    """Outwards, to two digits of the span."""
    if not 1e-300 < high - low < 1e300:
        return {"min": low, "max": high}
    digits = 1 - math.floor(math.log10(high - low))
    return {
        "min": round(math.floor(low * 10.0**digits) / 10.0**digits, digits),
        "max": round(math.ceil(high * 10.0**digits) / 10.0**digits, digits),
    }


def _table(entry: Mapping[str, object]) -> str:
    pairs = ", ".join(f"{key} = {_value(value)}" for key, value in entry.items())
    return f"{{ {pairs} }}" if pairs else "{}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    # A JSON string is a TOML string, once DEL and the C1 controls are escaped too.
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)
