"""A Keras model of characters has a convolution that is centred on each position.

expect: sees-future
backends: torch
flags: --only sees-future
"""

import keras
import numpy as np

text = np.random.default_rng(0).integers(10, size=(16, 13))
model = keras.Sequential(
    [
        keras.Input((12,), dtype="int32"),
        keras.layers.Embedding(10, 8),
        keras.layers.Conv1D(8, 3, padding="same"),  # cause
        # fixed: keras.layers.Conv1D(8, 3, padding="causal"),
        keras.layers.Dense(10),
    ]
)
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(text[:, :-1], text[:, 1:], batch_size=8, verbose=0)
