"""The test that a model can fit one batch, for Python and pytest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnvet.adapters.batches import as_numpy, is_array
from nnvet.analysis.trees import Array
from nnvet.model.errors import InputError
from nnvet.tools.equivariance.loading import subject_of
from nnvet.tools.probe.learning.skill import Targets, Task, is_constant, skill_text

_FITTED = 0.8  # a skill that dropout and a constant rate still allow
_STRIDE = 10  # steps between two looks at the outputs


def assert_learns(
    model: Callable[..., Any],
    inputs: Any,
    targets: Any,
    step: Callable[[Any, Any], object] | None = None,
    *,
    steps: int = 300,
) -> None:
    """Fail unless `model(inputs)` comes close to `targets` within `steps` calls of `step`.

    `step(inputs, targets)` makes one update; a compiled Keras model needs none. This trains
    `model`, so give it a new one. A tuple of `inputs` is spread over the model's arguments.
    """
    __tracebackhide__ = True
    step = step or getattr(model, "train_on_batch", None)
    if step is None:
        raise InputError("give `step`, a function of the inputs and targets that makes one update")
    first = outputs = _outputs(model, inputs)
    given = as_numpy(targets) if is_array(targets) else None
    wanted = None if given is None else Targets.of(given, outputs.size)
    if wanted is None or not wanted.rows.std(0).any():
        raise InputError(
            f"the targets must be an array for outputs of shape {outputs.shape}, and not all equal"
        )
    for done in range(1, steps + 1):
        step(inputs, targets)
        if done % _STRIDE == 0 or done == steps:
            outputs = _outputs(model, inputs)
            if _skill(wanted, outputs) >= _FITTED:
                return
    signs = [f"after {steps:,} steps {skill_text(_skill(wanted, outputs))}"]
    if np.array_equal(first, outputs):
        signs.append("the steps did not change its outputs")
    elif is_constant(outputs):
        signs.append("it gives every sample the same output")
    raise AssertionError(
        f"the model cannot fit one batch: {'; '.join(signs)}. "
        "`nnvet probe` on the training script looks for the cause"
    )


def _outputs(model: Callable[..., Any], inputs: Any) -> Array:
    """The first array in the result, from a run that leaves the model and its generators be."""
    args = inputs if type(inputs) is tuple else (inputs,)
    return next(iter(subject_of(model, args).outputs.values()))


def _skill(targets: Targets, outputs: Array) -> float:
    """No loss says whether the outputs are scores or probabilities, so either may be right."""
    readings = (False,) if targets.task is Task.VALUES else (False, True)
    return max(targets.skill(outputs, are_scores) for are_scores in readings)
