"""A feature is always 0, so its weight has no gradient, and Adam divides 0 by 0.

expect: non-finite-update
mentions: Adam; eps=0
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
x = rng.normal(size=(32, 4)).astype("float32")
x[:, 2] = 0
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, kernel_initializer="ones")])
optimizer = keras.optimizers.Adam(0.01, epsilon=0.0)  # cause
# fixed: optimizer = keras.optimizers.Adam(0.01, epsilon=1e-7)
model.compile(optimizer, "mse")
history = model.fit(x, x[:, :1], 16, epochs=2, verbose=0, shuffle=False)
print(history.history["loss"][-1])
