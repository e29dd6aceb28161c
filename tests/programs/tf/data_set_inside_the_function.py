"""A compiled epoch cannot be replayed, so a second run of the script finds the op.

expect: non-finite-value
mentions: denominator
flags: --rerun
"""

import tensorflow as tf

tf.random.set_seed(0)
w = tf.Variable(tf.random.normal((4, 3)))
x = tf.concat([tf.random.normal((60, 4)), tf.zeros((4, 4))], 0)
data = tf.data.Dataset.from_tensor_slices(x).batch(8)


@tf.function
def epoch(data):
    total = 0.0
    for xb in data:
        with tf.GradientTape() as tape:
            z = xb @ w
            z = z / tf.norm(z, axis=1, keepdims=True)  # cause
            # fixed: z = tf.math.l2_normalize(z, 1)
            loss = tf.reduce_mean(z[:, 0])
        w.assign_sub(0.1 * tape.gradient(loss, w))
        total += loss
    return total


for _e in range(3):
    print(float(epoch(data)))
