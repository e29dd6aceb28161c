"""A validation row is all padding, and PyTorch's cross-entropy refuses the NaN.

expect: non-finite-value
mentions: denominator
backends: torch
"""

import keras
import numpy as np
from keras import ops

keras.utils.set_random_seed(0)


class Pool(keras.layers.Layer):
    def call(self, h, ids):
        m = ops.cast(ids > 0, "float32")[..., None]
        return ops.sum(h * m, 1) / ops.sum(m, 1)  # cause
        # fixed: return ops.sum(h * m, 1) / ops.maximum(ops.sum(m, 1), 1)


ids = keras.Input((5,), dtype="int32")
model = keras.Model(
    ids, keras.layers.Dense(1, "sigmoid")(Pool()(keras.layers.Embedding(20, 8)(ids), ids))
)
model.compile("adam", "binary_crossentropy")
x = np.random.randint(1, 20, (64, 5))
y = x[:, :1] % 2
xv = x[:16].copy()
xv[3] = 0
h = model.fit(x, y, 16, epochs=2, verbose=0, validation_data=(xv, y[:16]))
print(h.history["val_loss"])
