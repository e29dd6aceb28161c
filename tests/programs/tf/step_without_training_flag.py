"""The compiled step calls the model as for inference, so batch normalisation never learns.

expect: wrong-mode
mentions: eval mode; batch normalisation
"""

import random

import tensorflow as tf

random.seed(0)
tf.random.set_seed(0)
x = tf.random.normal((16, 4))
y = tf.reduce_sum(x, axis=1, keepdims=True)
layers = tf.keras.layers
model = tf.keras.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dense(1)])
optimizer = tf.keras.optimizers.SGD(0.01)


@tf.function
def train(x, y):
    with tf.GradientTape() as tape:
        guess = model(x)  # cause
        # fixed: guess = model(x, training=True)
        loss = tf.reduce_mean((guess - y) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return loss


print([float(train(x, y)) for _ in range(6)])
