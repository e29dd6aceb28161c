"""Tags are padded with -1, and the loss is not told to leave that out.

expect: negative-label
mentions: -1
backends: tensorflow
"""

import keras
import numpy as np

known = np.array([[0, 2, 1], [1, 1, 0]])
tags = keras.ops.pad(known, [[0, 0], [0, 1]], constant_values=-1)  # cause
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
# fixed: loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
print(loss(tags, keras.ops.ones((2, 4, 3))))
