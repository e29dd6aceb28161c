"""The tape is asked for the body's gradients alone, so the head stays random.

expect: untrained-weights
"""

import random

import tensorflow as tf

random.seed(0)
tf.random.set_seed(0)
x = tf.random.normal((16, 4))
y = tf.reduce_sum(x, axis=1, keepdims=True)
layers = tf.keras.layers
body, head = layers.Dense(8), layers.Dense(1)
optimizer = tf.keras.optimizers.SGD(0.01)
for _ in range(6):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((head(body(x)) - y) ** 2)
    weights = body.trainable_weights  # cause
    # fixed: weights = body.trainable_weights + head.trainable_weights
    optimizer.apply(tape.gradient(loss, weights), weights)
print(float(loss))
