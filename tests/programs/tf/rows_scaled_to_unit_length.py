"""After each eager step the rows of a table are scaled to length 1, and the padding row is 0.

expect: non-finite-update
mentions: denominator
"""

import tensorflow as tf

table = tf.Variable(tf.concat([tf.zeros((1, 4)), tf.ones((5, 4))], 0))
for _ in range(4):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.constant([[0.0, 1, 0, 1, 0, 0]]) @ table - 1) ** 2)
    table.assign_sub(0.1 * tape.gradient(loss, table))
    table.assign(table / tf.norm(table, axis=1, keepdims=True))  # cause
    # fixed: table.assign(tf.math.l2_normalize(table, axis=1))
print(float(loss))
