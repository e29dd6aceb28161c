"""A causal mask of -inf, batch statistics and dropout, with validation."""

import keras
import numpy as np
from keras import layers, ops

keras.utils.set_random_seed(0)


class Attention(layers.Layer):
    def call(self, x):
        scores = ops.matmul(x, ops.transpose(x, (0, 2, 1)))
        allowed = ops.arange(x.shape[1])[:, None] >= ops.arange(x.shape[1])
        return ops.matmul(ops.softmax(ops.where(allowed, scores, -np.inf)), x)


x, y = np.random.rand(32, 4, 3).astype("float32"), np.random.randint(0, 3, 32)
body = [layers.BatchNormalization(), Attention(), layers.Dropout(0.3), layers.Flatten()]
model = keras.Sequential([keras.Input((4, 3)), *body, layers.Dense(3, "softmax")])
model.compile("sgd", "sparse_categorical_crossentropy")
print(model.fit(x, y, batch_size=8, epochs=2, validation_split=0.25, verbose=0).history)
print([weight.tobytes().hex() for weight in model.get_weights()])
print(np.random.rand(), ops.convert_to_numpy(keras.random.normal((2,))))
