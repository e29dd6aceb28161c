"""The whole pass that a chain of steps should agree with."""

from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from nnvet.adapters.calls import ModelCall
from nnvet.analysis.trees import Array, Arrays, Path, leaves, with_leaves
from nnvet.engine.capture import UnavailableError
from nnvet.tools.probe.passes.forward import Forward, boundary_of, is_count, is_mask
from nnvet.tools.probe.passes.steps import Turn


class Text:
    """The inputs of a chain, as parts of one sequence like `like`, with its samples first."""

    def __init__(self, chain: Sequence[Turn], like: Array, axes: tuple[int, int]) -> None:
        self.axes, self._features = axes, np.moveaxis(like, axes, (0, 1)).shape[2:]
        self.paths: list[Path] = []
        self.parts: list[Array] = []
        found = [self._parts(turn, like) for turn in chain]
        later = [parts for parts in found[1:] if parts]

        def doubts(path: Path) -> tuple[int, bool, bool]:
            """A mask grows, positions count up alike, and a context stays as it is."""
            steps = np.diff([parts[path][:, -1] * 1.0 for parts in later if path in parts], axis=0)
            return later[-1][path].shape[1], bool((steps == 1).all()), not steps.any()

        best = min(later[-1], key=doubts) if later else ()
        for parts in found:
            path = best if best in parts else next(iter(parts), ())
            if not path or len(parts[path]) != len((self.parts or [parts[path]])[0]):
                break
            self.paths.append(path)
            self.parts.append(parts[path])
        self.ends = np.cumsum([part.shape[1] for part in self.parts], dtype=int)

    def _parts(self, turn: Turn, like: Array) -> dict[Path, Array]:
        alike = {
            p: self._part(a) for p, a in turn.given.items() if len(p) < 3 and _is_like(a, like)
        }
        return {path: part for path, part in alike.items() if part is not None}

    def _part(self, array: Array) -> Array | None:
        if array.ndim == len(self._features) + 2:
            array = np.moveaxis(array, self.axes, (0, 1))
        elif array.ndim == len(self._features) + 1:
            array = array[:, None]
        return array if array.ndim > 1 and array.shape[2:] == self._features else None

    def up_to(self, turn: int) -> Array:
        return np.moveaxis(np.concatenate(self.parts[: turn + 1], axis=1), (0, 1), self.axes)


def _is_like(array: Array, other: Array) -> bool:
    return array.dtype.kind != "b" and (array.dtype.kind == "f") == (other.dtype.kind == "f")


def as_in_training(trained: Forward, steps: Sequence[ModelCall]) -> Forward:
    """The call that the model was trained by, with the weights that `steps` have."""
    call = trained.call
    assert call
    tree = dict([("model", call.function), *enumerate(call.args), *call.kwargs.items()])
    given = [one for step in steps for one in (step.function, *step.args, *step.kwargs.values())]
    models = {
        type(m): m for m in given if callable(m) and type(m) not in (FunctionType, MethodType)
    }
    found = leaves(tree, lambda one: type(one) in models or call.framework.is_array(one))
    weights = leaves(given, call.framework.is_array)
    new = {
        path: models.get(type(old)) if callable(old) else _counterpart(path, old, weights)
        for path, old in found.items()
        if path not in trained.paths and (callable(old) or "float" in str(old.dtype))
    }
    if not new:
        raise UnavailableError("the steps are not those of the model that was trained")
    tree = with_leaves(tree, new)
    args, kwargs = tuple(tree[n] for n in range(len(call.args))), {k: tree[k] for k in call.kwargs}
    subject = steps[0].with_arguments(args, kwargs).capture(tree["model"])
    return Forward(subject, trained.paths, trained.site, labels=trained.labels, batch=trained.batch)


def _counterpart(path: Path, old: Any, weights: dict[Path, Any]) -> Any:
    def likeness(other: Path) -> int:
        return sum(path[-count:] == other[-count:] for count in range(1, len(path) + 1))

    alike = [other for other, new in weights.items() if new.shape == old.shape and likeness(other)]
    if not alike:
        raise UnavailableError("the steps are not given the weights that were trained")
    return weights[max(alike, key=likeness)]


def in_training_form(forward: Forward, path: Path, text: Array, axis: int) -> Arrays:
    """Its other inputs have to follow from the sequence: labels, positions, or masks."""
    given, inputs = forward.inputs[path], {path: text}
    for other, array in forward.inputs.items():
        if other == path:
            continue
        if other in forward.labels and array.shape == given.shape:
            inputs[other] = text
        elif boundary_of(array) is not None:
            inputs[other] = array[..., : text.shape[axis], : text.shape[axis]]
        elif is_count(array):
            inputs[other] = np.arange(text.shape[axis]).reshape(*[1] * (array.ndim - 1), -1)
        elif is_mask(array) and array.shape == given.shape[:2]:
            edge = min((array.take(end, axis) for end in (0, -1)), key=lambda e: len(np.unique(e)))
            inputs[other] = np.full(text.shape[:2], edge[0])
        else:
            raise UnavailableError("the model was trained with inputs that the steps lack")
    return inputs


def in_first_form(chain: Sequence[Turn], text: Text) -> Arrays:
    """The first step's own inputs, for all the positions of `chain`."""
    lengths, ends = [part.shape[1] for part in text.parts[: len(chain)]], text.ends[: len(chain)]
    inputs = {text.paths[0]: text.up_to(len(chain) - 1)}
    given = [turn.given for turn in chain]
    for path, first in given[0].items():
        if path in inputs or first.ndim not in (1, 2) or any(path not in one for one in given):
            continue
        sizes = [one[path].shape[-1] for one in given]
        if sizes == lengths:
            inputs[path] = np.concatenate([one[path] for one in given], axis=-1)
        elif sizes == ends.tolist():
            inputs[path] = given[-1][path]
    return inputs
