"""Pixels from 0 to 255 go straight into the first layer.

expect: unnormalised-input
"""

import tensorflow as tf

tf.random.set_seed(0)
pixels, labels = tf.random.uniform((16, 12), 0, 255), tf.range(16) % 3
kernel = tf.Variable(tf.random.normal((12, 3)))
with tf.GradientTape() as tape:
    logits = pixels @ kernel  # cause
    # fixed: logits = (pixels / 255) @ kernel
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
kernel.assign_sub(0.001 * tape.gradient(loss, kernel))
print(float(loss))
