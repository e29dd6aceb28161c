"""`model.fit` with steps of 10 to 20 ms, on the back end that the argument names."""

import os
import sys

import numpy as np
from clock import Clock

os.environ["KERAS_BACKEND"] = sys.argv[1]

import keras

BATCH, STEPS_PER_EPOCH = 384, 40

keras.utils.set_random_seed(0)
layers = [keras.layers.Dense(512, "gelu"), keras.layers.Dense(512, "gelu"), keras.layers.Dense(10)]
model = keras.Sequential([keras.Input((128,)), *layers])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
inputs = np.random.randn(BATCH * STEPS_PER_EPOCH, 128).astype("float32")
labels = np.random.randint(0, 10, len(inputs))
clock = Clock(warm_up=2 * STEPS_PER_EPOCH)
ticking = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda *_, **__: clock.tick())
model.fit(inputs, labels, BATCH, epochs=10, verbose=0, callbacks=[ticking])
clock.print()
