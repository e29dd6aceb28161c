"""The batch's labels are one token ahead, and the loss shifts them again.

expect: double-shift
"""

import tensorflow as tf

tf.random.set_seed(0)
text = tf.random.uniform((4, 13), 0, 20, tf.int32)
table, head = tf.Variable(tf.random.normal((20, 8))), tf.Variable(tf.random.normal((8, 20)))
tokens = text[:, :-1]
labels = text[:, 1:]  # cause
# fixed: labels = tokens
for _ in range(3):
    with tf.GradientTape() as tape:
        logits = tf.nn.embedding_lookup(table, tokens) @ head
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels[:, 1:], logits[:, :-1])
        loss = tf.reduce_mean(losses)
    head.assign_sub(0.1 * tape.gradient(loss, head))
print(float(loss))
