"""Only the training rows are standardised.

expect: split-scaling
mentions: lack a scaling
backends: jax
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
x = rng.normal(3, 2, size=(320, 5)).astype("float32")
y = (x[:, 0] > x[:, 1]).astype("float32")
mean, spread = x[:256].mean(0), x[:256].std(0)
train_x = (x[:256] - mean) / spread
held_x = x[256:]  # cause
# fixed: held_x = (x[256:] - mean) / spread

model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(1, activation="sigmoid")])
model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
model.fit(train_x, y[:256], validation_data=(held_x, y[256:]), epochs=5, verbose=0)
