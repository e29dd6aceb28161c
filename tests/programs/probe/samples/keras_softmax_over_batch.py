"""A Keras model weighs its positions by a softmax that runs over the batch.

expect: samples-mix
backends: jax
flags: --only samples-mix
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
given = keras.Input((10, 2))
features = keras.layers.BatchNormalization()(keras.layers.Dense(4)(given))
weights = keras.layers.Softmax(axis=0)(keras.layers.Dense(1)(features))  # cause
# fixed: weights = keras.layers.Softmax(axis=1)(keras.layers.Dense(1)(features))
model = keras.Model(given, keras.layers.Dense(1)(keras.ops.sum(features * weights, axis=1)))
model.compile("sgd", "mse")
model.fit(rng.normal(size=(16, 10, 2)), rng.random(16), batch_size=8, verbose=0)
