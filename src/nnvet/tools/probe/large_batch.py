"""Where the loss is a function, as in JAX: its micro-batches, against the one large batch."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nnvet.adapters.batches import arrays_in, as_numpy
from nnvet.adapters.calls import ModelCall
from nnvet.analysis.trees import Array, Path
from nnvet.engine.capture import UnavailableError, run
from nnvet.engine.subject import Subject
from nnvet.model.accumulation import Accumulation, MicroBatch
from nnvet.model.changes import SetInput, SetSetting

_FIT = 1e-2  # the residual up to which an array is a sum of the gradients; a step loses digits


def first_update(
    calls: Sequence[ModelCall], held: Iterable[Any], rate: float | None
) -> Accumulation | None:
    """`held` are the script's arrays just after it: one of them is a sum of the gradients."""
    parts = list(_with_equal_weights(calls))
    if len(parts) < 2:
        return None
    steps = [call.capture() for call in parts]
    inputs = steps[0].inputs
    path = _largest_weight(parts[0])
    data = [at for at in inputs if any(_differ(inputs[at], one.inputs[at]) for one in steps)]
    if not data or any(inputs[at].shape in ((), (2,)) for at in data):
        raise UnavailableError("the micro-batches differ in a key or a number, besides their data")
    try:
        joined = [SetInput(at, np.concatenate([one.inputs[at] for one in steps])) for at in data]
    except ValueError as error:
        raise UnavailableError("the micro-batches' shapes cannot be joined") from error
    gradients = np.stack([_gradient(one, path) for one in steps], axis=1)
    right = _coefficients(gradients, _gradient(steps[0], path, *joined))
    if right is None:
        raise UnavailableError("the loss mixes the samples of a batch")
    weight = inputs[path]
    arrays = [one for one in map(as_numpy, held) if one is not None and one.shape == weight.shape]
    moves = [(weight - array) / (rate or 1) for array in arrays]
    for position, candidate in enumerate([*moves, *arrays]):
        used = _coefficients(gradients, candidate.ravel())
        if used is not None and (used > 1e-3 * used.max()).all():
            triples = zip(gradients.T, used, right, strict=True)
            group = Accumulation([MicroBatch(one * a, a / b) for one, a, b in triples])
            group.total = used.sum() / right.sum() if rate and position < len(moves) else None
            trace = run(steps[0], SetSetting("trace", True)).completed().trace
            loss = next(iter(trace.outputs.values())) if trace else None
            group.span = (loss and loss.site.span) or parts[0].site.span
            return group
    raise UnavailableError("the sum of the micro-batches' gradients was not found")


def _with_equal_weights(calls: Sequence[ModelCall]) -> Iterator[ModelCall]:
    weight = None
    for call in calls:
        if weight is not None:  # before it is opened, which is slow
            given = arrays_in([call.args, call.kwargs]).values()
            if all(_differ(weight, array) for array in given):
                return
        for inner in call.inside() if call.sort == "compiled" else [call]:
            if inner.sort == "differentiated":
                own = arrays_in(inner.args)[_largest_weight(inner)]
                if weight is not None and _differ(weight, own):
                    return
                weight = own
                yield inner
        if weight is None:
            return


def _largest_weight(call: ModelCall) -> Path:
    weights = {at: one for at, one in arrays_in(call.args[:1]).items() if one.dtype.kind == "f"}
    if not weights:
        raise UnavailableError("the loss function's first argument holds no weights")
    return max(weights, key=lambda at: weights[at].size)


def _differ(first: Array, second: Array) -> bool:
    return not np.array_equal(first, second)


def _gradient(step: Subject, path: Path, *changes: SetInput) -> Array:
    loss = next(iter(step.outputs))
    outcome = run(step, SetSetting("gradients", {loss: np.ones(())}), *changes)
    if outcome.error:
        raise UnavailableError(f"the loss does not run on one large batch: {outcome.error}")
    return outcome.gradients[path].ravel().astype(float)


def _coefficients(gradients: Array, target: Array) -> Array | None:
    """With which the gradients add up to `target`, if they do."""
    size = np.linalg.norm(target)
    if not (0 < size < np.inf and len(target) > gradients.shape[1]):
        return None
    found: Array = np.linalg.lstsq(gradients, target, rcond=None)[0]
    return found if np.linalg.norm(gradients @ found - target) < _FIT * size else None
