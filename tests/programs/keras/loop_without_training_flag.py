"""A hand-written loop calls the model as for inference, so its dropout never acts.

expect: wrong-mode
mentions: eval mode; dropout
backends: torch
"""

import random

import keras
import torch

random.seed(0)
torch.manual_seed(0)
x, y = torch.randn(16, 4), torch.randn(16, 1)
layers = [keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((4,)), *layers])
optimizer = keras.optimizers.SGD(0.01)
for _ in range(6):
    model.zero_grad()
    loss = (model(x) - y).square().mean()  # cause
    # fixed: loss = (model(x, training=True) - y).square().mean()
    loss.backward()
    optimizer.apply([one.value.grad for one in model.weights], model.weights)
print(loss.item())
