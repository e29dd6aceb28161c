"""Plain gradient descent overshoots further at each step.

expect: divergence
mentions: diverged
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
x = rng.normal(size=(64, 6)).astype("float32")
model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1, kernel_initializer="ones")])
optimizer = keras.optimizers.SGD(learning_rate=4.0)  # cause
# fixed: optimizer = keras.optimizers.SGD(learning_rate=0.05)
model.compile(optimizer, "mse")
history = model.fit(x, x[:, :1], 16, epochs=10, verbose=0, shuffle=False)
print(history.history["loss"][-1])
