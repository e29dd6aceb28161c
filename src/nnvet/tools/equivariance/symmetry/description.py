"""The user's description of a symmetry, checked against the model's arrays."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from nnvet.analysis.trees import Array, Arrays, Path, path_text
from nnvet.engine.subject import Subject
from nnvet.model.errors import InputError
from nnvet.tools.equivariance.symmetry.groups import GROUPS, Family, Group, Scene, Transform
from nnvet.tools.equivariance.symmetry.words import Word

# A word for a whole argument, or words for its fields: a mapping, or "pos=point,x=invariant".
Words = Sequence[str | Mapping[str, str]]
Pair = tuple[Callable[..., Any], Callable[[Any], Any]]
INVARIANT = Word.parse("invariant")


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


class Described(Symmetry):
    def __init__(self, group: Group, inputs: Words, outputs: Words, subject: Subject) -> None:
        self.group = group
        self.inputs = _assign("input", inputs, range(len(subject.args)), subject.inputs, group)
        self._results = subject.outputs
        parts = list(dict.fromkeys(path[0] for path in self._results))
        self.outputs = _assign("output", outputs, parts, self._results, group)
        if all(word == INVARIANT for word in self.inputs.values()):
            raise InputError(f"every input is invariant, so {group.name} has nothing to act on")
        self._check_sets(subject.inputs)

    def _check_sets(self, inputs: Arrays) -> None:
        sizes = _sizes("set", self.inputs, inputs)
        for size in _sizes("set", self.outputs, self._results):
            if size not in sizes:
                raise InputError(
                    f"an output is a set of {size}, but no input is: they have {sizes}"
                )
        for path, word in self.inputs.items():
            if word.kind == "edges" and not (sizes and inputs[path].max(initial=0) < sizes[0]):
                raise InputError(f"{path_text('input', path)} must index the first set:K input")
        self._pin_edges(inputs)

    def _pin_edges(self, inputs: Arrays) -> None:
        """Edges are reordered with a set of their size, unless some of their features stay."""
        arrays = ((self.inputs, inputs), (self.outputs, self._results))
        staying = {a[p].shape[:1] for words, a in arrays for p in a if words[p] == INVARIANT}
        self.inputs = {
            path: replace(word, axes=())
            if word.kind == "edges" and inputs[path].shape[-1:] in staying
            else word
            for path, word in self.inputs.items()
        }

    def transforms(self, family: Family, count: int, inputs: Arrays) -> list[Transform]:
        sampler = self.group.samplers[family]
        return list(islice(sampler(np.random.default_rng(0), self._scene(inputs)), count))

    def _scene(self, inputs: Arrays) -> Scene:
        points = [inputs[path] for path, word in self.inputs.items() if word.kind == "point"]
        spreads = [p.reshape(-1, p.shape[-1]).std(axis=0).max() for p in points if p.size]
        sides = _sizes("image", self.inputs, inputs) + _sizes("image", self.outputs, self._results)
        grid = (_common_steps(sides[::2]), _common_steps(sides[1::2]))
        sets = {size: _segments(size, inputs) for size in _sizes("set", self.inputs, inputs)}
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


def _assign(
    side: str, words: Words, parts: Sequence[int | str], arrays: Arrays, group: Group
) -> dict[Path, Word]:
    """The word of each array. Fields that are not named are invariant."""
    specs = [_fields(spec) for spec in ([words] if isinstance(words, str | Mapping) else words)]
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
        if reason := word.misfit(arrays[path], group):
            subject = f"{path_text(side, path)}, of shape {arrays[path].shape}"
            raise InputError(f"{word.text!r} does not fit {subject}: {reason}")
    return assigned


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


def _segments(size: int, inputs: Arrays) -> Array:
    """Graph libraries need each graph's nodes together, so a sorted batch vector stays sorted."""
    for array in inputs.values():
        is_index = array.shape == (size,) and array.dtype.kind in "iu" and size
        if is_index and array[0] == 0 and array[-1] < size - 1 and set(np.diff(array)) <= {0, 1}:
            return array
    return np.zeros(size)
