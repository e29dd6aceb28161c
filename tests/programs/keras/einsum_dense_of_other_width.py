"""Of three projections into heads, one is built with the number of heads for their width.

expect: layer-size
"""

import keras
import numpy as np
from keras import layers, ops


class Attention(keras.Layer):
    def __init__(self, heads, width):
        super().__init__()
        self.query = layers.EinsumDense("btd,dhw->bthw", (None, heads, width))
        self.key = layers.EinsumDense("btd,dhw->bthw", (None, heads, heads))  # cause
        # fixed: self.key = layers.EinsumDense("btd,dhw->bthw", (None, heads, width))
        self.value = layers.EinsumDense("btd,dhw->bthw", (None, heads, width))

    def call(self, x):
        scores = ops.einsum("bqhw,bkhw->bhqk", self.query(x), self.key(x))
        return ops.einsum("bhqk,bkhw->bqhw", ops.softmax(scores), self.value(x))


print(Attention(3, 6)(np.ones((3, 7, 10), "float32")).shape)
