"""Under a strategy the step cannot be run again, so the bad loss is reported with no line.

expect: non-finite-value
mentions: distribution strategy
"""

import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
strategy = tf.distribute.MirroredStrategy(["CPU:0"])
with strategy.scope():
    model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1, "relu")])
    model.compile("adam", lambda y, p: tf.reduce_mean(p - y * tf.math.log(p), -1))
    # fixed: model.compile("adam", lambda y, p: tf.reduce_mean(p - y * tf.math.log(p + 1e-3), -1))
x = np.random.randn(64, 4).astype("float32")
print(model.fit(x, np.ones((64, 1), "float32"), 16, epochs=2, verbose=0).history)
