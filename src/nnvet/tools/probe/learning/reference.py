"""What the data allows: the skill of a simple learner, on samples that it has not seen."""

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.tools.probe.learning.skill import Targets, Task

MOST_SAMPLES = 600  # the work grows with the cube; these take a tenth of a second
FEWEST_SAMPLES = 24
_MOST_FEATURES = 4096
_MOST_CLASSES = 32  # the commonest; a rare one cannot be learnt from so few samples


def reference_skill(inputs: Array | None, targets: Targets) -> float:
    """Of kernel ridge regression, leaving out one sample at a time. 0 unless it is above chance."""
    if inputs is None or len(targets.rows) not in (len(inputs), np.prod(inputs.shape[:2])):
        return 0
    if len(targets.rows) != len(inputs):  # there is a target for each position
        inputs = inputs.reshape(len(targets.rows), -1)
    elif inputs[0].size > 1:  # a sample that came twice would give itself away
        first = distinct(inputs)
        inputs, targets = inputs[first], Targets(targets.task, targets.rows[first])
    is_counted = targets.rows >= 0 if targets.task is Task.CLASSES else np.ones(len(inputs), bool)
    inputs, wanted = inputs[is_counted][:MOST_SAMPLES], targets.rows[is_counted][:MOST_SAMPLES]
    if targets.task is Task.CLASSES and len(wanted):
        wanted = wanted[:, None] == np.argsort(-np.bincount(wanted))[:_MOST_CLASSES]
    count = len(wanted)
    if count < FEWEST_SAMPLES or not (np.isfinite(inputs).all() and wanted.var(0).any()):
        return 0
    wanted = wanted[:, :: wanted.shape[1] // _MOST_FEATURES + 1].astype(float)
    wanted -= wanted.mean(0)
    errors = (_error(kernel, wanted) for kernel in _kernels(inputs.reshape(count, -1)))
    skill = float(1 - min(errors) / (wanted**2).mean())
    # The best of these fits reaches about 4 / count on random targets, and rarely thrice that.
    return skill if skill > max(0.08, 14 / count) else 0


def distinct(inputs: Array) -> Array:
    """The position at which each sample first comes."""
    first = {row.tobytes(): place for place, row in reversed(list(enumerate(inputs)))}
    return np.array(sorted(first.values()))


def _kernels(inputs: Array) -> list[Array]:
    inputs = inputs[:, :: inputs.shape[1] // _MOST_FEATURES + 1]
    if inputs.dtype.kind in "iu" and inputs.dtype != np.uint8:  # tokens: by place, and as a bag
        same = sum(column[:, None] == column for column in inputs.T[:256])
        tokens = np.unique(inputs, return_inverse=True)[1].reshape(inputs.shape) % _MOST_FEATURES
        bags = np.stack([np.bincount(row, minlength=tokens.max() + 1) for row in tokens])
        products = [np.asarray(same, float), bags @ bags.T.astype(float)]
    else:
        features = (inputs - inputs.mean(0, dtype=float)) / (inputs.std(0, dtype=float) + 1e-30)
        products = [features @ features.T]
    kernels = []
    for product in products:
        product = product / max(product.diagonal().mean(), 1e-30)
        distances = product.diagonal()[:, None] + product.diagonal() - 2 * product
        kernels += [product, np.exp(-distances / 2), np.exp(-2 * distances)]
    return kernels


def _error(kernel: Array, wanted: Array) -> float:
    inverse = np.linalg.inv(kernel + 0.3 * np.eye(len(kernel)))
    return float(((inverse @ wanted / inverse.diagonal()[:, None]) ** 2).mean())
