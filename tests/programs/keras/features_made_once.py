"""The first layer's features are computed once, and used in every pass.

expect: freed-graph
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
features = layers[0](x)  # cause
for _ in range(3):
    # added: features = layers[0](x)
    model.zero_grad()
    loss = (layers[1](features) - y).square().mean()
    loss.backward()
    optimizer.apply([one.value.grad for one in model.weights], model.weights)
print(loss.item())
