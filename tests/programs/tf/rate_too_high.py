"""A descent that is written by hand overshoots further at each step.

expect: divergence
mentions: diverged
"""

import tensorflow as tf

x = tf.random.stateless_normal((32, 5), (0, 1))
y = tf.reduce_sum(x, 1, keepdims=True)
w = tf.Variable(tf.zeros((5, 1)))
for _ in range(40):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((x @ w - y) ** 2)
    gradient = tape.gradient(loss, w)
    w.assign_sub(5.0 * gradient)  # cause
    # fixed: w.assign_sub(0.1 * gradient)
print(float(loss))
