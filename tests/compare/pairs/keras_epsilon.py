"""A port to Keras, whose batch norm has an epsilon of 1e-3 and not 1e-5."""

import keras
import numpy as np
from keras import layers

rng = np.random.default_rng(0)
first, second = (0.5 * rng.normal(size=size).astype("float32") for size in [(4, 8), (8, 1)])
rows = rng.normal(1, 2, (48, 4)).astype("float32")
model = keras.Sequential(
    [
        keras.Input((4,)),
        layers.Dense(8, use_bias=False),
        layers.BatchNormalization(momentum=0.9),  # cause
        # fixed: layers.BatchNormalization(momentum=0.9, epsilon=1e-5),
        layers.Activation("tanh"),
        layers.Dense(1, use_bias=False),
    ]
)
model.layers[0].set_weights([first])
model.layers[3].set_weights([second])
model.compile(keras.optimizers.SGD(0.05), "mse")
model.fit(rows, rows[:, :1] - rows[:, 1:2], batch_size=16, epochs=2, shuffle=False, verbose=0)
print(f"{model.layers[3].get_weights()[0].sum():.5f}")
