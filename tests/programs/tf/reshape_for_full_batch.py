"""A reshape has the batch size written into it, and the last batch is shorter.

expect: reshape-size
"""

import tensorflow as tf

BATCH = 4
kernel = tf.Variable(tf.ones((15, 2)))
for images in tf.data.Dataset.from_tensor_slices(tf.ones((7, 3, 5))).batch(BATCH):
    rows = tf.reshape(images, (BATCH, -1))  # cause
    # fixed: rows = tf.reshape(images, (len(images), -1))
    print(rows @ kernel)
