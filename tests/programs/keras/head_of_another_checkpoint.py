"""A model for 3 classes loads the weights of one for 10.

expect: checkpoint-size
mentions: (4, 3); (4, 10)
backends: tensorflow
"""

import keras


def build(classes):
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(classes)])


build(10).save_weights("model.weights.h5")
model = build(3)  # cause
# fixed: model = build(10)
model.load_weights("model.weights.h5")
print(model.output_shape)
