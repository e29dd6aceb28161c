"""The optimizer is handed the first layer's weights alone.

expect: untrained-weights
backends: torch
"""

import random

import keras
import torch

random.seed(0)
torch.manual_seed(0)
x, y = torch.randn(16, 4), torch.randn(16, 1)
layers = [keras.layers.Dense(8), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((4,)), *layers])
optimizer = keras.optimizers.SGD(0.01)
weights = layers[0].weights  # cause
# fixed: weights = model.weights
for _ in range(8):
    model.zero_grad()
    loss = (model(x) - y).square().mean()
    loss.backward()
    optimizer.apply([one.value.grad for one in weights], weights)
print(loss.item())
