"""The loss ignores -1, but the tags are padded with 0.

expect: padding-in-labels
backends: jax
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
sentences = [rng.integers(1, 20, rng.integers(3, 11)) for _ in range(128)]
x = keras.utils.pad_sequences(sentences, padding="post")
y = keras.utils.pad_sequences([one % 4 for one in sentences], padding="post")  # cause
# fixed: y = keras.utils.pad_sequences([one % 4 for one in sentences], padding="post", value=-1)

model = keras.Sequential([keras.layers.Embedding(20, 8), keras.layers.Dense(4)])
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
model.compile(keras.optimizers.Adam(0.05), loss)
model.fit(x, y, epochs=5, verbose=0)
