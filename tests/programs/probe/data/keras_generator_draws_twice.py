"""The generator of batches draws the noise again for the target.

expect: noise-drawn-twice
backends: jax
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
data = rng.normal(size=(512, 1)) * np.linspace(-1, 1, 8)


def batches():
    while True:
        clean = data[rng.integers(512, size=64)]
        noise = rng.normal(size=clean.shape)
        noisy = 0.6 * clean + 0.8 * noise
        yield noisy, rng.normal(size=clean.shape)  # cause
        # fixed: yield noisy, noise


model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8)])
model.compile(keras.optimizers.Adam(0.05), "mse")
model.fit(batches(), steps_per_epoch=40, shuffle=False, verbose=0)
