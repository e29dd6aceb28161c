"""A subclass of Conv2D standardises its kernel, and drops the axes that it averages over.

expect: wrong-axis
"""

import keras
import numpy as np
from keras import ops


class StandardisedConv(keras.layers.Conv2D):
    def convolution_op(self, inputs, kernel):
        mean = ops.mean(kernel, axis=(0, 1, 3))  # cause
        # fixed: mean = ops.mean(kernel, axis=(0, 1, 2))
        centred = kernel - mean
        return super().convolution_op(inputs, centred)


model = keras.Sequential([keras.Input((8, 8, 2)), StandardisedConv(5, 3)])
print(model(np.ones((4, 8, 8, 2))).shape)
