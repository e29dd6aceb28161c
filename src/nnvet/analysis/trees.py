"""Nested containers: the one place that knows how to look into them, and how to rebuild them.

`parts`, `flatten` and `named_leaves` run none of the script's code, so a hook may use them.
`leaves` and `with_leaves` go through a container's own methods, and are for running a step again.
"""

import copy
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # the script may set NumPy's variables before it imports it
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = Any

T = TypeVar("T")
Path = tuple[int | str, ...]  # (0, "pos") is the field `pos` of the first argument
Arrays = Mapping[Path, Array]

CONTAINERS = (dict, list, tuple, deque, set)
# A batch is a few fields, a level or two down. Anything larger is a data set, and costly to name.
MOST_ITEMS = 64
MOST_DEPTH = 4


def parts(thing: Any) -> Iterable[tuple[Any, Any]]:
    """The keys and items of one of the `CONTAINERS`. Nothing else has any."""
    if isinstance(thing, dict):
        return dict.items(thing)
    if isinstance(thing, tuple) and hasattr(thing, "_fields"):
        return zip(thing._fields, thing, strict=False)
    return enumerate(thing) if isinstance(thing, CONTAINERS) else ()


def flatten(thing: Any, most_items: int | None = None, most_depth: int = 32) -> Iterator[Any]:
    """All that is no container itself, in order. `most_items` holds for each container."""
    if not isinstance(thing, CONTAINERS):
        yield thing
    elif most_depth:
        for _, part in islice(parts(thing), most_items):
            yield from flatten(part, most_items, most_depth - 1)


def named_leaves(things: Mapping[str, Any], convert: Callable[[Any], T | None]) -> dict[str, T]:
    """Whatever `convert` accepts among and inside `things`, under names like `batch['x']`."""
    found: dict[str, T] = {}

    def visit(name: str, thing: Any, depth: int) -> None:
        leaf = convert(thing)
        if leaf is not None:
            found[name] = leaf
        elif depth < MOST_DEPTH:
            for suffix, part in islice(_named_parts(thing), MOST_ITEMS):
                visit(name + suffix, part, depth + 1)

    for name, thing in things.items():
        visit(name, thing, 0)
    return found


def _named_parts(thing: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(thing, dict | list | tuple):
        form = ".{}" if isinstance(thing, tuple) and hasattr(thing, "_fields") else "[{!r}]"
        return ((form.format(key), part) for key, part in parts(thing))
    # Graph batches are callable, but are containers all the same.
    is_code = callable(thing) and not hasattr(type(thing), "to_dict")
    if is_code or isinstance(thing, type) or inspect.ismodule(thing):
        return ()
    return ((f".{key}", part) for key, part in _fields(thing) or _attributes(thing))


def _fields(thing: Any) -> list[tuple[str, Any]]:
    is_instance = is_dataclass(thing) and not isinstance(thing, type)
    return [(f.name, getattr(thing, f.name, None)) for f in fields(thing)] if is_instance else []


def _attributes(thing: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    attributes = getattr(thing, "__dict__", None)  # a proxy may answer with anything
    for key, part in list(attributes.items()) if isinstance(attributes, dict) else ():
        if not key.startswith("_"):
            yield key, part
        elif key in ("_store", "_mapping") and depth < 2:
            # Containers such as PyG's keep their public fields in a private store.
            yield from parts(part) if isinstance(part, dict) else _attributes(part, depth + 1)


def leaves(tree: Any, is_leaf: Callable[[Any], bool], path: Path = ()) -> dict[Path, Any]:
    if is_leaf(tree):
        return {path: tree}
    found = {}
    for key, part in _replaceable_parts(tree):
        found.update(leaves(part, is_leaf, (*path, key)))
    return found


def with_leaves(tree: Any, new: Mapping[Path, Any], path: Path = ()) -> Any:
    """A copy of `tree` that holds `new` at those paths."""
    if path in new:
        return new[path]
    made = {key: with_leaves(part, new, (*path, key)) for key, part in _replaceable_parts(tree)}
    if not made:
        return tree
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(made.values())
    if isinstance(tree, Mapping) and not isinstance(tree, MutableMapping):
        frozen: Any = type(tree)
        return frozen(made)
    result = copy.copy(tree)
    for key, part in made.items():
        if hasattr(result, "__setitem__"):
            result[key] = part
        else:
            object.__setattr__(result, str(key), part)
    return result


def _replaceable_parts(tree: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(tree, Mapping):
        return tree.items()
    if isinstance(tree, list | tuple):
        return parts(tree)
    is_graph_batch = hasattr(type(tree), "to_dict") and hasattr(tree, "__setitem__")
    return _fields(tree) or (tree.to_dict().items() if is_graph_batch else ())


def path_text(side: str, path: Path) -> str:
    """`input 1`, `output 2.forces`: arguments count from 1, as their words do."""
    first, *rest = path
    return ".".join([f"{side} {first + 1 if isinstance(first, int) else first}", *map(str, rest)])
