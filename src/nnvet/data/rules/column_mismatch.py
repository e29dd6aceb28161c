"""The columns are not the expected ones, in the expected order."""

from collections.abc import Sequence

from nnvet.analysis.wording import listed
from nnvet.model.findings import Finding, Severity


def check_names(
    found: Sequence[str], expected: Sequence[str], authority: str, severity: Severity
) -> Finding | None:
    """`authority` is who expects them, such as "the contract"."""
    if found == expected:
        return None
    here, there = set(found), set(expected)
    lacking = [name for name in expected if name not in here]
    extra = [name for name in found if name not in there]
    if lacking or extra:
        parts = [f"lacks {listed(lacking)}"] * bool(lacking)
        parts += [f"also has {listed(extra)}"] * bool(extra)
        message = (
            f"the file has {len(found)} columns where {authority} has {len(expected)}: "
            f"it {', and '.join(parts)}"
        )
        columns = lacking + extra
    else:
        columns = [name for name, wanted in zip(found, expected, strict=True) if name != wanted]
        moved = set(columns)
        order = listed(name for name in expected if name in moved)
        message = f"the file has {listed(columns)} in that order, where {authority} has {order}"
    return Finding(
        "column-mismatch",
        severity,
        message,
        evidence={"columns": columns},
        fix="write the columns as expected, and take them by name instead of by position",
    )
