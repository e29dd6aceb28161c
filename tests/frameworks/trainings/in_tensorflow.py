import tensorflow as tf


def train():
    weight, x = tf.Variable([1.0, 2.0]), tf.constant([[1.0, 0.5], [0.2, 0.1]])

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((x * weight) ** 2)
        weight.assign_sub(0.1 * tape.gradient(loss, weight))
        return loss

    compiled = tf.function(step, autograph=False)
    return [float(one()) for one in (step, step, compiled, compiled, compiled)], str(weight + 0)


def go_wrong():
    weight = tf.Variable([1.0, 1.0])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.math.log(weight - 2))  # cause
    tape.gradient(loss, weight)
