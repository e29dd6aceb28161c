"""Where `model.axes` says that an axis comes from is where NumPy took its elements from.

Each element of a test array is its own position, so an output shows what moves along each axis.
"""

import math

import numpy as np
import pytest

from nnvet.analysis.axes import Relation, axes_of, descent, onward, reshape_groups
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE

TRIALS = 300


def value_of(array):
    return Value(array.shape, array.dtype.name)


def some_shape(random, fewest=1, smallest=1):
    return tuple(random.integers(smallest, 5, random.integers(fewest, 5)).tolist())


def positions(shape):
    return np.arange(math.prod(shape)).reshape(shape)


def made(name, kind, inputs, result, **args):
    op = Op(name, kind, tuple(inputs), NOWHERE, args=args)
    op.outputs = (Value(result.shape, result.dtype.name, op=op),)
    return op.outputs[0]


def moving_along(result, axis, shape):
    """The axes of an array of `shape` whose coordinate changes along this axis of `result`."""
    coordinates = np.unravel_index(result, shape)
    return {n for n, one in enumerate(coordinates) if np.diff(one, axis=axis).any()}


def transposed(random, x):
    order = random.permutation(x.ndim).tolist()
    return x.transpose(order), "transpose", Kind.TRANSPOSE, {"permutation": order}


def reshaped(random, x):
    factors = [f for size in x.shape for f in ((2, 2) if size == 4 else (size,))]
    factors = random.permutation(factors) if random.random() < 0.3 else factors
    runs = np.split(np.array(factors), np.sort(random.integers(0, len(factors) + 1, 2)))
    return x.reshape([int(run.prod()) for run in runs]), "reshape", Kind.RESHAPE, {}


def unsqueezed(random, x):
    axis = int(random.integers(-x.ndim - 1, x.ndim + 1))
    return np.expand_dims(x, axis), "unsqueeze", Kind.RESHAPE, {"axis": axis}


def squeezed(random, x):
    return x.squeeze(), "squeeze", Kind.RESHAPE, {"axis": None}


def reduced(random, x):
    axis = tuple(n - x.ndim * int(random.integers(2)) for n in range(x.ndim) if random.integers(2))
    return x.min(axis, keepdims=bool(random.integers(2))), "min", Kind.REDUCE, {"axis": axis}


def tiled(random, x):
    return np.tile(x, some_shape(random)), "tile", Kind.REPEAT, {}


def stacked(random, x):
    axis = int(random.integers(-x.ndim - 1, x.ndim + 1))
    return np.stack([x], axis), "stack", Kind.STACK, {"axis": axis}


def sliced(random, x):
    choices = [0, -1, slice(None), slice(1, None), slice(None, None, 2), slice(None, None, -1)]
    index = [choices[random.integers(len(choices))] for _ in range(random.integers(x.ndim + 1))]
    index = [slice(None) if part == slice(1, None) and 1 in x.shape else part for part in index]
    for extra in (None, ..., None):
        if random.integers(2):
            index.insert(random.integers(len(index) + 1), extra)
    return x[tuple(index)], "index", Kind.INDEX, {"index": tuple(index)}


@pytest.mark.parametrize(
    "move", [transposed, reshaped, unsqueezed, squeezed, reduced, tiled, stacked, sliced]
)
def test_sources_are_the_axes_whose_elements_move_along(move):
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        x = positions(some_shape(random))
        source = value_of(x)
        result, name, kind, args = move(random, x)
        for axis in axes_of(made(name, kind, [source], result, **args)):
            how, seen = descent(axis), moving_along(result, axis.position, x.shape)
            claimed = {one.position for one in how.sources if one.size > 1}
            trial = (x.shape, result.shape, args, axis.position)

            assert not how.guessed, trial
            is_exact = axis.size > 1 and how.relation is not Relation.REGROUPED
            assert seen == claimed if is_exact else seen <= claimed, trial
            assert how.relation is not Relation.KEPT or how.sources[0].size == axis.size, trial
            assert all((axis, how) in onward(one, axis.value.op) for one in how.sources), trial


def test_index_arrays_put_their_axes_where_numpy_does():
    random = np.random.default_rng(0)
    picks = np.zeros((5, 6), int)  # sizes that no other axis has
    picker = value_of(picks)
    for _ in range(TRIALS):
        x = positions(some_shape(random, smallest=2))
        kinds = random.integers(3, size=x.ndim)
        kinds[random.integers(x.ndim)] = 0
        result = x[tuple((picks, 0, slice(None))[kind] for kind in kinds)]
        index, source = tuple((picker, 0, slice(None))[kind] for kind in kinds), value_of(x)
        for axis in axes_of(made("index", Kind.INDEX, [source, picker], result, index=index)):
            (origin,) = descent(axis).sources

            assert origin.size == axis.size, (x.shape, kinds)
            if origin.value is source:
                assert moving_along(result, axis.position, x.shape) == {origin.position}


def test_reshape_groups_cover_both_shapes_with_equal_counts():
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        x = positions(some_shape(random))
        after = reshaped(random, x)[0].shape
        groups = reshape_groups(x.shape, after)

        assert [n for old, _ in groups for n in old] == list(range(x.ndim))
        assert [n for _, new in groups for n in new] == list(range(len(after)))
        for old, new in groups:
            assert math.prod(x.shape[n] for n in old) == math.prod(after[n] for n in new)


def broadcastable(random, shape):
    return tuple(size if random.integers(3) else 1 for size in shape[random.integers(len(shape)) :])


def broadcast(random):
    shape = some_shape(random, smallest=2)
    return np.add, Kind.ELEMENTWISE, [broadcastable(random, shape) for _ in range(2)], {}


def multiplied(random):
    batch = some_shape(random, smallest=2)
    left, right = (*broadcastable(random, batch), 3, 1), (*broadcastable(random, batch), 1, 2)
    shapes = [left if random.integers(4) else (1,), right if random.integers(4) else (1,)]
    return np.matmul, Kind.MATMUL, shapes, {}


def summed(random):
    sizes = dict(zip("abcd", (2, 3, 2, 3), strict=True))
    terms = ["".join(random.permutation(list(sizes))[: random.integers(1, 4)]) for _ in range(2)]
    kept = "".join(random.permutation(sorted({*"".join(terms)}))[: random.integers(1, 4)])
    equation = f"{','.join(terms)}->{kept}"
    shapes = [tuple(sizes[label] for label in term) for term in terms]
    return lambda *arrays: np.einsum(equation, *arrays), Kind.EINSUM, shapes, {"equation": equation}


@pytest.mark.parametrize("pairing", [broadcast, multiplied, summed])
def test_an_operand_that_varies_along_one_axis_shows_where_that_axis_goes(pairing):
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        function, kind, shapes, args = pairing(random)
        operands = [np.ones(shape) for shape in shapes]
        inputs = list(map(value_of, operands))
        output = made("op", kind, inputs, function(*operands), **args)
        for place, source in enumerate(inputs):
            for axis in (axis for axis in axes_of(source) if axis.size > 1):
                ramp = np.indices(source.shape)[axis.position]
                result = function(*operands[:place], ramp, *operands[place + 1 :])
                seen = {n for n in range(result.ndim) if np.diff(result, axis=n).any()}

                assert {one.position for one, _ in onward(axis, output.op)} == seen, (shapes, args)
