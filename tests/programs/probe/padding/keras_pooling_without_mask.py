"""A Keras embedding makes a mask, which a pooling by hand does not read.

expect: padding-leak
backends: tensorflow
flags: --only padding-leak
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
words = rng.integers(1, 20, (16, 10)) * (np.arange(10) < rng.integers(2, 11, (16, 1)))
given = keras.Input((10,), dtype="int32")
features = keras.layers.Embedding(20, 8, mask_zero=True)(given)
pooled = keras.ops.mean(features, axis=1)  # cause
# fixed: pooled = keras.layers.GlobalAveragePooling1D()(features)
model = keras.Model(given, keras.layers.Dense(1)(pooled))
model.compile("sgd", "mse")
model.fit(words, rng.random(16), batch_size=8, verbose=0)
