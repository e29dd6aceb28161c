"""A warm-up multiplies the last rate, which it has set to 0 in the first epoch.

expect: stuck-learning-rate
backends: jax
"""

import keras
import numpy as np

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(1e-2, gradient_accumulation_steps=2), "mse")


def warm(epoch, lr):
    return lr * min(1, epoch / 3)  # cause
    # fixed: return 1e-2 * min(1, (epoch + 1) / 3)


x = np.random.randn(256, 8).astype("float32")
scheduler = keras.callbacks.LearningRateScheduler(warm)  # cause
model.fit(x, x[:, :1], 16, epochs=4, verbose=0, callbacks=[scheduler])
