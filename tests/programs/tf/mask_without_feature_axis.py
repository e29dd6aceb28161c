"""A mask over the positions is lined up with the positions and the features.

expect: wrong-rank
"""

import tensorflow as tf

states = tf.ones((4, 7, 6))
mask = tf.sequence_mask([7, 3, 5, 2], 7, tf.float32)  # cause
# fixed: mask = tf.sequence_mask([7, 3, 5, 2], 7, tf.float32)[..., None]
print(tf.reduce_sum(states * mask, axis=1))
