"""The user's description of a symmetry, checked against the model's arrays."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from nnvet.analysis.trees import Arrays, Path, path_text
from nnvet.analysis.wording import listed
from nnvet.engine.subject import Subject
from nnvet.model.errors import InputError
from nnvet.tools.equivariance.symmetry.graphs import segments_of
from nnvet.tools.equivariance.symmetry.groups import GROUPS, Family, Group, Scene, Transform
from nnvet.tools.equivariance.symmetry.words import INVARIANT, Word, relabelled

# A word for a whole argument, or words for its fields: a mapping, or "pos=point,x=invariant".
Words = Sequence[str | Mapping[str, str]]
Pair = tuple[Callable[..., Any], Callable[[Any], Any]]


class Symmetry(ABC):
    group: Group
    inputs: Mapping[Path, Word] = {}
    outputs: Mapping[Path, Word] = {}

    @abstractmethod
    def transforms(self, family: Family, count: int, inputs: Arrays) -> list[Transform]:
        """Up to `count` members of `family`, the same ones each time."""

    @abstractmethod
    def move_inputs(self, transform: Transform, arrays: Arrays) -> Arrays: ...

    @abstractmethod
    def move_outputs(self, transform: Transform, arrays: Arrays) -> Arrays: ...


def group_named(name: str) -> Group:
    if name not in GROUPS:
        raise InputError(f"unknown group {name!r}: use one of {', '.join(GROUPS)}")
    return GROUPS[name]


@dataclass(frozen=True)
class Described(Symmetry):
    group: Group
    inputs: Mapping[Path, Word] = field()
    outputs: Mapping[Path, Word] = field()
    results: Arrays  # the model's, for their sizes

    def checked(self, inputs: Arrays) -> "Described":
        """For the user's own words."""
        sizes = _sizes("set", self.inputs, inputs)
        for size in _sizes("set", self.outputs, self.results):
            if size not in sizes:
                raise InputError(
                    f"an output is a set of {size}, but no input is: they have {sizes}"
                )
        for path, word in self.inputs.items():
            if word.kind == "edges" and not (sizes and inputs[path].max(initial=0) < sizes[0]):
                raise InputError(f"{path_text('input', path)} must index the first set:K input")
        # Edges are reordered with a set of their size, unless some of their features stay.
        arrays = ((self.inputs, inputs), (self.outputs, self.results))
        staying = {a[p].shape[:1] for words, a in arrays for p in a if words[p] == INVARIANT}
        pinned = {
            path: replace(word, axes=())
            for path, word in self.inputs.items()
            if word.text == "edges" and inputs[path].shape[-1:] in staying
        }
        return replace(self, inputs={**self.inputs, **pinned})

    def transforms(self, family: Family, count: int, inputs: Arrays) -> list[Transform]:
        sampler = self.group.samplers[family]
        found = islice(sampler(np.random.default_rng(0), self._scene(inputs)), count)
        return [self._keeping_sorted(one, inputs) if one.orders else one for one in found]

    def _keeping_sorted(self, transform: Transform, inputs: Arrays) -> Transform:
        """A model may rely on edges that come sorted by their nodes."""
        orders = dict(transform.orders)
        nodes = next(iter(orders.values()))
        for path, word in self.inputs.items():
            for axis in word.axes if word.kind == "edges" else ():
                size = inputs[path].shape[axis]
                for row in inputs[path].swapaxes(axis, -1).reshape(-1, size):
                    if size in orders and size != len(nodes) and (np.diff(row) >= 0).all():
                        orders[size] = np.argsort(relabelled(row, nodes), kind="stable")
        return replace(transform, orders=orders)

    def _scene(self, inputs: Arrays) -> Scene:
        points = [inputs[path] for path, word in self.inputs.items() if word.has_points]
        spreads = [p.reshape(-1, p.shape[-1]).std(axis=0).max() for p in points if p.size]
        sides = _sizes("image", self.inputs, inputs) + _sizes("image", self.outputs, self.results)
        grid = (_common_steps(sides[::2]), _common_steps(sides[1::2]))
        sets = {size: segments_of(size, inputs) for size in _sizes("set", self.inputs, inputs)}
        return Scene(max(spreads, default=0) or 1.0, grid, sets)

    def move_inputs(self, transform: Transform, arrays: Arrays) -> Arrays:
        return {path: self.inputs[path].act(transform, arrays[path]) for path in arrays}

    def move_outputs(self, transform: Transform, arrays: Arrays) -> Arrays:
        return {path: word.act(transform, arrays[path]) for path, word in self.outputs.items()}


class Custom(Symmetry):
    """The user's own transform: one function for the arguments, and one for the result."""

    group = Group("the given transform", {Family.CUSTOM: lambda *_: iter(())}, ())

    def __init__(self, pair: object, subject: Subject) -> None:
        if not (isinstance(pair, Sequence) and len(pair) == 2 and all(map(callable, pair))):
            raise InputError("a group is a name, or a pair of functions: on_inputs, on_output")
        self._on_inputs, self._on_output = pair
        self._subject = subject
        self._results = subject.outputs

    def transforms(self, family: Family, count: int, inputs: Arrays) -> list[Transform]:
        return [Transform(family, self.group.name)]

    def move_inputs(self, transform: Transform, arrays: Arrays) -> Arrays:
        return self._subject.map_inputs(self._on_inputs, arrays)

    def move_outputs(self, transform: Transform, arrays: Arrays) -> Arrays:
        moved = self._subject.map_outputs(self._on_output, arrays)
        if moved.keys() != self._results.keys():
            raise InputError("the function for the result must return what the model returns")
        return moved


def in_order(
    side: str, words: Words, parts: Sequence[int | str], arrays: Arrays, group: Group
) -> dict[Path, Word]:
    """The word of each array, from one for each part. Fields that are not named are invariant."""
    specs = _specs(words)
    if len(specs) == 1 and "" not in specs[0] and all(isinstance(part, str) for part in parts):
        places: list[Path] = [()]  # the result as a whole has the fields
    elif len(specs) == len(parts):
        places = [(part,) for part in parts]
    else:
        raise InputError(f"the model has {len(parts)} {side}(s), but {len(specs)} {side} word(s)")
    assigned = dict.fromkeys(arrays, INVARIANT)
    for place, spec in zip(places, specs, strict=True):
        for name, text in spec.items():
            word, start = Word.parse(text), [*map(str, place), *filter(None, name.split("."))]
            paths = [path for path in arrays if [*map(str, path[: len(start)])] == start]
            if not paths and (name or word != INVARIANT):
                known = ", ".join(path_text(side, path) for path in arrays)
                missing = path_text(side, (*place, name) if name else place)
                raise InputError(f"{missing} is not an array; the arrays are {known}")
            assigned.update(dict.fromkeys(paths, word))
    for path, word in assigned.items():
        if "edges" in group.words and word.kind != "edges" and path[-1] == "edge_index":
            raise InputError(f"{path_text(side, path)} needs a word of its own: edge_index=edges")
    return _fitted(side, assigned, arrays, group)


def by_name(
    side: str, words: Words, names: Mapping[Path, str], arrays: Arrays, group: Group
) -> dict[Path, Word]:
    """The words of the arrays that are named, by any stretch of a name such as `batch.pos`."""
    assigned = {}
    for name, text in (pair for spec in _specs(words) for pair in spec.items()):
        spellings = {p: f".{names[p]}. .{path_text('', p).strip()}." for p in arrays}
        paths = [path for path, spelt in spellings.items() if f".{name}." in spelt]
        if not paths:
            raise InputError(f"no {side} is named {name!r}; there are {listed(names.values(), 40)}")
        assigned.update(dict.fromkeys(paths, Word.parse(text)))
    return _fitted(side, assigned, arrays, group)


def are_named(words: Words) -> bool:
    return all("" not in spec for spec in _specs(words))


def _fitted(side: str, words: dict[Path, Word], arrays: Arrays, group: Group) -> dict[Path, Word]:
    for path, word in words.items():
        reason = "only an output may have it" if (side, word.kind) == ("input", "any") else None
        if reason := reason or word.misfit(arrays[path], group):
            subject = f"{path_text(side, path)}, of shape {arrays[path].shape}"
            raise InputError(f"{word.text!r} does not fit {subject}: {reason}")
    return words


def _specs(words: Words) -> list[dict[str, str]]:
    return [_fields(spec) for spec in ([words] if isinstance(words, str | Mapping) else words)]


def _fields(spec: str | Mapping[str, str]) -> dict[str, str]:
    if isinstance(spec, Mapping):
        return {str(name): str(text) for name, text in spec.items()}
    pieces = (piece.rpartition("=") for piece in re.split(r",\s*(?=[\w.]+=)", str(spec)))
    return {name: text for name, _, text in pieces}


def _sizes(kind: str, words: Mapping[Path, Word], arrays: Arrays) -> list[int]:
    chosen = ((path, word) for path, word in words.items() if word.kind == kind)
    return [arrays[path].shape[axis] for path, word in chosen for axis in word.axes]


def _common_steps(sides: list[int]) -> int:
    """A smaller or larger output follows only the shifts that fall on its own pixels."""
    steps = math.gcd(*sides)
    return steps if steps > 1 else max(sides, default=1)
