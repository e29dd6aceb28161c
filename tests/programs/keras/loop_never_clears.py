"""A hand-written loop on PyTorch never clears its gradients.

expect: stale-gradients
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
for _ in range(8):
    loss = (model(x) - y).square().mean()
    # added: model.zero_grad()
    loss.backward()  # cause
    with torch.no_grad():
        optimizer.apply([one.value.grad for one in model.weights], model.weights)
print(loss.item())
