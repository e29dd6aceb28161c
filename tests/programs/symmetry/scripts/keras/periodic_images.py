"""A Keras model for periodic fields is trained by `fit`, and one layer pads with zeros.

expect: border-padding
flags: --group shift2d
reads: inputs=image:1,2
backends: jax
"""

import keras
import numpy as np
from keras import layers, ops


class Wrap(layers.Layer):
    def call(self, x):
        x = ops.concatenate([x[:, -1:], x, x[:, :1]], 1)
        return ops.concatenate([x[:, :, -1:], x, x[:, :, :1]], 2)


fields = keras.Input((8, 8, 3))
x = layers.Conv2D(4, 3, activation="relu")(Wrap()(fields))
x = layers.Conv2D(3, 3, padding="same")(x)  # cause
# fixed: x = layers.Conv2D(3, 3)(Wrap()(x))
model = keras.Model(fields, x)
model.compile("adam", "mse")
data = np.random.default_rng(0).normal(size=(8, 8, 8, 3)).astype("float32")
model.fit(data, data, batch_size=4, verbose=0)
