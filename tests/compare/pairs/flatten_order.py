"""A port to Keras flattens with the channels last, but keeps the dense weights as they were."""

import keras
import numpy as np

rng = np.random.default_rng(0)
kernel, dense, images = (rng.normal(size=size) for size in [(3, 1, 3, 3), (2, 27), (4, 1, 8, 8)])
inputs = keras.Input((8, 8, 1))
maps = keras.layers.Conv2D(3, 3, activation="tanh", use_bias=False)(inputs)
maps = keras.layers.AveragePooling2D(2)(maps)
flat = keras.layers.Flatten()(maps)  # cause
# fixed: flat = keras.layers.Flatten()(keras.layers.Permute((3, 1, 2))(maps))
outputs = keras.layers.Dense(2, use_bias=False)(flat)
model = keras.Model(inputs, outputs)
model.set_weights([kernel.transpose(2, 3, 1, 0), dense.T])  # cause
predictions = model.predict(images.transpose(0, 2, 3, 1), verbose=0)
print(f"{np.mean(predictions**2):.5f}")
