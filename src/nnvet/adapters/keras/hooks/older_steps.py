"""On TensorFlow, Keras 3.6 draws each batch inside its compiled step, where none can be kept.

Here the batch is drawn first, as later versions do. The step proper is compiled as before.
"""

from functools import partial
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import KerasHooks
from nnvet.adapters.threads import BUILDS


def draw_outside_steps(hooks: KerasHooks) -> None:
    for name in ("train_function", "test_function"):
        hooks.after(keras.Model, f"make_{name}", partial(_open, name), BUILDS)


def _open(name: str, model: Any, /, *args: Any, **kwargs: Any) -> None:
    import tensorflow as tf  # not at the top: it imports Keras while it is itself half imported

    is_plain = model.distribute_strategy is tf.distribute.get_strategy()
    step = getattr(model, name)
    if is_plain and not tf.distribute.has_strategy() and _compat.draws_its_batch(step):
        vars(model)[name] = _Step(step, partial(tf.errors.OutOfRangeError, None, None, "No more"))


class _Step:
    def __init__(self, compiled: Any, ran_out: Any) -> None:
        self._compiled, self._ran_out = compiled, ran_out
        self._iterator: Any = None

    def __call__(self, iterator: Any) -> Any:
        self._iterator = iterator
        try:
            return self._compiled.python_function(iterator)
        except StopIteration:
            raise self._ran_out() from None

    def __getattr__(self, name: str) -> Any:
        if name == "function_spec":  # TensorBoard is about to ask for its graph
            self._compiled.get_concrete_function(self._iterator)
        return getattr(object.__getattribute__(self, "_compiled"), name)
