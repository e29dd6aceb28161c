"""The model that is scored is a copy from before training, which is never renewed.

expect: stale-weights
"""

import random

import tensorflow as tf

random.seed(0)
tf.random.set_seed(0)
x = tf.random.normal((16, 4))
y = tf.reduce_sum(x, axis=1, keepdims=True)
layers = tf.keras.layers
model = tf.keras.Sequential([tf.keras.Input((4,)), layers.Dense(8), layers.Dense(1)])
best = tf.keras.models.clone_model(model)
best.set_weights(model.get_weights())
optimizer = tf.keras.optimizers.SGD(0.01)
for _ in range(12):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x[:8]) - y[:8]) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
# added: best.set_weights(model.get_weights())
print(float(tf.reduce_mean((best(x[8:]) - y[8:]) ** 2)))  # cause
