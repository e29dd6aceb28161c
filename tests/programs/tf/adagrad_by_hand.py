"""A weight that no sample uses has a sum of squares of 0, by whose root the update divides.

expect: non-finite-update
mentions: denominator
"""

import tensorflow as tf

x = tf.random.stateless_normal((16, 3), (0, 1)) * [1.0, 0.0, 1.0]
w = tf.Variable(tf.ones((3, 1)))
squares = tf.Variable(tf.zeros((3, 1)), trainable=False)


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((x @ w) ** 2)
    gradient = tape.gradient(loss, w)
    squares.assign_add(gradient**2)
    change = gradient / tf.sqrt(squares)  # cause
    # fixed: change = gradient / (tf.sqrt(squares) + 1e-8)
    w.assign_sub(0.1 * change)
    return loss


for _ in range(5):
    loss = step()
print(float(loss))
