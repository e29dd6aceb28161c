"""The logits lose their last position, and the labels keep their first.

expect: shape-mismatch
mentions: 6; 7
"""

import tensorflow as tf

table = tf.Variable(tf.ones((10, 10)))
tokens = tf.reshape(tf.range(21) % 10, (3, 7))
logits = tf.gather(table, tokens)
logits = logits[:, :-1]  # cause
# added: tokens = tokens[:, 1:]
print(tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(tokens, logits)))
