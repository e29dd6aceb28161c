"""Data from NumPy is float64, and the weights are float32.

expect: dtype-mismatch
mentions: float64; float32
"""

import numpy as np
import tensorflow as tf

kernel = tf.Variable(tf.ones((3, 2)))
x = tf.constant(np.linspace(0, 1, 15).reshape(5, 3))  # cause
# fixed: x = tf.constant(np.linspace(0, 1, 15).reshape(5, 3), tf.float32)
centred = x - tf.reduce_mean(x, axis=0)
print(tf.matmul(centred, kernel))
