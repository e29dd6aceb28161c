"""The second matrix is made for another width than the first one gives.

expect: layer-size
mentions: 8; 6
"""

import tensorflow as tf

first = tf.Variable(tf.ones((3, 8)))
second = tf.Variable(tf.ones((6, 2)))  # cause
# fixed: second = tf.Variable(tf.ones((8, 2)))
print(tf.nn.relu(tf.ones((5, 3)) @ first) @ second)
