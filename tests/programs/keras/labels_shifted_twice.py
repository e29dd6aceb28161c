"""`fit` is given labels that are one token ahead, and a loss that shifts them again.

expect: double-shift
backends: tensorflow
"""

import random

import keras
import numpy as np

random.seed(0)
text = np.random.default_rng(0).integers(0, 20, (8, 13), "int32")


def next_token_loss(labels, logits):
    following = labels[:, 1:]  # cause
    return keras.ops.sparse_categorical_crossentropy(following, logits[:, :-1], True)


model = keras.Sequential([keras.layers.Embedding(20, 8), keras.layers.Dense(20)])
model.compile("sgd", next_token_loss)
history = model.fit(text[:, :-1], text[:, 1:], batch_size=4, shuffle=False, verbose=0)  # cause
# fixed: history = model.fit(text, text, batch_size=4, shuffle=False, verbose=0)
print(history.history["loss"])
