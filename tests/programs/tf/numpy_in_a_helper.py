"""A helper of the loss hands its argument to NumPy.

expect: no-gradients-provided
mentions: NumPy
"""

import numpy as np
import tensorflow as tf

tf.random.set_seed(0)
w = tf.Variable(tf.random.normal((4, 2)))
b = tf.Variable(tf.zeros(2))
opt = tf.keras.optimizers.SGD(0.1)
x = tf.random.normal((32, 4))
y = tf.random.normal((32, 2))


def huber(err):
    err = tf.convert_to_tensor(np.abs(err))  # cause
    # fixed: err = tf.abs(err)
    return tf.reduce_mean(tf.where(err < 1, 0.5 * err**2, err - 0.5))


for _i in range(5):
    with tf.GradientTape() as tape:
        loss = huber(x @ w + b - y)
    opt.apply_gradients(zip(tape.gradient(loss, [w, b]), [w, b], strict=False))
