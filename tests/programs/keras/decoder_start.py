"""A decoder doubles a 3 by 3 grid twice, for images of 16 by 16.

expect: resolution-mismatch
mentions: starts from 3
"""

import keras
import numpy as np
from keras import layers

keras.utils.set_random_seed(0)
images = keras.Input((16, 16, 1))
code = layers.Dense(144)(layers.Flatten()(images))
grid = layers.Reshape((3, 3, -1))(code)  # cause
# fixed: grid = layers.Reshape((4, 4, -1))(code)
grid = layers.UpSampling2D()(grid)
model = keras.Model(images, layers.Conv2DTranspose(1, 3, 2, "same")(grid))
model.compile("sgd", "mse")
x = np.random.rand(4, 16, 16, 1)
print(model.fit(x, x, verbose=0).history)
