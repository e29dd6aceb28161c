"""Signals are turned to have their channels first, which TensorFlow's convolution takes last.

expect: axis-order
"""

import tensorflow as tf

kernel = tf.Variable(tf.ones((5, 3, 8)))
recordings = tf.ones((2, 20, 3))
signals = tf.transpose(recordings, (0, 2, 1))  # cause
# fixed: signals = recordings
signals = signals - tf.reduce_mean(signals)
print(tf.nn.conv1d(signals, kernel, 1, "SAME").shape)
