"""How people spell numbers, and the lack of one, in a text file."""

import math
import re

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", "-")
MINUS = "\u2212"
_SPACERS = " '\u00a0\u202f\u2019"
# By decimal mark: the characters that may stand between thousands.
GROUPING = {".": f"[,{_SPACERS}]", ",": f"[.{_SPACERS}]"}
# By decimal mark: a number in lower case. Both Python and Arrow read these patterns.
NUMBER = {
    mark: rf"^[-+{MINUS}]?((([1-9][0-9]{{0,2}}({grouping}[0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(e[-+{MINUS}]?[0-9]+)?|inf|infinity)$"
    for mark, grouping in GROUPING.items()
}
_COMPILED = {mark: re.compile(pattern, re.IGNORECASE) for mark, pattern in NUMBER.items()}
# Letters and digits that name something: a hash, a ticket, a part.
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9][A-Za-z0-9 ./#_-]*")
_HASH = re.compile(r"[0-9a-f]{6,}")
_AMOUNT = re.compile(
    r"""[\d.]+[ ]?[a-z].* | [\d.]+[ ].* | [\d.]{1,3}[A-Z][A-Za-z]*  # 12kg, 12 W, 16GB
    | .*[a-z]\.?[ ][\d.]+ | (USD|EUR|GBP)[ ]?[\d.]+  # about 12
    | [\dOoIl]+  # mistyped
    """,
    re.VERBOSE,
)
_POWER = re.compile(r"\d(\.\d*)?e-?\d{1,3}", re.IGNORECASE)
_CODE_WITH_E = re.compile(r"\d+e\d+", re.IGNORECASE)


def marks_that_read(cell: str) -> str:
    """The decimal marks under which `cell` is a number: none, one or both."""
    return "".join(mark for mark, pattern in _COMPILED.items() if pattern.match(cell))


def is_number(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in _COMPILED.values())


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def is_code(cell: str) -> bool:
    """Such as `PC 17599`, `85123A` or `31e9407`, but not `12kg` or `1e999`."""
    if not _CODE.fullmatch(cell) or _POWER.fullmatch(cell):
        return False
    return bool(
        _HASH.fullmatch(cell) or _CODE_WITH_E.fullmatch(cell) or not _AMOUNT.fullmatch(cell)
    )


def value_of(cell: str) -> float:
    """NaN for a word or a gap. Where both decimal marks read the cell, the point is taken."""
    if not (mark := marks_that_read(cell)[:1]):
        return math.nan
    return float(re.sub(GROUPING[mark], "", cell).replace(",", ".").replace(MINUS, "-"))
