"""Finds the table of constants, such as a noise schedule, that a value was read off."""

import numpy as np

from nnvet.analysis.lineage import parents
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind


def end_behind(value: Value) -> tuple[Op, int] | None:
    """The `linspace` that alone made `value`, if a place at its end of 0 or 1 was picked.

    The number is the position of that end among its operands.
    """
    picked: list[int] = []
    while (op := value.op) and op.name != "linspace":
        is_lookup = op.kind in (Kind.INDEX, Kind.GATHER)
        sources = set(parents(value)[:1] if is_lookup else parents(value))
        if len(sources) != 1:
            return None
        picked += _places(op) if is_lookup else ()
        value = sources.pop()
    if op is None:
        return None
    ends = zip(op.operands, ({0}, {-1, value.shape[0] - 1}), strict=False)
    found = [n for n, (end, places) in enumerate(ends) if end in (0, 1) and places & {*picked}]
    return (op, found[0]) if len(found) == 1 else None


def _places(lookup: Op) -> list[int]:
    index = lookup.args.get("index")
    first = index[0] if isinstance(index, tuple) and index else index
    places = first.array if isinstance(first, Value) else first
    return np.ravel(places).tolist() if isinstance(places, int | np.ndarray) else []
