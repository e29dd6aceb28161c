"""Tags are padded with -1, which the loss takes for a class.

expect: negative-label
mentions: -1
"""

import tensorflow as tf

scores = tf.Variable(tf.ones((2, 4, 3)))
tags = tf.pad(tf.constant([[0, 2, 1], [1, 1, 0]]), [[0, 0], [0, 1]], constant_values=-1)  # cause
# fixed: tags = tf.pad(tf.constant([[0, 2, 1], [1, 1, 0]]), [[0, 0], [0, 1]])
losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tags, scores)
print(tf.reduce_sum(losses * tf.sequence_mask([3, 3], 4, tf.float32)))
