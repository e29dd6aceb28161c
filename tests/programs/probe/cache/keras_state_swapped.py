"""A Keras model gives its LSTM the two parts of the carried state in the wrong order.

expect: cache-mismatch
backends: torch
flags: --only cache-mismatch
"""

import keras
import numpy as np


class Model(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed, self.head = keras.layers.Embedding(10, 8), keras.layers.Dense(10)
        self.lstm = keras.layers.LSTM(6, return_sequences=True, return_state=True)

    def call(self, tokens, state=None, return_state=False):
        x, h, c = self.lstm(self.embed(tokens), initial_state=state)  # cause
        return (self.head(x), [c, h]) if return_state else self.head(x)
        # fixed: return (self.head(x), [h, c]) if return_state else self.head(x)


text = np.random.default_rng(0).integers(10, size=(16, 9))
model = Model()
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(text[:, :-1], text[:, 1:], batch_size=8, verbose=0)
state = None
for place in range(4):
    logits, state = model(text[:2, place : place + 1], state=state, return_state=True)
