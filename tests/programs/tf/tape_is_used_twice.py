"""Two losses are differentiated with one tape, which the first has released.

expect: freed-graph
"""

import tensorflow as tf

tf.random.set_seed(0)
maker, critic = tf.Variable(tf.random.normal((3, 3))), tf.Variable(tf.random.normal((3, 1)))
tape = tf.GradientTape()  # cause
# fixed: tape = tf.GradientTape(persistent=True)
with tape:
    verdict = tf.random.normal((8, 3)) @ maker @ critic
    maker_loss, critic_loss = tf.reduce_mean((verdict - 1) ** 2), tf.reduce_mean(verdict**2)
maker.assign_sub(0.1 * tape.gradient(maker_loss, maker))
critic.assign_sub(0.1 * tape.gradient(critic_loss, critic))
print(float(critic_loss))
