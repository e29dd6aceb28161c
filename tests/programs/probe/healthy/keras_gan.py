"""A GAN from `train_on_batch`.

backends: jax
"""

import keras
import numpy as np
from keras.layers import Dense

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
maker = keras.Sequential([keras.Input((3,)), Dense(16, "relu"), Dense(2)])
judge = keras.Sequential([keras.Input((2,)), Dense(16, "relu"), Dense(1, "sigmoid")])
judge.compile(keras.optimizers.Adam(2e-3), "binary_crossentropy")
both = keras.Sequential([maker, judge])
both.compile(keras.optimizers.Adam(2e-3), "binary_crossentropy")
for _ in range(100):
    noise = rng.normal(size=(32, 3)).astype("float32")
    points = np.concatenate([rng.normal(0, 0.6, (32, 2)), maker.predict_on_batch(noise)])
    judge.trainable = True
    judge.train_on_batch(points.astype("float32"), np.repeat([[1.0], [0.0]], 32, 0))
    judge.trainable = False
    both.train_on_batch(noise, np.ones((32, 1)))
