"""The whole table is given to the model, with the class in its last column.

expect: target-in-input
mentions: column 4 is the target
backends: jax
"""

import keras
import numpy as np

rng = np.random.default_rng(0)
readings = rng.normal(size=(192, 4))
table = np.column_stack([readings, (readings[:, :3] + rng.normal(size=(192, 3))).argmax(1)])

x = table.astype("float32")  # cause
# fixed: x = table[:, :-1].astype("float32")
y = keras.utils.to_categorical(table[:, -1])

model = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Dense(3, activation="softmax")])
model.compile(keras.optimizers.Adam(0.05), "categorical_crossentropy")
model.fit(x, y, epochs=5, verbose=0)
