# copy: keras.src.layers.rnn.gru
# copy: keras.src.layers.attention.additive_attention
# copy: keras.src.layers.normalization.batch_normalization
import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras.src.layers.attention.additive_attention import AdditiveAttention
from keras.src.layers.normalization.batch_normalization import BatchNormalization
from keras.src.layers.rnn.gru import GRU

keras.utils.set_random_seed(0)
query, memory = keras.Input((7, 20)), keras.Input((9, 14))
hidden = GRU(14, return_sequences=True)(BatchNormalization()(query))
model = keras.Model([query, memory], keras.layers.Dense(11)(AdditiveAttention()([hidden, memory])))
model.compile(keras.optimizers.SGD(0.05), "mse")
inputs = [np.random.randn(3, 7, 20), np.random.randn(3, 9, 14)]
targets = np.random.randn(3, 7, 11)
for _ in range(2):
    print("loss", float(model.train_on_batch(inputs, targets)))
