"""Windows that overlap are shuffled, and `fit` then holds out the last of them.

expect: shared-rows
mentions: split at random
backends: jax
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
series = (np.sin(np.arange(420) / 7) + 0.2 * rng.normal(size=420)).astype("float32")
x = np.stack([series[n : n + 16] for n in range(400)])
y = series[16:416]
order = rng.permutation(400)  # cause
# fixed: order = np.arange(400)
x, y = x[order], y[order]

model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.02), "mse")
model.fit(x, y, validation_split=0.2, batch_size=40, epochs=5, verbose=0)
