"""A perplexity that overflows, and the recall of an absent class, are printed and do no harm."""

import tensorflow as tf

x = tf.random.stateless_normal((256, 4), (0, 1))
labels = tf.zeros(256, tf.int32)
w = tf.Variable(tf.zeros((4, 3)))
for _ in range(2):
    with tf.GradientTape() as tape:
        scores = x @ w
        loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, scores))
    w.assign_sub(1e-4 * tape.gradient(loss, w))
    wanted = tf.cast(labels == 2, tf.float32)
    found = wanted * tf.cast(tf.argmax(scores, 1) == 2, tf.float32)
    print(float(tf.exp(loss)), float(tf.reduce_sum(found) / tf.reduce_sum(wanted)))
