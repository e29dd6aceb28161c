"""A custom layer builds its kernel with the sizes in the wrong order.

expect: layer-size
"""

import keras
import numpy as np


class Projection(keras.Layer):
    def __init__(self, units):
        super().__init__()
        self.units = units

    def build(self, shape):
        self.kernel = self.add_weight((self.units, shape[-1]), "ones")  # cause
        # fixed: self.kernel = self.add_weight((shape[-1], self.units), "ones")
        self.bias = self.add_weight((self.units,), "zeros")

    def call(self, x):
        return keras.ops.matmul(x, self.kernel) + self.bias


model = keras.Sequential([keras.Input((10,)), keras.layers.Dense(6), Projection(4)])
print(model(np.ones((3, 10))).shape)
