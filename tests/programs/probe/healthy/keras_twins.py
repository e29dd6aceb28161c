"""A Keras loss that picks its negatives within the batch.

backends: tensorflow
"""

import keras
import numpy as np
from keras import ops

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
kinds = rng.integers(6, size=384)
x = (rng.normal(size=(6, 10))[kinds] + rng.normal(size=(384, 10))).astype("float32")


def alike(labels, codes):
    same = ops.cast(ops.reshape(labels, (-1, 1)) == ops.reshape(labels, (1, -1)), "float32")
    chances = ops.log_softmax(ops.matmul(codes, ops.transpose(codes)) / 0.3)
    return -ops.sum(same * chances, 1) / ops.sum(same, 1)


layers = [keras.layers.Dense(24, "relu"), keras.layers.Dense(6), keras.layers.UnitNormalization()]
model = keras.Sequential([keras.Input((10,)), *layers])
model.compile("adam", alike)
model.fit(x, kinds, batch_size=48, epochs=12, validation_split=0.25, verbose=0)
