"""Other inputs and settings than the given ones, which may hide a fault by luck."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np

from nnvet.analysis.distance import difference
from nnvet.analysis.trees import Array, Arrays
from nnvet.analysis.wording import counted
from nnvet.engine.capture import NothingToTestError
from nnvet.engine.trace import Trace
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.reading.uses import Uses

Variants = Callable[[Bench], Iterable[tuple[str, Bench]]]  # each with words that describe it

_ON_A_LATTICE = "with the positions on a lattice"
# At size 3 a batch axis can be mistaken for xyz.
_BATCH_SIZES = (1, 2, 3)
_SPATIAL = ("point", "vector", "pseudovector")


def perturbed(bench: Bench, seed: int, share: float = 0.3) -> Arrays:
    """The inputs with noise added. Whole numbers are labels or masks, unless they are places."""
    random = np.random.default_rng(seed)
    inputs = dict(bench.inputs)
    for path, array in inputs.items():
        word = bench.symmetry.inputs.get(path)
        if array.dtype.kind != "f" or not array.size or not np.isfinite(array).all():
            continue
        if (word and word.kind in (*_SPATIAL, "image")) or (array != array.round()).any():
            spread = array.std() or 1
            # Scaling the noise by each element keeps signs and zeros, which may be required.
            scale = spread if word and word.kind in _SPATIAL else np.minimum(abs(array), spread)
            varied = array + share * scale * random.uniform(-1, 1, array.shape)
            inputs[path] = _as_regular_as(array, varied)
    return inputs


def _as_regular_as(given: Array, varied: Array) -> Array:
    """A model may rely on symmetric matrices, frames, unit vectors, and sums of 0 or 1."""

    def holds(found: Array, wanted: Array | float) -> bool:
        return bool(np.allclose(found, wanted, rtol=0, atol=1e-6 * abs(given).max()))

    if given.ndim > 1 and given.shape[-1] == given.shape[-2]:
        if holds(given, given.swapaxes(-1, -2)):
            return np.asarray((varied + varied.swapaxes(-1, -2)) / 2)
        if holds(given @ given.swapaxes(-1, -2), np.eye(given.shape[-1])):
            left, _, right = np.linalg.svd(varied)
            return np.asarray(left @ right)
    for axis in (axis for axis, size in enumerate(given.shape) if size > 1):
        if holds(np.linalg.norm(given, axis=axis), 1):
            return np.asarray(varied / np.linalg.norm(varied, axis=axis, keepdims=True))
        if holds(given.sum(axis), 1):
            return np.asarray(varied / varied.sum(axis, keepdims=True))
        if holds(given.mean(axis), 0):
            return np.asarray(varied - varied.mean(axis, keepdims=True))
    return varied


def can_perturb(bench: Bench) -> bool:
    return any(array is not bench.inputs[path] for path, array in perturbed(bench, 0).items())


def _other_inputs(bench: Bench) -> Iterator[tuple[str, Bench]]:
    if not can_perturb(bench):
        raise NothingToTestError("no input holds real numbers that could be varied")
    return (("on other inputs", bench.on(perturbed(bench, seed))) for seed in (1, 2))


def _other_batches(bench: Bench) -> Iterator[tuple[str, Bench]]:
    words, inputs = bench.symmetry.inputs, bench.inputs
    graphs = Uses(inputs, Trace()).graphs
    if words and graphs.count > 1:
        graphs = Uses(inputs, bench.trace).graphs
    for count in (size for size in _BATCH_SIZES if words and size < graphs.count):
        yield f"with {counted(count, 'graph')}", bench.on({**inputs, **graphs.first(count)})
    if words and graphs.count > 1:
        return
    sizes = {
        len(inputs[path])
        for path, word in words.items()
        if word.axes and word.kind != "edges"
        if min(axis % inputs[path].ndim for axis in word.axes) >= (1 if word.kind == "set" else 2)
    }
    given = max(sizes, default=0)
    is_set = any(word.kind == "set" and 0 in word.axes for word in words.values())
    if len(sizes) != 1 or is_set:
        raise NothingToTestError("the inputs have no batch axis")
    pool = [inputs, perturbed(bench, 1), perturbed(bench, 2)]
    for size in sorted({*_BATCH_SIZES} - {given}):
        resized = {
            path: np.concatenate([one[path] for one in pool])[:size]
            for path, array in inputs.items()
            if array.shape[:1] == (given,)
        }
        yield f"with a batch of {size}", bench.on({**inputs, **resized})


def _on_a_lattice(bench: Bench) -> Iterator[tuple[str, Bench]]:
    """Random positions have no equal distances; crystals and grids are full of them."""
    moved = {
        path: _lattice_like(array)
        for path, word in bench.symmetry.inputs.items()
        if word.kind in ("point", "set") and (array := bench.inputs[path]).dtype.kind == "f"
        if array.ndim > 1 and array.shape[-1] in (2, 3)
    }
    if not moved:
        raise NothingToTestError("no input holds positions")
    yield _ON_A_LATTICE, bench.on({**bench.inputs, **moved})


def _lattice_like(array: Array) -> Array:
    count, dimensions = array.shape[-2:]
    side = int(np.ceil(count ** (1 / dimensions)))
    sites = np.array(list(product(range(side), repeat=dimensions))[:count])
    spacing = 2.0 ** np.round(np.log2(3 * (array.std() or 1) / side))  # exact in any dtype
    return np.broadcast_to(sites * spacing, array.shape).copy()


def is_singular(bench: Bench, words: str, error: float) -> bool:
    """Whether the inputs are degenerate, so that their last digits account for `error`."""
    if words == _ON_A_LATTICE:  # with points in line, and equal moments of inertia
        return True
    nudged = bench.run(perturbed(bench, 3, share=bench.rounding / 10))
    changes = (difference(nudged[p], array, bench.floor) for p, array in bench.outputs.items())
    return max(changes) > error / 100


def _setting(words: str, **changes: bool) -> Variants:
    return lambda bench: [(words, bench.having(**changes))]


CHECKS: dict[str, Variants] = {
    "several-inputs": _other_inputs,
    "several-batch-sizes": _other_batches,
    "train-and-eval-mode": _setting("in the other mode, train or eval", other_mode=True),
    "varied-parameters": _setting("once zero biases and unit scales move", shaken=True),
    "tied-inputs": _on_a_lattice,
    "cpu-and-gpu": _setting("on the other device", gpu=True),
}
