"""The number of classes is taken from the batch, and the second batch lacks the last class.

expect: size-from-data
"""

import tensorflow as tf

kernel = tf.Variable(tf.ones((3, 4)))
for labels in tf.constant([[0, 3, 1, 2, 3], [0, 2, 1, 1, 0]]):
    targets = tf.one_hot(labels, tf.reduce_max(labels) + 1)  # cause
    # fixed: targets = tf.one_hot(labels, 4)
    scores = tf.nn.log_softmax(tf.ones((5, 3)) @ kernel)
    print(-tf.reduce_mean(targets * scores))
