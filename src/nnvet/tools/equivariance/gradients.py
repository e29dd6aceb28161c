"""The gradient of an invariant loss must turn with the input."""

import numpy as np

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.trees import Arrays, Path
from nnvet.engine.capture import NothingToTestError, UnavailableError
from nnvet.tools.equivariance.bench import Bench, Measurement
from nnvet.tools.equivariance.symmetry.groups import Family, Transform
from nnvet.tools.equivariance.symmetry.words import ANY
from nnvet.tools.equivariance.variations import perturbed


def lacks_gradient(bench: Bench) -> bool:
    """Whether finite outputs have a gradient that is not, for an input that the group moves."""
    if Family.CUSTOM in bench.families:
        raise NothingToTestError("how gradients follow a custom transform is not known")
    words = bench.symmetry.inputs.items()
    moved = [path for path, word in words if word.axes and bench.inputs[path].dtype.kind == "f"]
    if not moved:
        raise NothingToTestError("the group acts on no input that holds real numbers")
    if not any(_moves_like_its_weights(bench, path) for path in bench.outputs):
        raise NothingToTestError("no output has a word that says how its gradient moves")
    found = _gradients(bench, bench.inputs, _weights(bench))
    own = {path: found[path] for path in moved if path in found}
    return _are_finite(bench.outputs) and not _are_finite(own)


def gradient_error(bench: Bench) -> Measurement:
    inputs, symmetry, weights = bench.inputs, bench.symmetry, _weights(bench)

    def gradients(at: Arrays, weighed: Arrays) -> Arrays:
        # A mask may hold floats, but the symmetry need not survive between 0 and 1.
        found = _gradients(bench, at, weighed)
        return {path: array for path, array in found.items() if symmetry.inputs[path].axes}

    plain = gradients(inputs, weights)
    if not plain:
        raise UnavailableError("no input that the group acts on has a gradient")
    if not _are_finite(plain):
        raise UnavailableError("the gradients are not finite")
    if not any(array.any() for array in plain.values()):
        raise UnavailableError("the gradients are all zero: the model may detach its inputs")
    floor = max(bench.floor, *map(size_of, plain.values()))

    def distance(first: Arrays, second: Arrays) -> float:
        return max(difference(first[path], second[path], floor) for path in first)

    def measure(transform: Transform) -> Measurement:
        # A gradient is a direction, which a translation leaves alone.
        linear = Transform(transform.family, "") if transform.offset.any() else transform
        moved = gradients(
            symmetry.move_inputs(transform, inputs), symmetry.move_outputs(linear, weights)
        )
        return Measurement(distance(moved, symmetry.move_inputs(linear, plain)), transform)

    found = [measure(bench.transforms(family, 1)[0]) for family in bench.families]
    worst = max(found, key=lambda one: one.error)
    if worst.error > 100 * bench.rounding:
        nudged = gradients(perturbed(bench, 3, bench.rounding / 10), weights)
        if distance(nudged, plain) > worst.error / 100:
            raise UnavailableError("the gradients are swamped by rounding")
    return worst


def _weights(bench: Bench) -> Arrays:
    """Of each element of the outputs, in the sum that is differentiated."""
    random = np.random.default_rng(0)
    weights = {path: random.normal(size=array.shape) for path, array in bench.outputs.items()}
    return {
        path: np.asarray(one * _moves_like_its_weights(bench, path))
        for path, one in weights.items()
    }


def _moves_like_its_weights(bench: Bench, output: Path) -> bool:
    """Not with no definite word, nor in Voigt's order, which does not keep lengths."""
    word = bench.word(output) or ANY
    return word != ANY and not (
        word.kind == "tensor" and bench.outputs[output].shape[word.axes[0]] == 6
    )


def _gradients(bench: Bench, at: Arrays, weights: Arrays) -> Arrays:
    floats = {path: weights[path] for path, one in bench.outputs.items() if one.dtype.kind == "f"}
    try:
        return bench.outcome(at, gradients=floats).gradients
    except RuntimeError as error:
        if any(op.name == "grad" for op in bench.trace.ops.values()):
            raise NothingToTestError("the model takes a gradient, and keeps no graph") from error
        raise


def _are_finite(arrays: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())
