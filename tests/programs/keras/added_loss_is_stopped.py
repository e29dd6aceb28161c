"""A layer adds a penalty on activations that it has cut off from the weights.

expect: detached-term
backends: jax
"""

import random

import keras
import numpy as np

random.seed(0)
x = np.random.default_rng(0).normal(size=(16, 4)).astype("float32")


class Sparse(keras.Layer):
    def call(self, code):
        shown = keras.ops.stop_gradient(code)  # cause
        # fixed: shown = code
        self.add_loss(0.1 * keras.ops.mean(keras.ops.abs(shown)))
        return code


model = keras.Sequential(
    [keras.Input((4,)), keras.layers.Dense(3), Sparse(), keras.layers.Dense(4)]
)
model.compile("sgd", "mse")
print(model.fit(x, x, batch_size=4, shuffle=False, verbose=0).history["loss"])
