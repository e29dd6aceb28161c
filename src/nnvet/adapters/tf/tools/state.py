"""TensorFlow's tensors and modules, for checkpoints and set-up."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.state import FrameworkState, Stored
from nnvet.model.machine import Framework


@contextmanager
def _eagerly() -> Iterator[None]:
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)


class _TensorFlow(FrameworkState):
    def to_stored(self, thing: Any) -> Stored | None:
        is_array = isinstance(thing, tf.Tensor | tf.Variable)
        return Stored.of(np.asarray(thing.numpy())) if is_array else None

    def from_stored(self, stored: Stored) -> Any:
        return tf.convert_to_tensor(stored.as_numpy())

    def state_of(self, thing: Any) -> Any:
        if isinstance(thing, tf.random.Generator):
            return thing.state
        return list(thing.variables) if isinstance(thing, tf.Module) else None

    def load(self, thing: Any, state: Any) -> Any:
        if isinstance(thing, tf.Variable):
            thing.assign(state)
        elif isinstance(thing, tf.random.Generator):
            thing.reset(state)
        elif isinstance(thing, tf.Module):
            for variable, saved in zip(thing.variables, state, strict=True):
                variable.assign(saved)
        else:
            return None
        return thing

    def seed(self, seed: int) -> None:
        tf.random.set_seed(seed)

    def eagerly(self) -> AbstractContextManager[Any] | None:
        has_graphs = any(name.startswith("__autograph_generated") for name in [*sys.modules])
        return _eagerly() if has_graphs else None

    def describe(self) -> Framework:
        devices = tuple(device.name for device in tf.config.list_physical_devices("GPU"))
        cuda = tf.sysconfig.get_build_info().get("cuda_version", "")
        return Framework("tensorflow", tf.__version__, devices, cuda)


FRAMEWORK = _TensorFlow()
