# copy: keras.src.layers.attention.multi_head_attention
# copy: keras.src.layers.normalization.layer_normalization
# copy: keras.src.layers.core.dense
import os

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras.src.layers.attention.multi_head_attention import MultiHeadAttention
from keras.src.layers.core.dense import Dense
from keras.src.layers.normalization.layer_normalization import LayerNormalization

keras.utils.set_random_seed(0)
query, memory = keras.Input((7, 20)), keras.Input((9, 14))
attention = MultiHeadAttention(4, 6, value_dim=5, dropout=0.1)
hidden = query + attention(LayerNormalization()(query), memory, use_causal_mask=True)
model = keras.Model([query, memory], Dense(11)(hidden))
model.compile(keras.optimizers.SGD(0.05), "mse")
inputs = [np.random.randn(3, 7, 20), np.random.randn(3, 9, 14)]
targets = np.random.randn(3, 7, 11)
for _ in range(2):
    print("loss", float(model.train_on_batch(inputs, targets)))
