"""The axes of `value[index]`, by NumPy's rules."""

from typing import Any

from nnvet.analysis.axes.axis import Axis, Descent, Relation, axes_of, following, kept
from nnvet.model.graph import Foreign, Op, Value


def indexed(op: Op, output: Value) -> list[Descent]:
    pairs = index_pairs(op.args["index"], op.inputs[0])
    arrays = [(part, axes) for part, axes in pairs if _is_array(part)]
    plain = [(part, axes) for part, axes in pairs if part is None or isinstance(part, slice)]
    slots: list[Axis | Descent] = [axes[0] if axes else kept() for _, axes in plain]
    if arrays:
        places = [place for place, (part, _) in enumerate(pairs) if _is_array(part)]
        between = pairs[places[0] : places[-1]]
        apart = any(part is None or isinstance(part, slice) for part, _ in between)
        before = sum(part is None or isinstance(part, slice) for part, _ in pairs[: places[0]])
        start = 0 if apart else before
        picked = _picked(arrays, len(output.shape) - len(plain))
        # NumPy counts a plain integer among the arrays that a slice can part. PyTorch does not.
        sizes = zip(picked, output.shape[start:], strict=False)
        if any(how.relation is Relation.KEPT and how.sources[0].size != n for how, n in sizes):
            start = 0
        slots[start:start] = picked
    return [
        following(slot, size, Relation.SLICED) if isinstance(slot, Axis) else slot
        for slot, size in zip(slots, output.shape, strict=True)
    ]


def index_pairs(index: Any, source: Value) -> list[tuple[Any, list[Axis]]]:
    """Each part of `index` with the axes that it applies to. An ellipsis is written out."""
    parts = list(index) if isinstance(index, tuple) else [index]
    axes = axes_of(source)
    gap = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    parts[gap : gap + 1] = [slice(None)] * (len(axes) - sum(map(_width, parts)))
    pairs = []
    for part in parts:
        pairs.append((part, axes[: _width(part)]))
        axes = axes[_width(part) :]
    return pairs


def _picked(arrays: list[tuple[Any, list[Axis]]], count: int) -> list[Descent]:
    for part, axes in arrays:
        if _is_mask(part):
            return [Descent(Relation.SELECTED, tuple(axes))] * count
    values = [part for part, _ in arrays if isinstance(part, Value) and len(part.shape) == count]
    if not values:
        return [kept()] * count
    by_position = zip(*map(axes_of, values), strict=True)
    return [kept(max(axes, key=lambda axis: axis.size)) for axes in by_position]


def _is_array(part: Any) -> bool:
    return bool(part.shape) if isinstance(part, Value) else isinstance(part, Foreign | list | tuple)


def _is_mask(part: Any) -> bool:
    return isinstance(part, Value | Foreign) and part.dtype == "bool"


def _width(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return len(part.shape or ()) if _is_mask(part) else 1
