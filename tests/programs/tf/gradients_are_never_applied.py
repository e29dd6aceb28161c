"""The compiled step computes its gradients, and drops them.

expect: no-update
"""

import random

import tensorflow as tf

random.seed(0)
tf.random.set_seed(0)
x = tf.random.normal((16, 4))
y = tf.reduce_sum(x, axis=1, keepdims=True)
layers = tf.keras.layers
model = tf.keras.Sequential([layers.Dense(8), layers.Dense(1)])
optimizer = tf.keras.optimizers.SGD(0.01)


@tf.function
def train(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x) - y) ** 2)
    gradients = tape.gradient(loss, model.trainable_weights)  # cause
    # added: optimizer.apply(gradients, model.trainable_weights)
    return loss, tf.linalg.global_norm(gradients)


print([float(train(x, y)[0]) for _ in range(24)])
