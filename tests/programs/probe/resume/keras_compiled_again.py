"""Compiling a loaded model throws away the optimizer that was saved with it.

expect: resume
mentions: optimizer
"""

import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(64, 5)).astype("float32")
y = x[:, :1] - x[:, 1:2]
model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.03), "mse")
model.fit(x, y, batch_size=16, epochs=4, shuffle=False, verbose=0)
model.save("half.keras")

model = keras.saving.load_model("half.keras")
model.compile(keras.optimizers.Adam(0.03), "mse")  # cause
# fixed:
model.fit(x, y, batch_size=16, initial_epoch=4, epochs=8, shuffle=False, verbose=0)
