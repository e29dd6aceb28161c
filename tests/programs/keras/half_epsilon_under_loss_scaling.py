"""Under mixed_float16 an epsilon rounds to 0, and the step differentiates a scaled loss.

expect: non-finite-value
mentions: rounds to 0 in float16
backends: jax
"""

import keras
import numpy as np
from keras import ops

keras.utils.set_random_seed(0)
keras.mixed_precision.set_global_policy("mixed_float16")


class Rms(keras.layers.Layer):
    def call(self, x):
        return x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + 1e-12)  # cause
        # fixed: return x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + 1e-2)


model = keras.Sequential(
    [keras.Input((4,)), keras.layers.Dense(8), Rms(), keras.layers.Dense(1, dtype="float32")]
)
model.compile("adam", "mse")
x = np.random.randn(128, 4).astype("float32")
x[40:44] = 0
model.fit(x, x[:, :1], 64, epochs=2, verbose=0, shuffle=False)
