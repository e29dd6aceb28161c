"""A sigmoid ends a regression on values in the tens.

expect: does-not-learn
mentions: ends in sigmoid
backends: jax
"""

import random

import keras
import numpy as np

random.seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(500, 3)).astype("float32")
y = (x @ np.array([0.3, -0.2, 0.1]) - 0.2).astype("float32") * 0.4
model = keras.Sequential(
    [
        keras.Input((3,)),
        keras.layers.Dense(16, activation="relu"),
        keras.layers.Dense(1),
        keras.layers.Activation("sigmoid"),  # cause
        # fixed: keras.layers.Activation("linear"),
    ]
)
model.compile(optimizer=keras.optimizers.Adam(0.01), loss="mse")
model.fit(x, y, epochs=12, verbose=0)
