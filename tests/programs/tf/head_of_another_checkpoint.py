"""A model for 3 classes restores the weights of one for 10.

expect: checkpoint-size
mentions: (4, 3); (4, 10)
"""

import tensorflow as tf


class Classifier(tf.Module):
    def __init__(self, classes):
        self.kernel = tf.Variable(tf.ones((4, classes)))


path = tf.train.Checkpoint(model=Classifier(10)).save("run/ckpt")
model = Classifier(3)  # cause
# fixed: model = Classifier(10)
tf.train.Checkpoint(model=model).restore(path)
print(model.kernel.shape)
