"""TensorFlow's tensors and modules, for checkpoints and set-up."""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.state import FrameworkState, Stored
from nnvet.model.machine import Framework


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

    def run_eagerly(self, is_on: bool) -> bool:
        has_rewritten = any(name.startswith("__autograph_generated") for name in [*sys.modules])
        if has_rewritten:
            tf.config.run_functions_eagerly(is_on)
        return has_rewritten

    def describe(self) -> Framework:
        devices = tuple(device.name for device in tf.config.list_physical_devices("GPU"))
        cuda = tf.sysconfig.get_build_info().get("cuda_version", "")
        return Framework("tensorflow", tf.__version__, devices, cuda)


FRAMEWORK = _TensorFlow()
