"""A Sequential is declared for 10 features and given 12. It is its first Dense that refuses.

expect: declared-input
mentions: 10; 12
"""

import keras
import numpy as np

keras.utils.set_random_seed(0)
source = keras.Input((10,))  # cause
# fixed: source = keras.Input((12,))
model = keras.Sequential([source, keras.layers.Dense(1)])
model.compile("sgd", "mse")
print(model.fit(np.random.rand(8, 12), np.random.rand(8), verbose=0).history)
