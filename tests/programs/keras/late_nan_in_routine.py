"""After many steps that are only skimmed, a blank sample gives a gradient that is NaN.

expect: non-finite-gradient
mentions: step 57
backends: torch
"""

import keras
import numpy as np
from keras import layers, ops

keras.utils.set_random_seed(0)


class Length(layers.Layer):
    def call(self, x):
        return ops.sqrt(ops.sum(x * x, axis=-1, keepdims=True))  # cause
        # fixed: return ops.sqrt(ops.sum(x * x, axis=-1, keepdims=True) + 1e-6)


x, y = np.random.rand(240, 3).astype("float32"), np.random.rand(240)
x[230] = 0
model = keras.Sequential([keras.Input((3,)), layers.Dense(4, use_bias=False), Length()])
model.compile("sgd", "mse")
print(model.fit(x, y, batch_size=4, shuffle=False, verbose=0).history)
