"""The arrays inside nested arguments and results, each under its path."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Path = tuple[int | str, ...]  # (0, "pos") is the field `pos` of the first argument
Arrays = Mapping[Path, Array]


def leaves(tree: Any, is_leaf: Callable[[Any], bool], path: Path = ()) -> dict[Path, Any]:
    if is_leaf(tree):
        return {path: tree}
    found = {}
    for key, part in _parts(tree):
        found.update(leaves(part, is_leaf, (*path, key)))
    return found


def with_leaves(tree: Any, new: Mapping[Path, Any], path: Path = ()) -> Any:
    """A copy of `tree` that holds `new` at those paths."""
    if path in new:
        return new[path]
    parts = {key: with_leaves(part, new, (*path, key)) for key, part in _parts(tree)}
    if not parts:
        return tree
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(parts.values())
    if isinstance(tree, Mapping) and not isinstance(tree, MutableMapping):
        frozen: Any = type(tree)
        return frozen(parts)
    result = copy.copy(tree)
    for key, part in parts.items():
        if hasattr(result, "__setitem__"):
            result[key] = part
        else:
            object.__setattr__(result, str(key), part)
    return result


def _parts(tree: Any) -> Iterator[tuple[int | str, Any]]:
    if isinstance(tree, Mapping):
        yield from tree.items()
    elif isinstance(tree, tuple) and hasattr(tree, "_fields"):
        yield from zip(tree._fields, tree, strict=True)
    elif isinstance(tree, list | tuple):
        yield from enumerate(tree)
    elif isinstance(tree, type):
        return
    elif is_dataclass(tree):
        yield from ((field.name, getattr(tree, field.name)) for field in fields(tree))
    elif hasattr(tree, "to_dict") and hasattr(tree, "__setitem__"):  # such as a graph batch
        yield from tree.to_dict().items()


def path_text(side: str, path: Path) -> str:
    """`input 1`, `output 2.forces`: arguments count from 1, as their words do."""
    first, *rest = path
    return ".".join([f"{side} {first + 1 if isinstance(first, int) else first}", *map(str, rest)])
