"""A Keras model rolls its features with no axis, so each series gets the end of the one before.

expect: samples-mix
backends: jax
flags: --only samples-mix
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
given = keras.Input((10, 2))
features = keras.layers.Dense(4)(given)
before = keras.ops.roll(features, 4)  # cause
# fixed: before = keras.ops.roll(features, 1, axis=1)
model = keras.Model(given, keras.layers.Dense(1)(keras.ops.sum(features * before, axis=1)))
model.compile("sgd", "mse")
model.fit(rng.normal(size=(16, 10, 2)), rng.random(16), batch_size=8, verbose=0)
