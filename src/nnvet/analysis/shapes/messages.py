"""The sizes at odds, as far as an error's words tell them."""

import re
from collections.abc import Sequence
from itertools import combinations, permutations

from nnvet.analysis.axes import axes_of
from nnvet.analysis.shapes.conflicts import Pair, asked_for
from nnvet.analysis.shapes.numbers import written_size
from nnvet.analysis.shapes.places import constructor_of
from nnvet.model.graph import Component, Role, Value
from nnvet.model.location import Site

_SHAPE = re.compile(r"[\[(]((?:\s*(?:-?\d+|None)\s*,)+\s*(?:-?\d+|None)?\s*)[\])]")
# Keras sets them in bold, above the shapes of all arguments. TensorFlow puts them below a
# traceback, or after a kernel's name.
_WRAPPED = (
    re.compile(r"\x1b\[1m([^\x1b]+)\x1b\[0m\s+Arguments received"),
    re.compile(r"in user code:\n.*\n\n +\w+Error: (.+)", re.DOTALL),
    re.compile(r"^\{\{function_node \S+\}\} (.+)", re.DOTALL),
)


def own_words(message: str) -> str:
    """An error's message, less what a framework has added around it."""
    for pattern in _WRAPPED:
        message = (pattern.findall(message) or [message])[-1]
    return message


def sizes_named_in(message: str) -> list[int]:
    """The sizes that an error complains of. Of two shapes, only those that differ count."""
    shapes = [re.findall(r"\w+", shape) for shape in _SHAPE.findall(message)]
    for first, second in combinations(shapes, 2):
        if len(first) == len(second):
            pairs = (pair for pair in zip(first, second, strict=True) if "None" not in pair)
            differing = [int(size) for pair in pairs if pair[0] != pair[1] for size in pair]
            if differing:
                return differing
    return [int(number) for number in re.findall(r"(?<![A-Za-z\d.-])\d+(?![Dd\d])", message)]


def ranks_named_in(message: str) -> list[int]:
    """The numbers of axes that an error says it expected."""
    if unpacked := re.search(r"values to unpack \(expected (\d)", message):
        return [int(unpacked[1])]
    if unmet := re.match(r".* has \d+ axes, not (?:at least )?(\d+)", message):
        return [int(unmet[1])]
    demand = re.search(r"(?:expected|must be|must have)(.*?)(?:got|but|$)", message, re.IGNORECASE)
    return [int(rank) for rank in re.findall(r"\b(\d)(?:-?D\b| dim)", demand[1])] if demand else []


def conflict_named(sizes: Sequence[int], values: Sequence[Value]) -> Pair | None:
    """For ops whose kind says too little: two axes with sizes that the error names."""
    pairs = [
        (first, second)
        for one, other in combinations(dict.fromkeys(values), 2)
        for first in axes_of(one)
        for second in axes_of(other)
        if first.size != second.size and first.size in sizes and second.size in sizes
        if not (one.role is other.role is Role.PARAMETER)
    ]
    return min(pairs, key=_implausibility, default=None)


def conflict_with_message(message: str, values: Sequence[Value], site: Site) -> Pair | None:
    """The error quotes an array's shape, and beside it the shape that was needed."""
    texts = (shape for shape in _SHAPE.findall(message) if "None" not in shape)
    shapes = [tuple(map(int, re.findall(r"-?\d+", text))) for text in texts]
    for have, needed in permutations(shapes, 2):
        value = next((one for one in values if one.shape == have), None)
        if value and len(have) == len(needed):
            pairs = zip(axes_of(value), axes_of(asked_for(needed, site)), strict=True)
            return next((pair for pair in pairs if pair[0].size != pair[1].size > 0), None)
    return None


def _implausibility(pair: Pair) -> tuple[bool, int, bool]:
    first, second = pair
    elsewhere = (first.size in second.value.shape) + (second.size in first.value.shape)
    from_end = [axis.position - len(axis.value.shape) for axis in pair]
    in_line = first.position == second.position or from_end[0] == from_end[1]
    is_setting = not second.value.dtype  # it has no place among the axes to be in line with
    return 1 in (first.size, second.size), elsewhere, not (in_line or is_setting)


def settings_of(layer: Component, sizes: Sequence[int]) -> list[Value]:
    """For a layer that checks by itself: its settings of these sizes, as parameters of one axis."""
    site = constructor_of(layer)
    settings = {
        size: name
        for name, setting in reversed(list(layer.settings.items()))
        for size in (setting if isinstance(setting, tuple) else (setting,))
        if type(size) is int
    }
    # A library's model may keep its settings out of sight, in a configuration.
    return [
        Value((size,), "", site=site, role=Role.PARAMETER, name=settings.get(size, ""), owner=layer)
        for size in dict.fromkeys(sizes)
        if size > 1 and (size in settings or written_size(site.spans, size))
    ]
