"""A bare squeeze after pooling also takes the batch axis from the last, single image.

expect: squeezed-batch
"""

import tensorflow as tf

kernel = tf.Variable(tf.ones((3, 2)))
for images in tf.data.Dataset.from_tensor_slices(tf.ones((5, 6, 6, 3))).batch(4):
    pooled = tf.nn.avg_pool2d(images, 6, 6, "VALID")
    features = tf.squeeze(pooled)  # cause
    # fixed: features = tf.squeeze(pooled, (1, 2))
    print(tf.matmul(features, kernel))
