"""A penalty is read out as a number before it is added to the loss.

expect: detached-term
"""

import tensorflow as tf

tf.random.set_seed(0)
x, y = tf.random.normal((16, 4)), tf.random.normal((16, 1))
kernel = tf.Variable(tf.random.normal((4, 1)))
for _ in range(4):
    with tf.GradientTape() as tape:
        penalty = tf.reduce_sum(kernel**2).numpy()  # cause
        # fixed: penalty = tf.reduce_sum(kernel**2)
        loss = tf.reduce_mean((x @ kernel - y) ** 2) + 0.1 * penalty
    kernel.assign_sub(0.1 * tape.gradient(loss, kernel))
print(float(loss))
