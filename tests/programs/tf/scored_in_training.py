"""The compiled test step was copied from the training step, with its flag.

expect: wrong-mode
mentions: train mode; dropout
"""

import random

import tensorflow as tf

random.seed(0)
tf.random.set_seed(0)
x = tf.random.normal((16, 4))
y = tf.reduce_sum(x, axis=1, keepdims=True)
layers = tf.keras.layers
model = tf.keras.Sequential([layers.Dense(8), layers.Dropout(0.5), layers.Dense(1)])
optimizer, error = tf.keras.optimizers.SGD(0.01), tf.keras.metrics.MeanAbsoluteError()


@tf.function
def test(x, y):
    guess = model(x, training=True)  # cause
    # fixed: guess = model(x, training=False)
    error.update_state(y, guess)


for _ in range(4):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x[:8], training=True) - y[:8]) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
test(x[8:], y[8:])
print(float(error.result()))
